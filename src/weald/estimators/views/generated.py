"""List a booster's generated features, with their importances."""

from typing import TYPE_CHECKING, Any

import numpy as np

from weald.models.model import Model
from weald.tables.features.generated import Generated

if TYPE_CHECKING:
    import pandas as pd


def generated_features(model: Model[Any]) -> "pd.DataFrame":
    """Return each one's fraction of the trees' gain, by its name. Those with none are left out."""
    import pandas as pd

    feature_map, gains = model.feature_map, model.member.trees.gains()
    is_generated = [isinstance(x, Generated) for x in feature_map.transforms for _ in x.sources]
    rows = model.schema.n_columns + np.flatnonzero(is_generated)
    rows = rows[gains[rows] > 0]
    names = pd.Index(feature_map.names(model.schema.labels), name="feature")
    table = pd.DataFrame({"importance": gains[rows] / gains.sum()}, names[rows])
    return table.sort_values("importance", ascending=False, kind="stable")
