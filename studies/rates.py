"""Are rates with a window, a decay and age recovered, and are their rescaled waits exponential?

    python studies/rates.py [number of networks] [picture]

Each network comes from `conversation` in tests/rate_oracle.py, which shares no code with netchoice.
The picture also needs CollegeMsg, in the folder NETCHOICE_DATA.
"""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import stats

import netchoice as nc

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from rate_oracle import TRUTH, conversation

TERMS = list(TRUTH)[1:]


def model(seed):
    return nc.EventRate.from_network(" + ".join(TERMS), conversation(seed), start=0, stop=400)


def one(seed):
    fit, truth = model(seed).fit(), pd.Series(TRUTH)
    bounds = fit.conf_int()
    waits = fit.model.fit(fixed=TRUTH).rescaled_waits()
    covers = (bounds[0] < truth) & (truth < bounds[1])
    return fit.params - truth, covers, fit.nobs, stats.kstest(waits, "expon").pvalue


def picture(path):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
    real = nc.read_network(Path(os.environ["NETCHOICE_DATA"], "CollegeMsg.txt.gz"), repeats=True)
    models = {
        "Simulated, with the true terms": model(0),
        "CollegeMsg, with a constant rate": nc.EventRate.from_network("1", real, stop=10.83e8),
    }
    for ax, (title, own) in zip(axes, models.items(), strict=True):
        nc.plot_waits(own.fit(), ax=ax)
        ax.set_title(title)
    figure.savefig(path, dpi=80)


def main(n_networks=1000, path=None):
    found = Parallel(-1)(delayed(one)(seed) for seed in range(int(n_networks)))
    errors, covers, n_events, pvalues = (pd.DataFrame(own) for own in zip(*found, strict=True))
    print(
        pd.DataFrame({"bias / sd": errors.mean() / errors.std(), "coverage": covers.mean()}).round(
            3
        )
    )
    print(
        f"Events: {n_events[0].mean():.0f}. Waits rejected at 5%: {np.mean(pvalues[0] < 0.05):.1%}."
    )
    if path is not None:
        picture(path)


if __name__ == "__main__":
    main(*sys.argv[1:])
