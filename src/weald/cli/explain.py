"""`weald explain`."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np

import weald
from weald.cli import arguments as args
from weald.cli import files
from weald.cli.inputs import read_inputs
from weald.cli.messages import printable, tell
from weald.explain.outputs import explained_model
from weald.explain.wording import count
from weald.models.model import Model
from weald.runtime.arrays import Array, F64x2
from weald.tables.frames import add_columns
from weald.tables.names import listed
from weald.tables.targets import Target


def explain(
    model: args.ModelPath,
    table: args.TablePath,
    background: Annotated[
        Path | None,
        args.option("--background", "TABLE", "Rows to compare with, in place of training's."),
    ] = None,
    label: Annotated[
        str | None, args.option("--class", "CLASS", "The class to explain, in every row.")
    ] = None,
    permutations: Annotated[
        int | None,
        args.option(
            "--permutations", "N", "For Auto or a soft model: fewer is faster, and rougher."
        ),
    ] = None,
    output: args.TableOutput = None,
    encoding: args.Encoding = None,
    separator: args.Separator = None,
    header_row: args.HeaderRow = None,
    decimal: args.Decimal = None,
    thousands: args.Thousands = None,
    missing: args.Missing = None,
    date_format: args.DateFormat = None,
    sheet: args.Sheet = None,
) -> None:
    """Add each column's part in each prediction.

    These are SHAP values: with the base, they sum to the row's answer. Of two classes the second is
    explained, and of more each row's likeliest.
    """
    files.check_writable(output)
    args.protect_inputs(output, table, model, *[background] if background else [])
    options = files.ReadOptions(
        encoding, separator, header_row, decimal, thousands, missing or (), (), date_format, sheet
    )
    estimator = weald.load(model)
    fitted = explained_model(estimator)
    code = None if label is None else _find_class(fitted.target, label)
    if permutations is not None and permutations < 1:
        raise ValueError(f"--permutations takes a number of at least 1, not {permutations}")
    file, X = read_inputs(fitted.schema, table, options)
    others = None if background is None else read_inputs(fitted.schema, background, options)[1]
    values = weald.shap_values(
        estimator,
        X,
        others,
        n_permutations=permutations,
        random_state=0,
        verbose=sys.stderr.isatty(),
    )
    rows = file.copy_for(typed_format=files.stores_types(output))
    answers = fitted.answer(fitted.schema.read(X), estimator.n_jobs)
    add_columns(rows, _contributions(fitted, values, answers, code))
    files.write_table(rows, output)
    how = "exact" if values.exact else "sampled"
    tell(f"the contributions are {how}, and in units of {values.quantity()}")
    if output is not None:
        tell(f"wrote {count(len(rows), 'row')} to {printable(output)}")


def _find_class(target: Target, label: str) -> int:
    if target.classes is None:
        raise ValueError("--class is for a model that predicts one column of classes")
    names = list(map(str, target.classes))
    if label not in names:
        raise ValueError(f"--class: there is no class {label!r}; the classes are {listed(names)}")
    return names.index(label)


def _contributions(
    model: Model, values: weald.ShapValues, answers: F64x2, code: int | None
) -> Iterator[tuple[str, Any]]:
    """With several targets, each name ends in its target's."""
    target, n_rows = model.target, len(values)
    every = values.values.reshape(n_rows, model.schema.n_columns, len(values.output_names))
    every = np.concatenate([values.base_values.reshape(n_rows, 1, every.shape[2]), every], axis=1)
    names = ["base", *(f"contribution_{name}" for name in values.feature_names)]
    for k, label in enumerate(target.labels):
        suffix = f"_to_{label}" * (target.n_outputs > 1)
        if target.classifies:
            head, shares = target.outputs[k], target.split_columns(answers)[k]
            codes, parts = _of_class(target, k, every, shares, code, values.units)
            yield f"predicted_{label}", head.label(shares)
            yield f"explained_{label}", np.asarray(head.classes)[codes]
        else:
            parts = every[:, :, k]
            yield f"predicted_{label}", answers[:, k]
        yield from ((name + suffix, part) for name, part in zip(names, parts.T, strict=True))
    yield "units", values.units


def _of_class(
    target: Target, k: int, every: Array, shares: F64x2, code: int | None, units: str
) -> tuple[Array, F64x2]:
    """Return the class to explain in each row, and its base and values."""
    n_rows, n_classes = shares.shape
    if n_classes == 2 and not target.heads:  # The first class is the second's opposite.
        first = -every
        first[:, 0] += "probability" in units
        every = np.concatenate([first, every], axis=2)
    if code is None and n_classes > 2:
        codes = shares.argmax(axis=1)
    else:
        codes = np.full(n_rows, n_classes - 1 if code is None else code)
    return codes, target.split_columns(every)[k][np.arange(n_rows), :, codes]
