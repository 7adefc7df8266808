"""What a model of one member answers: what `Model.sum` and `Model.finish` do."""

import numpy as np

from weald.export.onnx.graph import Tensor, concatenate
from weald.export.onnx.hard import tree_sums
from weald.export.onnx.soft import Routes
from weald.models.links import Link
from weald.models.model import Model
from weald.tables.targets import Target


def untempered(model: Model, features: Tensor) -> Tensor:
    """Return means or medians, or a probability for each class of each output."""
    if model.is_hard:
        outputs = np.arange(len(model.trees.baseline))
        if model.levels is not None:
            outputs = outputs.reshape(len(model.levels), -1)[model.levels.searchsorted(0.5)]
        sums = tree_sums(model.trees, features, outputs)
    else:
        sums = Routes(model.soft, features).answer()
    return invert(model.link, sums if model.weights == (1.0,) else sums * model.weights[0])


def invert(link: Link, raw: Tensor) -> Tensor:
    """The link is a node of its own: ONNX Runtime ignores a logistic `post_transform`."""
    match link:
        case Link.IDENTITY | Link.SHARES:
            return raw
        case Link.LOG:
            return raw.op("Exp")
        case Link.LOGISTIC:
            return (raw * [-1.0, 1.0]).sigmoid()
        case Link.SOFTMAX:
            return raw.op("Softmax")


def temper(model: Model, answers: Tensor) -> Tensor:
    if model.tempering is None:
        return answers
    raised = (answers + model.tempering.floor).op("Pow", model.tempering.power)
    return concatenate([part.shares() for part in by_output(model.target, raised)], 1)


def by_output(target: Target, by_class: Tensor) -> list[Tensor]:
    """Cut a matrix with every class of every output into one for each output."""
    if not target.subtargets:
        return [by_class]
    return [by_class.columns(x) for x in target.split_columns(np.arange(target.n_columns))]
