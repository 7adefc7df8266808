"""Fitted models and their predictors. Nothing here knows how a model was trained."""

# Each of these registers a kind that a model file can hold, or else how a `Model` is pickled.
import weald.models.bag
import weald.models.blend
import weald.models.hard.member
import weald.models.network
import weald.models.noise.leaves
import weald.models.noise.quantiles
import weald.models.noise.soft
import weald.models.soft.member
import weald.models.splines
import weald.models.storing
import weald.tables.features.calendar
import weald.tables.features.generated
import weald.tables.features.hashed_lookup
import weald.tables.features.indicators
import weald.tables.features.target_statistics
import weald.tables.features.text_features  # noqa: F401
