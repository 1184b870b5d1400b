"""Time and memory of large fits, on one Dask worker and on two.

    python benchmarks/large.py --rows 1e8 --edges 1e6

It builds a sampled table of about `--rows` rows on disk and fits it, and makes an exact fit of a
network with `--edges` edges. Smaller runs give the slopes from which the costs of larger
networks are extrapolated. Every run has processes of its own, so that its peak memory is its
own. The table goes to a temporary folder and is deleted. Needs Linux or macOS.
"""

import argparse
import logging
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

import netchoice as nc

FEATURES = ["log_degree", "has_degree", "fof", "reciprocal"]
FORMULA = " + ".join(FEATURES)
NEGATIVES = 24


def network(n_edges):
    """Ten edges to a node, with old nodes popular, and some edges returned."""
    rng = np.random.default_rng(0)
    present = 50 + np.arange(n_edges) // 10
    source = (present * rng.random(n_edges) ** 0.5).astype(np.int64)
    target = (present * rng.random(n_edges) ** 2).astype(np.int64)
    back = np.flatnonzero(rng.random(n_edges - 1) < 0.05)
    source[back + 1], target[back + 1] = target[back], source[back]
    edges = pd.DataFrame({"source": source, "target": target, "time": np.arange(n_edges)})
    return nc.TemporalNetwork(edges)


def peak_gb():
    """The most memory that this process has held."""
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


@contextmanager
def cluster_of(n_workers):
    from distributed import Client, LocalCluster

    with (
        LocalCluster(
            n_workers=n_workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            memory_limit=0,
            silence_logs=logging.ERROR,
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def warm_up():
    """Load the compiled kernels, which is no part of a fit."""
    small = network(2000)
    nc.ConditionalLogit.from_network(FORMULA, small).fit()
    table = nc.build_choices(small, FEATURES, negatives=NEGATIVES, seed=0)
    nc.ConditionalLogit.from_formula(FORMULA, table).fit()


def build(n_edges, folder):
    warm_up()
    net, start = network(n_edges), time.perf_counter()
    nc.build_choices(net, FEATURES, negatives=NEGATIVES, seed=0, path=folder, overwrite=True)
    seconds = time.perf_counter() - start
    disk = sum(file.stat().st_size for file in folder.iterdir()) / 1e9
    return {"seconds": seconds, "main GB": peak_gb(), "disk GB": disk}


def fit(n_edges, folder, n_workers):
    """A fit of the table in `folder` or, if that is None, an exact fit."""
    model = nc.ConditionalLogit.from_formula if folder else nc.ConditionalLogit.from_network
    data = folder or network(n_edges)
    with cluster_of(n_workers) as client:
        client.run(warm_up)
        start = time.perf_counter()
        result = model(FORMULA, data, client=client).fit()
        seconds = time.perf_counter() - start
        worker = max(client.run(peak_gb).values())
    found = {"seconds": seconds, "main GB": peak_gb(), "worker GB": worker}
    return found | {"rows": result.n_candidates, "params": result.params.to_numpy()}


def measure(name, job, n_edges, *args):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        found = pool.submit(job, n_edges, *args).result()
    figures = [f"{value:.2f} {key}" for key, value in found.items() if isinstance(value, float)]
    rows = f", {found['rows']:,} rows" if "rows" in found else ""
    print(f"{name}, {n_edges:,} edges{rows}: {', '.join(figures)}", flush=True)
    return found | {"edges": n_edges}


def both_ways(name, n_edges, folder):
    one = measure(f"{name}, 1 worker", fit, n_edges, folder, 1)
    two = measure(f"{name}, 2 workers", fit, n_edges, folder, 2)
    gap = abs(one["params"] - two["params"]).max()
    ratio = one["seconds"] / two["seconds"]
    print(f"{name}: 2 workers are {ratio:.2f} times as fast; estimates differ by {gap:.0e}")
    return two


def extrapolated(name, half, full):
    """A row for each size, on the line through the two runs."""
    for n_edges in (10**8, 10**9):
        row = {"run": name, "edges": f"{n_edges:.0e}"}
        for key in ("seconds", "main GB", "worker GB", "disk GB"):
            if key in full:
                slope = max(full[key] - half[key], 0) / (full["edges"] - half["edges"])
                row[key] = full[key] + slope * (n_edges - full["edges"])
        row["hours"] = row.pop("seconds") / 3600
        yield row


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=float, default=1e8, help="of the table; 0 to skip it")
    parser.add_argument("--edges", type=float, default=1e6, help="of the exact fit; 0 to skip it")
    parser.add_argument("--folder", help="where to make the temporary folder")
    options, lines = parser.parse_args(), []

    # The runs for the slopes keep no parts, as is nearly so for a far larger fit. Otherwise a
    # cache that is still filling would pass for memory and time that grow with the network.
    def uncached(name, n_edges, folder):
        before = os.environ.get("NETCHOICE_CACHE_MB", "900")
        os.environ["NETCHOICE_CACHE_MB"] = "0"
        found = measure(f"{name}, 2 workers, no cache", fit, n_edges, folder, 2)
        os.environ["NETCHOICE_CACHE_MB"] = before
        return found

    if options.rows:
        # A few edges are repeats or reach a new node, and so are no choices.
        n_edges, builds, fits = int(1.05 * options.rows / (NEGATIVES + 1)), [], []
        with tempfile.TemporaryDirectory(dir=options.folder) as temporary:
            folder = Path(temporary) / "table"
            builds.append(measure("Build the table", build, n_edges, folder))
            both_ways("Fit the table", n_edges, folder)
            for size in (n_edges // 10, n_edges // 4):
                built = measure("Build the table", build, size, folder)
                fits.append(uncached("Fit the table", size, folder))
            builds.insert(0, built)
        lines += [*extrapolated("Build the table", *builds), *extrapolated("Fit the table", *fits)]
    if n_edges := int(options.edges):
        both_ways("Exact fit", n_edges, None)
        fits = [uncached("Exact fit", size, None) for size in (n_edges // 5, n_edges // 2)]
        lines += extrapolated("Exact fit", *fits)
    print("\nExtrapolated, not measured. Fits are on 2 workers; add each worker's cache.")
    print(pd.DataFrame(lines).to_string(index=False, na_rep="", float_format="{:.3g}".format))


if __name__ == "__main__":
    main()
