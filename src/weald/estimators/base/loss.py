"""The base class of the estimators that minimise one of the booster's losses."""

from typing import Any

from weald.estimators.base.estimator import Estimator, H
from weald.estimators.parameters import is_auto
from weald.estimators.parameters.constraints import read_directions
from weald.models.hard.member import HardTrees
from weald.models.offset import Offset
from weald.runtime.state import require
from weald.tables.examples import Examples
from weald.tables.schema import Schema
from weald.tables.targets.target import Target
from weald.training.boosting.losses.base import Loss
from weald.training.boosting.losses.registry import (
    LOSS_PARAMETERS,
    choose_loss,
    loss_class,
    make_loss,
)
from weald.training.boosting.losses.regression import Deviance
from weald.training.calibration.calibrate import calibrate
from weald.training.held_out import HeldOut
from weald.training.offsets import check_offset, learn_offset


class LossEstimator(Estimator[H, HardTrees]):
    """Reads `loss` with its own parameters, `exposure` and `offset`, where a subclass has them."""

    _member_type = HardTrees

    @property
    def _loss_class(self) -> type[Loss]:
        """The class of the loss, whose attributes hold what is known of it before a fit."""
        return loss_class(getattr(self, "loss", None))

    @property
    def _aims_at_mean(self) -> bool:
        return self._make_loss(self._target).aims_at_mean

    def _make_loss(self, target: Target) -> Loss:
        return make_loss(self._chosen_loss(target), target, self._effective_params())

    def _chosen_loss(self, target: Target) -> Any:
        """Return the `loss` parameter, or the name of the loss that "auto" stands for."""
        loss, exposure = getattr(self, "loss", None), getattr(self, "exposure", None)
        return choose_loss(target, exposure is not None) if is_auto(loss) else loss

    def _check_targets(self, target: Target, rows: Examples) -> None:
        self._make_loss(target).check_targets(rows)

    def _read_offset(
        self, schema: Schema, target: Target, train: Examples, is_warm: bool
    ) -> Offset | None:
        """Return the column that `exposure` or `offset` names, if the other settings allow it."""
        exposure, given = getattr(self, "exposure", None), getattr(self, "offset", None)
        offset = learn_offset(exposure, given, schema, target, train)
        if is_warm:
            earlier = self.model_.output.offset
            require(
                (offset and offset._replace(mean=0)) == (earlier and earlier._replace(mean=0)),
                "A warm start cannot change the exposure or the offset; fit a new model.",
            )
        require(
            exposure is None or isinstance(self._make_loss(target), Deviance),
            f"loss={getattr(self, 'loss', None)!r} cannot take an exposure. Use 'auto', "
            "'poisson', 'tweedie' or 'gamma', or pass an offset.",
        )
        read_directions(self._effective_params()["monotonic_cst"], schema, target, offset)
        return offset

    def _calibrate(self, rows: Examples) -> None:
        if (offset := self.model_.output.offset) is not None:
            check_offset(offset, rows)
        history: Any = self._history
        settings = self._calibration_settings(seed=history.seed, aims_at_mean=self._aims_at_mean)
        self.model_ = calibrate(self.model_, [HeldOut.sampled(self.model_, rows)], settings)

    def _warn_of_other_losses(self, target: Target) -> None:
        loss = self._make_loss(target)
        of_other_losses = sorted(LOSS_PARAMETERS.difference(loss.parameters))
        of_other_losses += [] if loss.takes_censored else ["error_distribution"]
        self._warn_if_set(of_other_losses, f"loss={getattr(self, 'loss', None)!r}")
