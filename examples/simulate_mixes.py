"""Write `mixes.csv`: simulated trials of concrete, from formulas made up for the manual.

Usage: python simulate_mixes.py [TABLE]
"""

import sys

import numpy as np
import pandas as pd

N_BATCHES, AGES = 150, [7, 28, 90]

rng = np.random.default_rng(0)
batches = pd.DataFrame(
    {
        "batch": np.arange(1, N_BATCHES + 1),
        "cement": rng.uniform(200, 480, N_BATCHES),
        "slag": rng.uniform(0, 150, N_BATCHES),
        "water": rng.uniform(140, 220, N_BATCHES),
        "sand": rng.choice(["fine", "coarse"], N_BATCHES),
        "wetness": rng.normal(0, 3, N_BATCHES),  # Never recorded, so a batch's rows err alike.
    }
)
mixes = batches.merge(pd.DataFrame({"age": AGES}), how="cross")

water = mixes["water"] + mixes.pop("wetness")
binder, is_fine = mixes["cement"] + 0.6 * mixes["slag"], mixes["sand"] == "fine"
maturity = mixes["age"] / (4 + 0.85 * mixes["age"])
noise = rng.multivariate_normal([0, 0], [[1, -0.6], [-0.6, 1]], len(mixes), method="cholesky")
mixes["strength"] = 130 * np.exp(-2.2 * water / binder) * maturity * (1 + 0.03 * noise[:, 0])
mixes["slump"] = 14 + 0.17 * (water - 180) - 0.01 * (binder - 380) - 2 * is_fine + noise[:, 1]
mixes.round(1).to_csv(sys.argv[1] if len(sys.argv) > 1 else "mixes.csv", index=False)
