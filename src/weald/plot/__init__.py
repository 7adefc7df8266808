"""Plot models and their explanations with Matplotlib.

Each function draws on the `ax` that it is given, or else on a new figure, and returns the axes.
`output` names a target or a class. With several targets of classes, it may be "target: class".
"""

from weald.plot.additive_terms import terms
from weald.plot.bars import bar, importance
from weald.plot.contours import contour
from weald.plot.decision_regions import partition
from weald.plot.dependence_curves import partial_dependence
from weald.plot.errors import parity, residuals
from weald.plot.pareto_front import pareto
from weald.plot.shap_row import force, waterfall
from weald.plot.shap_scatter import beeswarm, dependence
from weald.plot.survival_curves import survival
from weald.plot.time_errors import error_over_time
from weald.plot.training_curves import learning_curve, pruning_path
from weald.plot.trees.tree import tree
from weald.plot.uncertainty import calibration, intervals

__all__ = [
    "bar",
    "beeswarm",
    "calibration",
    "contour",
    "dependence",
    "error_over_time",
    "force",
    "importance",
    "intervals",
    "learning_curve",
    "pareto",
    "parity",
    "partial_dependence",
    "partition",
    "pruning_path",
    "residuals",
    "survival",
    "terms",
    "tree",
    "waterfall",
]
