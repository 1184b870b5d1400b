"""Write example-messages.csv and example-people.csv: a simulated network with a known utility.

It uses no part of netchoice, so a fit of these files is a check of the package.
"""

from pathlib import Path

import numpy as np
import pandas as pd

N_PEOPLE, N_FOUNDERS, N_MESSAGES = 200, 20, 2000
TRUTH = {"log_degree": 0.7, "has_degree": 0.5, "fof": 1.0, "reciprocal": 2.5, "same_team": 0.8}


def simulate(seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """One first message every four hours, from a person drawn at random among those present."""
    rng = np.random.default_rng(seed)
    times = pd.date_range("2024-01-01", periods=N_MESSAGES, freq="4h")
    joined = times[np.sort(rng.integers(N_MESSAGES * 3 // 4, size=N_PEOPLE))].normalize()
    joined = joined.where(np.arange(N_PEOPLE) >= N_FOUNDERS, times[0])
    hobbies = ["chess", "choir", "cycling", "film", "hiking", "pottery", "rowing", "tennis"]
    people = pd.DataFrame(
        {
            "arrival": joined,
            "team": rng.choice(["design", "research", "sales"], N_PEOPLE),
            "floor": rng.integers(1, 7, N_PEOPLE),
            "hobbies": [";".join(rng.choice(hobbies, 2, replace=False)) for _ in joined],
        },
        index=pd.RangeIndex(1, N_PEOPLE + 1, name="id"),
    )

    team, linked, messages = people["team"].to_numpy(), np.zeros((N_PEOPLE, N_PEOPLE), bool), []
    for time in times:
        is_candidate = (joined <= time) & ~linked & ~np.eye(N_PEOPLE, dtype=bool)
        i = rng.choice(np.flatnonzero((joined <= time) & is_candidate.any(axis=1)))
        degree = linked.sum(axis=0)
        features = {
            "log_degree": np.log(np.maximum(degree, 1)),
            "has_degree": degree > 0,
            "fof": linked[linked[i]].any(axis=0),
            "reciprocal": linked[:, i],
            "same_team": team == team[i],
        }
        weight = np.exp(sum(TRUTH[name] * features[name] for name in TRUTH)) * is_candidate[i]
        j = rng.choice(N_PEOPLE, p=weight / weight.sum())
        linked[i, j] = True
        messages.append((i + 1, j + 1, time))
    return pd.DataFrame(messages, columns=["source", "target", "time"]), people


if __name__ == "__main__":
    folder = Path(__file__).parent
    messages, people = simulate(seed=0)
    messages.to_csv(folder / "example-messages.csv", index=False, date_format="%Y-%m-%d %H:%M")
    people.to_csv(folder / "example-people.csv")
