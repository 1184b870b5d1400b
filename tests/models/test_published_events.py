"""The fits in the tutorials of goldfish, remstimate and relevent, and that of Perry and Wolfe."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import netchoice as nc

GOLDFISH = {
    "indeg": "distinct({}degree)",
    "outdeg": "distinct({}out_degree)",
    "indeg_friend": "distinct(on({}degree, 'friend'))",
    "inertia": "repeat",
    "recip": "reciprocal",
    "trans": "fof_count",
    "inertia_300": "window(repeat, 300)",
    "recip_300": "window(reciprocal, 300)",
    "friend": "on(repeat, 'friend')",
    "friend_back": "on(reciprocal, 'friend')",
}
REMSTIMATE = {
    "indegreeSender": "{}degree",
    "inertia": "repeat_count",
    "reciprocity": "reciprocal_count",
}
RELEVENT = {
    "CovInt.1": "I(icr + source_icr)",
    "RRecSnd": "rank_recency(reciprocal)",
    "RSndSnd": "rank_recency(repeat)",
    **{f"PS{name}": f"shift({name!r})" for name in ("AB-BA", "AB-BY", "AB-AY")},
}
WTC = {"CovSnd.1": "source_icr", "CovRec.1": "icr"}
CLASS = {
    "CovSnd.1": "Intercept",
    "CovSnd.2": "source_teacher",
    "CovSnd.3": "source_female",
    "CovRec.1": "teacher",
    "CovRec.2": "female",
}
ENRON = {
    "L": "department == 'Legal'",
    "T": "department == 'Trading'",
    "J": "seniority == 'Junior'",
    "F": "gender == 'Female'",
}

NAMES = [
    *(
        "mod00Rate",
        "mod00Choice",
        "mod01Choice",
        "mod02Choice",
        "mod03Choice",
        "mod01Rate",
        "mod02Rate",
        "mod03Rate",
        "mod01REM",
    ),
    *("remstimate_tie", "remstimate_ao_rate", "remstimate_ao_choice", "enron_static"),
    *(f"wtcfit{n}" for n in range(1, 6)),
    *(f"classfit{n}" for n in (1, 2, 3, 4, 6)),
]


def setting(name):
    """The network, the names of the terms here, and the options of a model."""
    roster = {"roster": True, "repeats": True}
    if name.startswith("mod"):
        actors = pd.read_csv("events/social_evolution_actors.csv", index_col="id")
        layers = {"friend": "events/social_evolution_friendship.csv"}
        net = nc.read_network(
            "events/social_evolution_calls.csv",
            nodes=actors.fillna(actors.mean()),
            layers=layers,
            **roster,
        )
        return net, GOLDFISH, {"stop": 1224374400}
    if name.startswith("rem"):
        path = f"events/remstimate_{name.split('_')[1]}_data.csv"
        net = nc.read_network(path, nodes=pd.DataFrame(index=range(1, 6)), **roster)
        return net, REMSTIMATE | {"baseline": "Intercept"}, {"among": "total_edges > 0"}
    if name.startswith("wtc"):
        return (
            nc.read_network(
                "events/wtc_police_calls.csv", nodes="events/wtc_police_actors.csv", **roster
            ),
            RELEVENT | WTC,
            {},
        )
    if name.startswith("class"):
        net = nc.read_network("events/class_events.csv", nodes="events/class_actors.csv", **roster)
        return net, RELEVENT | CLASS, {"start": 0, "stop": 50.92}
    net = nc.read_network(
        "events/enron_emails.csv.gz", nodes="events/enron_employees.csv", ties="random", **roster
    )
    terms = {a: f"I(1 * ({own}))" for a, own in ENRON.items()}
    terms |= {
        f"{a}:{b}": f"I(1 * (source_{own})):{terms[b]}" for a, own in ENRON.items() for b in ENRON
    }
    return net, terms, {"among": "event_n_recipients <= 5"}


@pytest.mark.parametrize("name", NAMES)
def test_a_published_fit_is_reproduced(public_data, name):
    fits = json.loads(Path("events/published.json").read_text())["fits"]
    assert sorted(fits) == sorted(NAMES)
    published, (net, words, options) = fits[name], setting(name)
    kind = published["model"]
    choice = {"sender": "source", "choice": "target", "pair": "pair"}[kind.split()[-1]]
    terms = [
        words.get(term, term).format("source_" * (choice == "pair")) for term in published["terms"]
    ]
    formula = " + ".join(term.replace("Intercept", "1") for term in terms)
    model = nc.EventRate if kind.startswith("timed") else nc.ConditionalLogit
    fit = model.from_network(formula, net, choice=choice, **options).fit(cov_type="nonrobust")
    # The paper has two decimals. The packages stop their searches within a hundredth of an error.
    rounding = 0.005 if name == "enron_static" else 0
    assert (abs(fit.params[terms] - published["params"]) <= rounding + 0.01 * fit.bse[terms]).all()
    np.testing.assert_allclose(fit.bse[terms], published["bse"], rtol=1e-3, atol=rounding)
    if published["llf"] is not None:
        decimals = len(str(float(published["llf"])).split(".")[1])
        assert fit.llf == pytest.approx(published["llf"], abs=max(0.51 * 10.0**-decimals, 1e-3))
