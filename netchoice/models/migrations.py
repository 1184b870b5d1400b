"""From each format of saved fits to the next. A step that is released never changes."""

import re

from netchoice._types import State


def _from_1(old: State) -> State:
    kind, model, solution, estimate = (
        old[key] for key in ("kind", "model", "solution", "estimate")
    )
    effects, notes, advice = model.get("node_effects"), solution["notes"], ""
    if notes and notes[0].startswith("The likelihood still rises along a ridge"):
        advice, *notes = notes
    fields = {key: model[key] for key in ("classes", "by", "totals", "prior_sd") if key in model}
    if effects:
        fields = {"node_effects": solution["node_effects"], "fitness": solution["fitness"]}
    if effects == "gamma":
        fields |= {"adjust": model.get("adjust"), "fitness_shape": float(estimate["limit"][-1])}
    processes = [
        _process_from_1(process, solution.get("positions")) for process in old["processes"]
    ]
    among = None
    if kind != "mixture":
        among, processes[0][1] = processes[0][1], None
    data = {
        "spec": {"processes": processes, "among": among},
        "roles": old["roles"] | ({} if effects else {"node": None}),
        "info": old["facts"],
        "registered": old["registered"],
        "fingerprint": old["fingerprint"],
        "content": old["data"] and _data_from_1(old["data"]),
    }
    fit = {key: old[key] for key in ("constraints", "estimate")} | {
        "family": {"kind": effects or kind.removeprefix("conditional "), "fields": fields},
        "data": data,
        "covariance": old["spread"] | {"clusters": old["clusters"]},
        "llf": solution["llf"],
        "df_model": solution["df_model"],
        "notes": notes,
        "advice": advice,
    }
    _, response, labelled = old["names"]
    return {
        "model": {"kind": kind, "response": response, "labelled": labelled},
        "fit": fit,
        "use_t": old["use_t"],
    }


def _process_from_1(old: State, positions: object) -> list[State | None]:
    kind = "columns" if old["matrix"] else "formula" if old["utility"] is None else "expression"
    if positions is not None:
        # The distance was a term of the formula, and a function among its variables.
        text = old["text"].replace("distance(source, target) + ", "", 1)
        variables = {name: value for name, value in old["variables"].items() if name != "distance"}
        kind, old = "distance", old | {"text": text, "variables": variables, "positions": positions}
    return [old | {"kind": kind}, old["among"] and old | {"text": old["among"]}]


def _data_from_1(old: State) -> State:
    if "network" not in old:
        return old | {"kind": "table" if "table" in old else "disk", "frequency": None}
    # The earliest files of that format have no extremes.
    network = (
        {"extremes": {}} | old["network"] | {key: old[key] for key in ("timeline", "source_nodes")}
    )
    network["clock"] = old["clock"] | {"no_times": old["no_times"]}
    frequency = old["options"].pop("frequency")
    return old | {"kind": "network", "network": network, "frequency": frequency}


def _from_2(old: State) -> State:
    # Such a fit shows the intervals and the notes that it did when it was saved.
    fit = old["fit"] | {"scales": ["identity"], "cautions": []}
    if fit["family"]["kind"] in ("latent space", "mean-field"):
        # They need a row for each candidate, which every dense fit once had.
        (fit["data"]["content"] or {}).get("options", {})["listed"] = True
    if (fit["data"]["content"] or {}).get("choice") == "pair":
        fit["data"]["content"]["kind"] = "pairs"
    return old | {"fit": fit}


def _from_3(old: State) -> State:
    # Such a fit keeps the rules that it was made with.
    fit, covariance = old["fit"], old["fit"]["covariance"]
    covariance["corrects_ratios"] = False
    # Only the description held the names of the clusters.
    names = re.findall(r"(?:clustered by|\) and) (.*?) \([\d,]+(?=\))", covariance["description"])
    covariance["cluster_names"] = names[: len(covariance["n_groups"])]
    fit["cautions"] = fit["cautions"] or []
    if fit["family"]["kind"] in ("gamma", "gamma rate"):
        fit["family"]["fields"]["by_entry"] = False
    # A rate had families of its own.
    family, info = fit["family"], fit["data"]["info"]
    if family["kind"] == "gamma rate":
        fitness = family["fields"]["node_effects"]["fitness"].to_numpy()
        family["fields"] |= {"fitness": fitness, "adjust": False}
    family["kind"] = {"rate": "logit", "gamma rate": "gamma"}.get(family["kind"], family["kind"])
    info["subject"] = "Rate" if info.get("exposure") else "Choice"
    fit["data"]["roles"]["picks_singly"] = True
    (fit["data"]["content"] or {}).get("network", {})["keeps_old_rules"] = True
    return old


#: The step from format 1, and then from each later one.
STEPS = [_from_1, _from_2, _from_3]
