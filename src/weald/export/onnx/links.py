"""The ONNX graph of an `Output`: offsets, trends, the inverse link, clipping and tempering."""

from typing import Any

import numpy as np

from weald.export.onnx.graph import Tensor, concatenate
from weald.export.onnx.tracing import trace
from weald.models.horizon import FARTHEST, Horizon
from weald.models.output import Link, Output
from weald.tables.targets.target import Target


def offsets(output: Output, table: Tensor) -> Any:
    """Like `Output.offsets`, traced. A graph cannot refuse a value, so that becomes NaN."""
    if output.offset is None:
        return None
    values, most = table.columns([output.offset.column]), np.finfo(float).max
    is_valid = values.op("GreaterOrEqual", 0.0 if output.offset.is_exposure else -most)
    return trace(is_valid.op("And", values.op("LessOrEqual", most)).where(values, np.nan), 1)


def trend(horizon: Horizon, sums: slice, table: Tensor) -> Tensor:
    """Like `Horizon.trend`, for some of the sums."""
    times, lines = table.columns([horizon.column]), horizon.lines[:, :, sums]
    steps, slopes = lines
    if horizon.series is not None:
        codes = table.columns(horizon.series)
        slots = codes.op("IsNaN").where(len(steps) - 1.0, codes).cast(np.int64)
        steps, slopes = map(slots.look_up, lines)
    ahead = ((times - horizon.end) / (horizon.end - horizon.start)).clip(0.0, FARTHEST)
    return times.op("Greater", horizon.end).where((ahead * slopes).shifted(steps), 0.0)


def invert(link: Link, raw: Tensor) -> Tensor:
    """Apply the inverse link as a node, since ONNX Runtime ignores a logistic `post_transform`."""
    match link:
        case Link.IDENTITY | Link.PROBABILITY:
            return raw
        case Link.LOG:
            return raw.op("Exp")
        case Link.LOGISTIC:
            return (raw * [-1.0, 1.0]).sigmoid()
        case Link.SOFTMAX:
            return raw.op("Softmax")


def clip(output: Output, predictions: Tensor) -> Tensor:
    support = output.target.real_support
    if not output.clips or support.is_real:
        return predictions
    return predictions.op("IsNaN").where(predictions, predictions.clip(support.low, support.high))


def temper(output: Output, probabilities: Tensor) -> Tensor:
    if output.tempering is None:
        return probabilities
    raised = (probabilities + output.tempering.floor).op("Pow", output.tempering.power)
    return concatenate([part.normalised() for part in by_output(output.target, raised)], 1)


def by_output(target: Target, by_class: Tensor) -> list[Tensor]:
    """Cut a matrix with every class of every output into one for each output."""
    if not target.subtargets:
        return [by_class]
    return [by_class.columns(x) for x in target.split_columns(np.arange(target.n_columns))]
