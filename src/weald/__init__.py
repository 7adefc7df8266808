"""Decision trees for real tables."""

from weald.estimators.boosting import GradientBoostingClassifier, GradientBoostingRegressor
from weald.export.saving import load, save
from weald.models.model import Model

__version__ = "0.1.0"
__all__ = ["GradientBoostingClassifier", "GradientBoostingRegressor", "Model", "load", "save"]
