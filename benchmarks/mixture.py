"""The four-class mixture beside the exact fit of log_degree + fof, on the same network.

The target is a ratio of at most 5. Each time covers making the model and fitting it, in the
process's CPU seconds, and is the best of a few runs after compiling.

    python benchmarks/mixture.py [nodes ...]
"""

import sys
import time
import warnings

import netchoice as nc

RUNS = 3

#: The first has every share inside its range; the others have two on the boundary.
SETTINGS = [(0.5, 0.5), (1, 0.5), (0.1, 1)]


def plain(net):
    return nc.ConditionalLogit.from_network("log_degree + fof", net, start=1).fit()


def mixture(net):
    return nc.MixtureLogit.from_network(nc.specs.rp_mixture(), net, start=1).fit()


def seconds(fit, net):
    start = time.process_time()
    if not fit(net).converged:
        raise RuntimeError(f"The {fit.__name__} fit did not converge.")
    return time.process_time() - start


def main(sizes):
    warnings.simplefilter("ignore", nc.BoundaryWarning)
    for fit in (plain, mixture):
        fit(nc.simulate.rp_model(500, 0.5, 0.5, seed=0))
    for n in sizes:
        for r, p in SETTINGS:
            net = nc.simulate.rp_model(n, r, p, seed=0)
            runs = [(seconds(plain, net), seconds(mixture, net)) for _ in range(RUNS)]
            one, four = map(min, zip(*runs, strict=True))
            print(
                f"{net.n_edges:>9,} edges, r = {r:<4} p = {p:<4} log_degree + fof {one:6.2f} s   "
                f"mixture {four:6.2f} s   ratio {four / one:.2f}"
            )


if __name__ == "__main__":
    main([int(n) for n in sys.argv[1:]] or [5000, 50_000])
