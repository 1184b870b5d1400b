"""A fit of every kind, and what must survive saving it.

``python tests/saved_fits.py`` writes those that hold no function to tests/saved/format-N, with
their answers. Once a format is released its folder must stay as it is.
"""

import json
import warnings
from datetime import date, timedelta, timezone
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
from rate_oracle import conversation
from simulators import grow, random_network, random_table

import netchoice as nc
from netchoice.models.storage import FORMAT

SAVED = Path(__file__).parent / "saved"
exact, tabled = nc.ConditionalLogit.from_network, nc.ConditionalLogit.from_formula


def dated(zone):
    """A network with text ids, and times that cross a change of the clocks."""
    fitness = np.random.default_rng(0).gamma(1, size=40)
    edges, nodes = grow(0, lambda d, age, fof: np.log1p(d) / 2 + fof, n_nodes=40, fitness=fitness)
    origin = pd.Timestamp("2024-03-01", tz=zone)
    edges["time"] = origin + pd.to_timedelta(edges["time"], "D")
    edges[["source", "target"]] = edges[["source", "target"]].map("n{}".format)
    nodes = nodes.assign(arrival=origin + pd.to_timedelta(nodes["arrival"], "D"))
    nodes = nodes.assign(team=np.resize(list("abc"), 40)).rename("n{}".format)
    return nc.TemporalNetwork(edges.assign(n=edges.index % 3), nodes=nodes, ties="simultaneous")


def odd_table():
    """A survey with columns of many types, used and unused."""
    table = random_table(0, np.full(30, 3))
    number, days = table.index % 4, pd.date_range("2024-03-01", periods=90)
    return table.assign(
        choice=[("wave", choice) for choice in table["choice"]],
        chosen=table["chosen"].astype("boolean"),
        x0=table["x0"].astype("Float32"),
        x1=table["x1"].astype("float64[pyarrow]"),
        level=pd.Categorical.from_codes(number, ["z", "y", "x", "w", "unused"], ordered=True),
        band=pd.cut(table["x1"], [-9, 0, 9]),
        price=[Decimal(int(n**2)) / 10 for n in number],
        text=pd.array(np.resize(["é", None], 90), "string"),
        count=pd.array(np.resize([2**60 + 1, None], 90), "Int64"),
        day=days.date,
        month=days.to_period("M"),
        moment=days.tz_localize("America/New_York"),
        wait=days - days[0],
        tags=[["a", date(2020, 1, 1)]] * 90,
    ).set_axis(pd.MultiIndex.from_product([range(30), list("abc")], names=["i", None]))


def portable():
    """By name, fits that any version of Python can open."""
    net, survey = dated("Europe/Paris"), random_table(0, np.full(30, 3))
    sample = nc.build_choices(net, ["log_degree", "fof"], negatives=2, seed=0)
    arrays = [survey[name].to_numpy() for name in ("chosen", ["x0", "x1"], "choice")]
    survey["z"] = survey["chosen"] * (survey["choice"] < 3)
    transforms = "bs(age, df=3) + center(log_degree):fof + C(team, Sum) + standardize(degree)"
    utility = nc.Utility("log(degree + A)", positive=["A"]) + "fof"
    classes = {"any": "1", "closure": nc.Process("1", "fof")}
    fits = {
        "arrays": nc.ConditionalLogit(*arrays).fit(cov_type="HC0", use_t=True),
        "odd table": tabled("x0 + x1 + C(level, Poly) + price:x0 + band", odd_table()).fit(),
        "sample": tabled("log_degree + fof", sample).fit(fixed={"fof": 1}),
        "network": exact("log_degree + np.log1p(age)", net, among="degree > 0", freq_weights="n"),
        "transforms": exact(transforms, net),
        "gamma": exact("fof", net, node_effects="gamma"),
        "free effects": exact("fof", net, node_effects="fixed"),
        "utility": exact(utility, net).fit(cov_type="cluster", cov_kwds={"groups": "source"}),
        "mixture": nc.MixtureLogit.from_network(classes, net),
    }
    edges, layers = net.edges, {"odd": "n == 1", "first": net.edges[:30]}
    layered = nc.TemporalNetwork(edges, nodes=net.nodes, layers=layers, within="team")
    fits["pairs"] = exact("on(degree, 'odd') + on(source_degree, 'first')", layered, choice="pair")
    fits["rate"] = nc.EventRate.from_network(
        "log1p(age)", net, choice="target", node_effects="gamma"
    )
    papers = nc.simulate.grow(
        "log1p(degree)", {"log1p(degree)": 1}, nodes=40, m=3, ties="lists", seed=0
    )
    fits["lists"], fits["members"] = (
        exact("degree", papers, choice=c) for c in ("target", "member")
    )
    fits["table of lists"] = tabled("degree", nc.build_choices(papers, "degree", stop=12))
    fits["sample of lists"] = tabled(
        "degree", nc.build_choices(papers, "degree", negatives=3, seed=0)
    )
    bare = nc.TemporalNetwork(random_network(0, n_nodes=60, n_edges=300)[0])
    fits["gamma by entry"] = exact("log1p(degree)", bare, node_effects="gamma")
    by_day = net.edges.assign(time=net.edges["time"].dt.floor("D"))[["source", "target", "time"]]
    fits["spread rate"] = nc.EventRate.from_network(
        "log1p(degree)", nc.TemporalNetwork(by_day, ties="random"), choice="target"
    )
    for kind in ("bipartite", "outside", "newer"):
        edges, options = random_network(0, kind)
        fits[kind] = exact("degree + x", nc.TemporalNetwork(edges, **options))
    talk, period = conversation(0), {"start": 0, "stop": 400}
    fits["smooth"] = exact("reciprocal + s(log1p(age), k=5)", talk)
    fits["random intercepts"] = nc.EventRate.from_network("x + (1 | source)", talk, **period)
    spread = {"x": 1, "sd(x | source)": 1}
    varied = nc.simulate.grow(
        "x + (x | source)", spread, nodes=talk.nodes[["x"]], edges=120, repeats=True, seed=0
    )
    fits["random slopes"] = exact("x + (x | source)", varied)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", nc.BoundaryWarning)
        fits["separated"] = tabled("x0 + z", survey).fit()
    return {name: fit.fit() if hasattr(fit, "fit") else fit for name, fit in fits.items()}


