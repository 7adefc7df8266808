"""Describe a model's targets in words: supports, censored values, gaps and any offset."""

from collections.abc import Iterator

import numpy as np

from weald.models.model import Model
from weald.tables.examples import Examples
from weald.tables.formatting import count, format_name


def describe_targets(model: Model, rows: Examples, most: int) -> Iterator[str]:
    """Yield a paragraph on each of a regressor's first `most` outputs, and one on any offset."""
    target, support = model.target, model.target.real_support
    for k, label in enumerate([] if target.classifies else target.labels[:most]):
        source = "as declared" if support.is_declared[k] else "as inferred from the training rows"
        text = f"“{format_name(label)}” is {support.in_words(k)}, {source}."
        low, high = (x[:, k] for x in rows.intervals)
        is_gap = np.isinf(low) & np.isinf(high)
        for state, marked in {"censored": (low < high) & ~is_gap, "missing": is_gap}.items():
            if marked.any():
                text += f" Here it is {state} in {count(int(marked.sum()), 'row')}."
        yield text + " Its logarithm is modelled." * target.on_log_scale
    if (offset := model.output.offset) is not None:
        role = "an offset: it is added to each prediction, on the scale of the link"
        if offset.is_exposure:
            role = "the exposure: each prediction is proportional to it"
        yield f"The column “{format_name(offset.name)}” is {role}."
