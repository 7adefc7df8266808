"""`History`: what a fitted forest keeps beside its model, for warm starts and fitted attributes."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from weald.models.hard.member import HardTrees
from weald.models.model import Model
from weald.runtime.arrays import F64, I32, F64x2, Maskx2
from weald.runtime.state import State, array, require
from weald.training.cart.forest.bags import Bags

NO_BAG = -1


@dataclass(frozen=True)
class History:
    """The node statistics, samples and out-of-bag predictions of a fitted tree or forest.

    `n_rows` and `impurity` are as in `GrownTrees`. A warm start on other rows adds other bags.
    A forest from `fit_distributed` has no `bags`, as no one machine knew its rows. Its trees have
    NO_BAG.
    """

    n_rows: I32
    impurity: F64
    impurity_unit: float  # Turns impurities and gains into the user's units.
    alpha: float  # Of pruning, in the units of the gains.
    bags: tuple[Bags, ...]
    bags_of_tree: I32
    columns: Maskx2  # (n_trees, n_columns): those that each tree could use.
    checksum: int  # Of the targets.
    out_of_bag: F64x2 | None = None
    out_of_bag_score: float | None = None

    def of_tree(self, t: int, nodes: slice) -> Self:
        """Return the history of tree t alone, which has these nodes."""
        return replace(
            self,
            n_rows=self.n_rows[nodes],
            impurity=self.impurity[nodes],
            bags=self.bags and (self.bags[self.bags_of_tree[t]],),
            bags_of_tree=np.full(1, 0 if self.bags else NO_BAG, np.int32),
            columns=self.columns[[t]][:, self.columns[t]],
            out_of_bag=None,
            out_of_bag_score=None,
        )

    def to_state(self) -> State:
        return vars(self) | {"bags": [bags.to_state() for bags in self.bags]}

    @classmethod
    def from_state(cls, state: State, model: Model[HardTrees]) -> Self:
        """Restore a history, and check that it fits the model's trees."""
        trees, bags = model.member.trees, tuple(map(Bags.from_state, state["bags"]))
        whole = len(trees) and trees.averaged and trees.value.shape[1] == len(trees.baseline)
        require(whole and (trees.cover > 0).all(), "its trees are not a forest's")
        history = cls(
            n_rows=array(state, "n_rows", np.int32, trees.feature.shape),
            impurity=array(state, "impurity", np.float64, trees.feature.shape),
            impurity_unit=float(state["impurity_unit"]),
            alpha=float(state["alpha"]),
            bags=bags,
            bags_of_tree=array(state, "bags_of_tree", np.int32, (len(trees),)),
            columns=array(state, "columns", np.bool_, (len(trees), model.schema.n_columns)) != 0,
            checksum=int(state["checksum"]),
        )
        require((history.n_rows >= 0).all(), "a leaf has a negative number of rows")
        if model.target.classifies:
            totals = [part.sum(axis=1) for part in model.target.split_columns(trees.value)]
            require(
                np.allclose(totals, trees.feature < 0), "a leaf's probabilities do not sum to 1"
            )
        has_bag = np.isin(history.bags_of_tree, range(len(bags)) or [NO_BAG])
        require(has_bag.all(), "a tree has no bag")
        splits, tree = trees.feature >= 0, np.arange(len(trees)).repeat(trees.tree_size)
        features = np.append(trees.feature[splits], trees.term_feature)
        users = np.append(tree[splits], tree[trees.node_of_term])
        allowed = history.columns[users, model.feature_map.column_of_feature[features]]
        require(
            allowed.all() and history.columns.any(axis=1).all(),
            "a tree uses a column that it lacks",
        )
        if state["out_of_bag"] is None or not bags:
            return history
        shape, score = (len(bags[-1].counted), len(trees.baseline)), state["out_of_bag_score"]
        predictions = array(state, "out_of_bag", np.float64, shape)
        return replace(history, out_of_bag=predictions, out_of_bag_score=float(score))
