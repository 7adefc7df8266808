"""Find a blend of three powders with a wanted hardness and porosity, from simulated trials.

Usage: python two_output_design.py [PICTURE]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import weald

POWDERS = ["clay", "sand", "ash"]
WANTED = {"hardness": 46.0, "porosity": 14.0}


def truth(blends):
    clay, sand, ash = (blends[name] for name in POWDERS)
    hardness = 30 + 25 * clay + 70 * clay * sand - 10 * ash**2
    return pd.DataFrame({"hardness": hardness, "porosity": 8 + 50 * (sand - 0.4) ** 2 + 18 * ash})


rng = np.random.default_rng(0)
X = pd.DataFrame(rng.dirichlet([1, 1, 1], 400), columns=POWDERS)
Y = truth(X) + rng.multivariate_normal([0, 0], [[1.0, -0.3], [-0.3, 0.25]], len(X))

model = weald.SoftForestRegressor(random_state=0).fit(X, Y)
sums_to_one = dict.fromkeys(POWDERS, 1), 1, 1
found = weald.inverse_design(model, WANTED, constraints=[sums_to_one], random_state=0)
print(found.candidates.round(2).to_string())
print("\nThe simulation's own values for these blends:")
print(truth(found.candidates).round(2).to_string())

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4.2), layout="constrained")
clay, sand = np.mgrid[0:1:300j, 0:1:300j]
grid = truth({"clay": clay.ravel(), "sand": sand.ravel(), "ash": (1 - clay - sand).ravel()})
left.scatter(X["clay"], X["sand"], s=5, color="0.7", linewidths=0, label="simulated trials")
for (name, value), colour in zip(WANTED.items(), ["#0072B2", "#009E73"], strict=True):
    surface = np.where(clay + sand <= 1, grid[name].to_numpy().reshape(clay.shape), np.nan)
    left.contour(clay, sand, surface, [value], colors=colour)
    left.plot([], [], color=colour, label=f"true {name} is {value:g}")
likely = found.candidates[
    found.candidates["log_likelihood"] > found.candidates["log_likelihood"][0] - 3
]
left.scatter(
    likely["clay"], likely["sand"], s=150, marker="*", color="#D55E00", zorder=3, label="designs"
)
left.set(xlabel="clay", ylabel="sand", title="Blends (the rest is ash)")
left.legend(frameon=False)

draws = model.predict_dist(found.x).sample(600, random_state=0)[0]
right.scatter(*draws.T, s=6, color="#D55E00", alpha=0.5, linewidths=0, label="predicted outcomes")
right.scatter(*truth(found.x).iloc[0], s=70, facecolor="none", edgecolor="k", label="true mean")
right.scatter(*WANTED.values(), s=120, marker="+", color="k", label="wanted")
right.set(xlabel="hardness", ylabel="porosity", title="What the best design will give")
right.legend(frameon=False)
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "two_output_design.png", dpi=110)
