"""Read the per-row arguments of `fit` besides X and y: sample weights, class weights and groups."""

import math
import numbers
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from weald.runtime.arrays import F64, I64, Array
from weald.runtime.communicator import LOCAL, Communicator
from weald.runtime.state import require
from weald.tables.bad_rows import refuse_rows
from weald.tables.names import quote_list
from weald.tables.reading.columns import error_context, read_labels, read_real_numbers
from weald.tables.reading.levels import caseless, merge_labels
from weald.tables.reading.scalars import to_level
from weald.tables.reading.sources import open_column
from weald.tables.sharding.exact_sum import ALL_DIGITS, ExactSum
from weald.tables.sharding.shard import Shard
from weald.tables.targets.target import GAP, Target

_GROUP_BUCKETS = 2**20


def read_weights(
    sample_weight: Any, n_rows: int, name: str = "sample_weight", comm: Communicator = LOCAL
) -> F64 | None:
    """Return a fresh vector of finite, non-negative weights that are not all zero."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, numbers.Real):
        sample_weight = np.full(n_rows, sample_weight)
    column = open_column(sample_weight, n_rows, name)
    weights = np.array(read_real_numbers(column, name), np.float64)
    remedy = "Weight 0 leaves a row out."
    refuse_rows(~np.isfinite(weights), f"{name} is missing (NaN) or infinite", remedy)
    refuse_rows(weights < 0, f"{name} is negative", remedy)
    has_positive = comm.max(weights.any())
    require(has_positive, f"Every weight in {name} is zero; at least one must be positive.")
    return weights


def weigh_classes(
    class_weight: Any, target: Target, codes: Array, weights: F64 | None, shard: Shard | None = None
) -> F64 | None:
    """Multiply each row's weight by its class's, into a new vector. Code -1 gets weight 0.

    "balanced" gives every class the same total weight. In a dict by label, the default is 1.
    A missing label leaves its row's weight as it is.
    """
    if class_weight is None or not target.classifies:
        return weights
    shard = shard or Shard.whole(len(codes))
    if target.subtargets or isinstance(class_weight, list):
        return _weigh_outputs(class_weight, target, codes, weights, shard)
    n_classes = len(target.codes)
    if isinstance(class_weight, Mapping):
        factors = _read_factors(class_weight, target)
    elif isinstance(class_weight, str) and class_weight == "balanced":
        each = np.ones(len(codes)) if weights is None else weights
        sums = ExactSum(each, shard, ALL_DIGITS)  # However light a class is, it has a total.
        totals = sums.bincount(codes.astype(np.intp) - GAP, n_classes - GAP).sum(axis=0)[-GAP:]
        mean = totals.sum() / max(np.count_nonzero(totals), 1)
        factors = np.divide(mean, totals, out=np.zeros(n_classes), where=totals > 0)
    else:
        raise ValueError(
            f"class_weight must be None, 'balanced' or a dict by label, not {class_weight!r}."
        )
    result: F64 = np.append(factors, [1.0, 0.0])[codes]  # GAP and -1 count from the end.
    if weights is not None:
        result *= weights
    return _require_nonzero(result, shard)


def _weigh_outputs(
    class_weight: Any, target: Target, codes: Array, weights: F64 | None, shard: Shard
) -> F64 | None:
    """Apply each output's `class_weight`. The factors of several outputs multiply."""
    each = [class_weight] * target.n_outputs if isinstance(class_weight, str) else class_weight
    require(
        isinstance(each, list)
        and len(each) == target.n_outputs
        and not any(isinstance(x, list) for x in each),
        f"For {target.n_outputs} output(s), class_weight must be a list of as many dicts.",
    )
    result = base = np.ones(len(codes)) if weights is None else weights
    columns = codes.reshape(len(codes), target.n_outputs).T
    for output_weight, output, column in zip(each, target.outputs, columns, strict=True):
        weighted: Any = weigh_classes(output_weight, output, column, base, shard)
        result = result * np.divide(weighted, base, out=0 * base, where=base > 0)
    return _require_nonzero(result, shard)


def _require_nonzero(weights: F64, shard: Shard) -> F64:
    is_any = shard.comm.max(weights.any())
    require(is_any, "With this class_weight, the weight of every row is zero. Raise a weight.")
    return weights


def read_groups(groups: Any, n_rows: int, comm: Communicator = LOCAL) -> I64 | None:
    """Number the groups 0, 1, ... as they first appear, so that their dtype has no effect."""
    if groups is None:
        return None
    column = open_column(groups, n_rows, "groups")
    with error_context("groups"):
        labels = read_labels(column)
    refuse_rows(labels.codes < 0, "groups is missing", "Give each such row a group of its own.")
    if comm is not LOCAL:
        hashes = [zlib.crc32(repr(caseless(to_level(x))).encode()) for x in labels.distinct]
        return labels.to_rows(number_hashes(np.array(hashes, np.int64), comm), -1, np.int64)
    labels = merge_labels(labels)
    first_row = np.full(len(labels.distinct), n_rows)
    np.minimum.at(first_row, labels.codes, np.arange(n_rows))
    return labels.to_rows(first_row.argsort().argsort(), -1, np.int64)


def number_hashes(hashes: Array, comm: Communicator) -> I64:
    """Number groups by their hashes, identically on all workers. Collective.

    A few groups may merge, which is safe: they are then held out together.
    """
    used = np.zeros(_GROUP_BUCKETS, bool)
    used[hashes % _GROUP_BUCKETS] = True
    return np.asarray(comm.max(used).cumsum()[hashes % _GROUP_BUCKETS] - 1)


def _read_factors(by_label: Mapping[Any, Any], target: Target) -> F64:
    """Return each class's factor from a `class_weight` dict. The default is 1."""
    factors, unknown = np.full(len(target.codes), np.nan), []
    for label, factor in by_label.items():
        require(
            isinstance(factor, numbers.Real) and 0 <= float(factor) < math.inf,
            f"class_weight[{label!r}] must be a finite number of at least 0, not {factor!r}.",
        )
        if (code := target.code_of(label)) < 0:
            unknown.append(label)
        else:
            factors[code] = factor
    # A fold may lack a class, so an unknown label counts as a mistake only if a class has no entry.
    if unknown and np.isnan(factors).any():
        named, classes = quote_list(unknown), quote_list(list(target.codes))
        raise ValueError(f"class_weight names {named}, but the classes are {classes}.")
    return np.where(np.isnan(factors), 1.0, factors)
