"""The reference models of random effects and smooths, for netchoice, xlogit, glmmTMB and mgcv."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

CLASS = "events/class_events.csv", "events/class_actors.csv", {"roster": True, "repeats": True}
CALLS = (
    "events/social_evolution_calls.csv",
    "events/social_evolution_actors.csv",
    {"roster": True, "repeats": True, "ties": "simultaneous"},
)
SLOPES, CROSSED, SMOOTHS = (
    (f"mixed/{name}_edges.csv", f"mixed/{name}_nodes.csv", {"repeats": name == "crossed"})
    for name in ("slopes", "crossed", "smooths")
)
#: By reference fit: the files of its edges and nodes, and the options of its network.
NETWORKS = {
    **dict.fromkeys(["slopes_independent", "slopes_correlated"], SLOPES),
    **dict.fromkeys(["crossed_independent", "crossed_correlated"], CROSSED),
    **dict.fromkeys(["smooth_shapes", "smooth_varying"], SMOOTHS),
    **dict.fromkeys(["class_rate", "class_pair", "class_hard"], CLASS),
    "calls": CALLS,
}
ATTRIBUTES = ["pf", "cl", "loc", "wk", "tod", "seas"]

#: By reference fit: the features of its whole table, and its model in R. For glmmTMB a choice is a
#: Poisson count, with an intercept for each choice that has a wide and fixed prior.
IN_R = {
    "slopes_independent": (
        ["log_degree", "has_degree", "reciprocal", "same_group"],
        "strata(chosen ~ 0 + {} + (1 | choice) + (0 + log_degree | source) + (0 + reciprocal | "
        "source), 2)",
    ),
    "slopes_correlated": (
        ["log_degree", "has_degree", "reciprocal", "same_group"],
        "strata(chosen ~ 0 + {} + (1 | choice) + (0 + log_degree + reciprocal | source), 3)",
    ),
    "crossed_independent": (
        ["reciprocal", "repeat", "fof", "degree", "source_out_degree"],
        "glmmTMB(chosen ~ reciprocal + repeat. + fof + log1p(degree) + log1p(source_out_degree)"
        " + (1 | source) + (1 | target) + offset(log(wait)), d, poisson)",
    ),
    "smooth_shapes": (
        ["reciprocal", "degree", "age"],
        "smooth(cbind(one, choice) ~ reciprocal + s(log1p(degree), bs = 'ps') + s(log1p(age), bs = "
        "'ps'))",
    ),
    "smooth_varying": (
        ["reciprocal", "has_degree", "log_degree"],
        "smooth(cbind(one, choice) ~ reciprocal + has_degree + s(time, by = log_degree, bs = "
        "'ps'))",
    ),
}
SCRIPT = """
suppressMessages({{library(glmmTMB); library(mgcv)}})
d <- transform(read.csv("{path}"), one = 1)
strata <- function(formula, n) glmmTMB(formula, d, poisson,
    start = list(theta = c(log(1e3), rep(0, n))), map = list(theta = factor(c(NA, 1:n))))
smooth <- function(formula) gam(formula, cox.ph, d, weights = chosen, method = "REML")
seconds <- system.time(fit <- {call})[["elapsed"]]
cat(format(c(seconds, if (inherits(fit, "gam")) coef(fit) else fixef(fit)$cond), digits = 12))
"""


def folder():
    return Path(os.environ["NETCHOICE_DATA"])


def data_of(name):
    import netchoice as nc

    if name == "electricity":
        return pd.read_csv(folder() / "mixed/electricity.csv")
    edges, nodes, options = NETWORKS[name]
    return nc.read_network(folder() / edges, nodes=folder() / nodes, **options)


def model_of(name, data):
    import netchoice as nc

    entry = json.loads((folder() / "mixed/reference.json").read_text())[name]
    model = getattr(nc, entry["model"])
    make = model.from_formula if name == "electricity" else model.from_network
    return make(entry["formula"], data, **entry.get("options", {}))


def fit_ours(name, data):
    fit = model_of(name, data).fit(cov_type="nonrobust")
    return {"params": np.asarray(fit.params), "bse": np.asarray(fit.bse)}


def fit_xlogit(table, n_draws=600):
    from xlogit import MixedLogit

    model, roles = MixedLogit(), {"alts": table["alt"], "ids": table["chid"], "panels": table["id"]}
    normal = dict.fromkeys(ATTRIBUTES, "n")
    model.fit(
        table[ATTRIBUTES],
        table["choice"],
        ATTRIBUTES,
        **roles,
        randvars=normal,
        n_draws=n_draws,
        verbose=0,
    )
    return {"params": np.append(model.coeff_[:6], abs(model.coeff_[6:]))}


def fit_r(name):
    """R's time for the fit alone, on a table that is ready, and its first coefficients."""
    import netchoice as nc

    (features, call), is_rate = IN_R[name], name.startswith("crossed")
    table = nc.build_choices(data_of(name), features, choice="pair" if is_rate else "target")
    times = table.groupby("choice")["time"].first()
    table["wait"] = table["choice"].map(times.diff().fillna(times.iloc[0]))
    with tempfile.TemporaryDirectory() as scratch:
        table.to_csv(path := Path(scratch) / "table.csv", index=False)
        script = SCRIPT.format(path=path, call=call.format(" + ".join(features)))
        output = subprocess.run(["Rscript", "-e", script], capture_output=True, check=True)
    seconds, *params = map(float, output.stdout.split())
    return {"params": np.array(params), "seconds": seconds}
