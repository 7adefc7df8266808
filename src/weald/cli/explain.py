"""`weald explain`: add each prediction's SHAP values, or its counterfactuals, to a table."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np

import weald
from weald import files
from weald.cli import arguments as args
from weald.cli.counterfactuals import counterfactual_columns
from weald.cli.inputs import load_any, load_model, read_inputs, wants_json, write_output
from weald.cli.messages import tell
from weald.explain.outputs import choose_output, explained_model
from weald.runtime.arrays import F64x2
from weald.runtime.state import require
from weald.tables.bad_rows import numbering_rows
from weald.tables.frames import add_columns
from weald.tables.names import quote_list
from weald.tables.targets.target import Target


@args.reads_tables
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
        args.option("--permutations", "N", "For Auto or a soft model: fewer is fast but noisy."),
    ] = None,
    to: Annotated[
        list[str] | None,
        args.repeated("--to", "GOAL", "Instead, find changes that give a class, '>=50' or '40:50'"),
    ] = None,
    probability: args.Probability = None,
    fix: Annotated[
        list[str] | None,
        args.repeated("--fix", "COLUMN", "With --to, a column that may not change"),
    ] = None,
    output: args.TableOutput = None,
    *,
    options: files.ReadOptions,
) -> None:
    """These are SHAP values: with the base, they sum to the row's prediction. Of two classes, the
    second is explained. Of more, each row's likeliest class is.
    """
    args.check_output(output, table, model, *[background] if background else [])
    if to:
        is_alone = background is None and label is None and permutations is None
        require(is_alone, "--to takes no --background, --class or --permutations")
        args.check_level(probability, "--probability")
        estimator = load_model(model)
        file, X = read_inputs(estimator.model_.schema, table, options)
        rows = file.copy_for(
            typed_format=files.stores_types(output), as_json=wants_json(table, output)
        )
        add_columns(rows, counterfactual_columns(estimator, X, to, probability, fix or []))
        write_output(rows, output, as_json=wants_json(table, output))
        return
    require(probability is None and not fix, "--probability and --fix need --to")
    labeller = load_any(model)
    estimator = labeller.estimator_ if hasattr(labeller, "threshold") else labeller
    fitted = explained_model(estimator)
    code = None if label is None else _find_class(fitted.target, label)
    if permutations is not None and permutations < 1:
        raise ValueError(f"--permutations takes a number of at least 1, not {permutations}")
    if permutations is not None and fitted.has_exact_shap:
        tell("--permutations has no effect: a model of hard trees is explained exactly")
        permutations = None
    file, X = read_inputs(fitted.schema, table, options)
    with numbering_rows(file.lines):
        predictions = fitted.predict(fitted.schema.read(X), estimator.n_jobs)
    others = None if background is None else read_inputs(fitted.schema, background, options)[1]
    values = weald.shap_values(
        estimator,
        X,
        others,
        n_permutations=permutations,
        random_state=0,
        verbose=sys.stderr.isatty(),
    )
    rows = file.copy_for(typed_format=files.stores_types(output), as_json=wants_json(table, output))
    columns = list(_contributions(fitted.target, values, predictions, code))
    if labeller is not estimator:
        columns[0] = columns[0][0], labeller.predict(X)
    add_columns(rows, columns)
    write_output(rows, output, as_json=wants_json(table, output))
    how = "exact" if values.exact else "sampled"
    tell(f"the contributions are {how}, and in units of {values.quantity(code)}")


def _find_class(target: Target, label: str) -> int:
    if target.classes is None:
        raise ValueError("--class is for a model that predicts one column of classes")
    if (code := target.code_of(label)) < 0:
        names = list(map(str, target.classes))
        raise ValueError(
            f"--class: there is no class {label!r}; the classes are {quote_list(names)}"
        )
    return code


def _contributions(
    target: Target, values: weald.ShapValues, predictions: F64x2, code: int | None
) -> Iterator[tuple[str, Any]]:
    """Yield the name and values of each column to add, suffixed by target if there are several."""
    (every, bases), rows = values.by_answer(), np.arange(len(values))
    for k, label in enumerate(target.labels):
        name = (target.names or target.labels)[k] if target.n_outputs > 1 else None
        among = np.array(choose_output(target, name)[1] if code is None else [code])
        chosen = among[predictions[:, among].argmax(axis=1)]
        if target.classifies:
            output, before = target.outputs[k], sum(len(x.codes) for x in target.subtargets[:k])
            yield f"predicted_{label}", output.decode(target.split_columns(predictions)[k])
            yield f"explained_{label}", np.asarray(output.classes)[chosen - before]
        else:
            yield f"predicted_{label}", predictions[:, k]
        suffix = f"_to_{label}" * (target.n_outputs > 1)
        yield f"base{suffix}", bases[rows, chosen]
        for j, column in enumerate(values.feature_names):
            yield f"contribution_{column}{suffix}", every[rows, j, chosen]
    yield "units", values.units
