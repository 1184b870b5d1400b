"""Whether a fit takes the quickest method, over random formulas and networks.

    python benchmarks/methods.py [first seed] [number of cases]

Each case is fitted by default and then on each method that is open to it, in a process of its own.
Times are the best of two. A method is given up once it takes three times as long as the default.
The rates in netchoice/sums/methods.py were fitted to seeds from 100 on. Needs Linux.
"""

import multiprocessing
import sys
import time
import warnings

import numpy as np
import pandas as pd

import netchoice as nc
from netchoice.sums import methods as costs

#: The default may take this many times as long as the quickest method.
TARGET = 1.5

TERMS = [
    *("log_degree", "log1p(out_degree)", "log1p(window(degree, 50))", "x", "same_group"),
    *("log1p(age)", "log1p(since_sent)", "log1p(since_received)", "log1p(decay(degree, 30))"),
    *("reciprocal", "fof", "log1p(fof_count)", "log1p(cyclic_count)", "log1p(four_cycle_count)"),
    *("log1p(decay(reciprocal_count, 10))", "log1p(common_sender_count)", "absdiff_x"),
]
WITH_REPEATS = ["repeat", "log1p(since_repeat)", "log1p(decay(repeat_count, 20))"]


def random_case(seed):
    """A formula of 1 to 7 terms, and 200 to 20,000 nodes with 5,000 to 100,000 edges."""
    rng = np.random.default_rng(seed)
    n_nodes = int(200 * 100 ** rng.random())
    n_edges = int(min(5000 * 20 ** rng.random(), 300_000_000 / n_nodes))
    repeats, grows, whole = rng.random(3) < 0.5
    made = np.arange(n_edges)
    present = np.maximum((made + 1) * n_nodes // n_edges, 50) if grows else n_nodes
    ends = (rng.random((2, n_edges)) * present).astype(int)
    # Some ends are those of earlier edges, which makes hubs; some edges repeat or answer one.
    for e, kind, a, b in zip(
        made[1:], rng.random(n_edges), *rng.random((2, n_edges)), strict=False
    ):
        if kind < 0.5:
            ends[:, e] = ends[0, int(a * e)], ends[1, int(b * e)] if kind < 0.25 else ends[1, e]
        elif kind < 0.7:
            ends[:, e] = ends[:: 1 if kind < 0.6 else -1, int(a * e)]
    times = np.sort(rng.random(n_edges)) * 1000
    edges = pd.DataFrame({"source": ends[0], "target": ends[1], "time": times})
    edges = edges[edges["source"] != edges["target"]]
    if not repeats:
        edges = edges.drop_duplicates(["source", "target"])
    if whole:
        edges["time"] = edges["time"].astype(int)
    nodes = pd.DataFrame({"x": rng.normal(size=n_nodes), "group": rng.integers(4, size=n_nodes)})
    pool = TERMS + WITH_REPEATS * int(repeats)
    terms = rng.choice(pool, rng.integers(1, 8), replace=False)
    return " + ".join(terms), nc.TemporalNetwork(edges, nodes=nodes, repeats=bool(repeats))


def fit_on(only, formula, network):
    """The seconds, the method taken and the log-likelihood, with `only` those methods open."""
    every, costs.METHODS = costs.METHODS, only
    start = time.perf_counter()
    fit = nc.ConditionalLogit.from_network(formula, network).fit()
    costs.METHODS = every
    return time.perf_counter() - start, fit.model.choices.method.name, fit.llf


def best_of_two(only, case, limit=None):
    """`fit_on` in new processes; None if it takes more seconds than `limit`."""
    found = []
    for _ in range(2):
        with multiprocessing.get_context("fork").Pool(1) as pool:
            try:
                found.append(pool.apply_async(fit_on, (only, *case)).get(limit))
            except multiprocessing.TimeoutError:
                return None
    return min(found)


def warm_up():
    """Load the compiled code before any process is forked."""
    edges = pd.DataFrame(np.random.default_rng(0).integers(200, size=(3000, 2)))
    edges = edges.set_axis(["source", "target"], axis=1).query("source != target")
    network = nc.TemporalNetwork(edges.assign(time=edges.index / 7), repeats=True)
    for formula in ("fof_count", "log1p(age) + decay(repeat_count, 20) + four_cycle_count"):
        for method in costs.METHODS:
            fit_on((method,), formula, network)


def main(first=0, n_cases=50):
    warnings.simplefilter("ignore")
    warm_up()
    print(f"| Seed | Default | Seconds | {' | '.join(m.name for m in costs.METHODS)} | Ratio |")
    print("|--:|---|--:|" + "--:|" * (len(costs.METHODS) + 1))
    ratios = []
    for seed in range(first, first + n_cases):
        case = random_case(seed)
        seconds, taken, llf = best_of_two(costs.METHODS, case)
        others, cells = [], []
        for method in costs.METHODS:
            found = (
                None if method.name == taken else best_of_two((method,), case, 3 * seconds + 0.5)
            )
            if found and abs(found[2] - llf) > 1e-8 * abs(llf):
                raise SystemExit(f"The methods differ on seed {seed}: {found[2]} and {llf}.")
            is_open = found and found[1] == method.name
            others += [found[0]] if is_open else []
            cells.append(f"{found[0]:.3g}" if is_open else "")
        ratios.append(seconds / min([seconds, *others]))
        print(
            f"| {seed} | {taken} | {seconds:.3g} | {' | '.join(cells)} | {ratios[-1]:.2f} |",
            flush=True,
        )
    n_over = sum(ratio > TARGET for ratio in ratios)
    print(f"\nThe worst ratio is {max(ratios):.2f}, and {n_over} of {n_cases} are over {TARGET}.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
