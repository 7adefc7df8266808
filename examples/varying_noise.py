"""Intervals that follow the noise, on simulated rows, and a check that they cover what they claim.

Usage: python varying_noise.py [PICTURE]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import weald

rng = np.random.default_rng(0)


def simulate(n_rows):
    x = rng.uniform(-3, 3, n_rows)
    return x[:, None], np.sin(1.5 * x) + rng.normal(0, 0.05 + 0.1 * (x + 3))


X, y = simulate(1500)
forest = weald.SoftForestRegressor(random_state=0).fit(X, y)

# For contrast, one width for all rows: that of the forest's errors on new ones.
X_new, y_new = simulate(20_000)
errors = np.abs(y_new - forest.predict(X_new))
halves = {"quiet half": X_new[:, 0] < 0, "noisy half": X_new[:, 0] >= 0}

# A row is inside the central interval of a level if its CDF is within half that level of 0.5.
levels = np.linspace(0.05, 0.95, 19)
inside = np.abs(forest.predict_dist(X_new).cdf(y_new) - 0.5)[:, None] <= levels / 2
inside_constant = errors[:, None] <= np.quantile(errors, levels)

figure, (left, right) = plt.subplots(
    1, 2, figsize=(10, 4), width_ratios=[3, 2], layout="constrained"
)
grid = np.linspace(-4, 4, 400)
dist = forest.predict_dist(grid[:, None])
left.scatter(X, y, s=4, color="0.45", linewidths=0, label="simulated rows")
left.fill_between(
    grid, *dist.interval(0.9), color="#0072B2", alpha=0.25, lw=0, label="90% interval"
)
left.plot(grid, dist.mean(), color="#0072B2", label="mean")
left.set(xlabel="x", ylabel="y", xlim=(-4, 4), ylim=(-3.5, 3.5))
left.set_title("The interval widens with the noise, and off the data")
left.legend(loc="lower center", frameon=False, markerscale=2)

right.plot([0, 1], [0, 1], color="0.8", zorder=0)
for (name, rows), colour in zip(halves.items(), ["#009E73", "#D55E00"], strict=True):
    right.plot(levels, inside[rows].mean(axis=0), color=colour, label=f"{name}: soft forest")
    right.plot(
        levels, inside_constant[rows].mean(axis=0), ":", color=colour, label=f"{name}: one width"
    )
    print(f"On the {name}, the 90% interval covers {inside[rows, -2].mean():.1%} of new rows.")
right.set(xlabel="nominal coverage", ylabel="empirical coverage", xlim=(0, 1), ylim=(0, 1))
right.set_title("Coverage of new rows")
right.legend(loc="lower right", frameon=False, fontsize="small")
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "varying_noise.png", dpi=110)
