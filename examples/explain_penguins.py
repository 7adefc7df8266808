"""Draw a tree for the Palmer penguins' species, and what a booster makes of their mass.

Usage: python explain_penguins.py [TREE_PICTURE EFFECTS_PICTURE]
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

import weald

tree_path, effects_path = sys.argv[1:] or ("penguin_tree.png", "penguin_effects.png")
birds = pd.read_csv(Path(__file__).with_name("penguins.csv")).dropna()

X, species = birds.drop(columns="species"), birds["species"]
tree = weald.DecisionTreeClassifier(max_leaf_nodes=6, random_state=0).fit(X, species)
weald.plot.tree(tree, X, species, row=300).figure.savefig(tree_path, dpi=110)

X, mass = birds.drop(columns=["body_mass_g", "year"]), birds["body_mass_g"]
booster = weald.GradientBoostingRegressor(random_state=0).fit(X, mass)
values = weald.shap_values(booster, X)
print(values)

figure, axes = plt.subplots(1, 3, figsize=(14, 3.8), layout="constrained")
weald.plot.waterfall(values, row=150, ax=axes[0])
weald.plot.beeswarm(values, ax=axes[1])
weald.plot.partial_dependence(booster, X, "flipper_length_mm", ax=axes[2])
figure.savefig(effects_path, dpi=100)
