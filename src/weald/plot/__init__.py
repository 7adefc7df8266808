"""Pictures of models and their explanations.

Each function draws on the Matplotlib `ax` that it is given, or else on a new figure, and returns
those axes. `output` names a target or a class; of several targets of classes, also "target: class".
"""

from weald.plot.accuracy import calibration, intervals
from weald.plot.drawing.picture import tree
from weald.plot.effects import partial_dependence
from weald.plot.fitting import learning_curve, pruning_path
from weald.plot.one_row import force, waterfall
from weald.plot.rankings import bar, importance
from weald.plot.regions import partition
from weald.plot.scatters import beeswarm, dependence

__all__ = [
    "bar",
    "beeswarm",
    "calibration",
    "dependence",
    "force",
    "importance",
    "intervals",
    "learning_curve",
    "partial_dependence",
    "partition",
    "pruning_path",
    "tree",
    "waterfall",
]
