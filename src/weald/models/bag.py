"""`Bag`: the mean of the models that were fitted to a table's folds, as a member of a blend."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from weald.models.blend import Blend, read_members
from weald.models.member import MEMBERS
from weald.models.model import Model
from weald.models.output import Output
from weald.models.spread import Spread
from weald.runtime.state import State, require
from weald.tables.features.feature_map import FeatureMap, Features
from weald.tables.schema import Schema


@MEMBERS.register
@dataclass(frozen=True, eq=False)
class Bag(Blend):
    """It averages means or probabilities. Its spread is only a mean, as each of its models' is."""

    kind = "bag"

    def spread(self, features: Features) -> Spread:
        return Spread.of(self.predict(features, 1))

    @classmethod
    def from_state(
        cls, state: State, schema: Schema, feature_map: FeatureMap, output: Output
    ) -> Self:
        fits = output.link is Output.averaging(output.target).link and output.levels is None
        are_plain = all(x["member"]["kind"] != cls.kind for x in state["members"])
        require(fits and are_plain, "its bag does not fit its output")
        return cls(*read_members(state, schema, output.target), classifies=False)


def bagged(models: Sequence[Model]) -> Model[Bag]:
    schema, members = models[0].schema, {f"fold {k}": x for k, x in enumerate(models)}
    bag = Bag(members, (1 / len(models),) * len(models), classifies=False)
    return Model(schema, FeatureMap(schema.n_levels), bag, Output.averaging(models[0].target))