def named_functions(**options):
    """By name, further kinds of fit. Some name one of the package's own functions."""
    net, specs = dated(None), nc.specs
    people = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 2)), columns=["x", "y"])
    space = specs.latent_space("x", "y")
    talk = nc.simulate.grow(
        space, {"norm(absdiff_x, absdiff_y)": -1}, nodes=people, edges=400, repeats=True, seed=0
    )
    relevance = nc.simulate.pa_rd(8, seed=0)
    strata = nc.Stratified({"fof": 1}, rest=1)
    stratified = nc.build_choices(net, ["log_degree", "fof"], negatives=strata, seed=0)
    models = {
        "known positions": exact(space, talk),
        "latent space": nc.LatentSpaceLogit.from_network(
            "reciprocal", talk, dimensions=1, prior_sd=10
        ),
        "bins": exact(specs.nonparametric_attachment([0, 1, 4]), net),
        "blocks": exact(specs.block_model("team"), net),
        "by chooser": nc.MixtureLogit.from_network({"a": "1", "b": "log_degree"}, net, by="source"),
        "adjusted": exact(specs.pa_rd(), relevance),
        "mean field": exact(specs.pa_rd(node_effects="mean-field"), relevance),
        "penalised": exact(specs.pa_rd(node_effects="fixed", penalty=1), relevance),
        "who acts": exact("out_degree", talk, choice="source"),
        "stratified": tabled("log_degree + fof", stratified),
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", nc.BoundaryWarning)
        return {name: model.fit(**options) for name, model in models.items()}


def with_code():
    """By name, fits that hold a function or another object."""
    power = 0.5

    def damped(x):
        return np.minimum(x, 5) ** power

    fits = {
        "function": exact(
            "damped(degree) + cr(age, df=3, constraints='center')", dated(None)
        ).fit(),
        "offset zone": exact("log1p(age)", dated(timezone(timedelta(hours=-3.5)))).fit(),
    }
    # pandas 2.2 fails to make a Timestamp in this zone.
    if int(pd.__version__.split(".")[0]) >= 3:
        fits["dateutil zone"] = exact("log1p(age)", dated("dateutil/Europe/Paris")).fit()
    return fits


def answers(fit):
    """Numbers from the stored estimates, and from the stored data by way of the transforms."""
    data = fit.model.choices
    found = {
        "params": fit.params,
        "bse": fit.bse,
        "intervals": fit.conf_int(),
        "measures": [fit.llf, fit.llnull, fit.aic, fit.bic, fit.nobs, fit.n_candidates],
        "scores": fit.evaluate(),
        "likelihood": fit.model.loglike(fit.finite_params),
    }
    if hasattr(data, "network"):
        last = data.network.edges.iloc[-1]
        time = "2024-04-05 00:30" if isinstance(last["time"], pd.Timestamp) else last["time"]
        top = fit.top_k(last.get("source"), time)
        found["likeliest"] = top["rate" if "rate" in top else "probability"]
    else:
        found["predicted"] = fit.predict()[:9]
    return {name: np.asarray(values, float).tolist() for name, values in found.items()}


if __name__ == "__main__":
    folder, fits = SAVED / f"format-{FORMAT}", portable() | named_functions()
    folder.mkdir(parents=True, exist_ok=True)
    files = {name.replace(" ", "-") + ".pickle": fit for name, fit in fits.items()}
    for name, fit in files.items():
        fit.save(folder / name)
    lines = [f"{json.dumps(name)}: {json.dumps(answers(fit))}" for name, fit in files.items()]
    (folder / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
