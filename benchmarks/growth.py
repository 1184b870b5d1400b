"""Grow a million edges by degree and closure, beside networkx's powerlaw_cluster_graph.

Both grow an undirected network in which each new node makes four edges. The target is a ratio of
at most 1. Times are the process's CPU seconds, the best of two runs after compiling.

    python benchmarks/growth.py [edges]
"""

import gc
import sys
import time

import networkx as nx

import netchoice as nc

M, RUNS = 4, 2


def logit(n):
    """Its hubs are far larger than the others', and so are the sets of friends of friends."""
    params = {"log_degree": 0.8, "fof": 3}
    return nc.simulate.grow("log_degree + fof", params, nodes=n, m=M, directed=False, seed=0)


def mixture(n):
    """The nearest to Holme and Kim's model: by degree, or else any friend of a friend."""
    classes = {"degree": "log_degree", "closure": nc.Process("1", among="fof")}
    shares = {"degree": 0.5, "closure": 0.5}
    params = {"degree:log_degree": 1}
    return nc.simulate.grow(classes, params, shares=shares, nodes=n, m=M, directed=False, seed=0)


def holme_kim(n):
    return nx.powerlaw_cluster_graph(n, M, 0.5, seed=0)


def seconds(generate, n):
    gc.collect()
    start = time.process_time()
    network = generate(n)
    elapsed = time.process_time() - start
    del network
    return elapsed


def main(n_edges):
    generators = {"networkx": holme_kim, "log_degree + fof": logit, "mixture": mixture}
    for generate in generators.values():
        generate(100)
    runs = [[seconds(g, n_edges // M + M) for g in generators.values()] for _ in range(RUNS)]
    best = [min(times) for times in zip(*runs, strict=True)]
    print(f"{n_edges:,} edges")
    for name, own in zip(generators, best, strict=True):
        print(f"{name:18}{own:7.2f} s   ratio {own / best[0]:.2f}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)
