"""No row can be read or recognised in a file, a pickle, an export or a report."""

import base64
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from families import every_estimator, inner, numbers

import weald
from weald.export.archive import read_archive
from weald.tables.hashing import hash_rows

# The planted rows lie far from all others, and so get leaves and clusters of their own. The rows
# after them hold the ends of the ranges, which must remain.
X, SIGNAL = numbers(160)
PLANTED = np.array([[4.3123, -4.7234, 4.5345, -4.1456], [-4.6567, 4.2678, -4.9789, 4.4891]]) + 1e-5
X[:2], SIGNAL[:4] = PLANTED, [14.567891, -13.456789, 17, -17]
X[np.arange(2, 66), np.arange(64) % 4] = np.repeat([6, -6], 32)


def numbers_in(value):
    """Yield every number of a state, as flat arrays."""
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from numbers_in(item)
    elif np.asarray(value).dtype.kind in "fi":
        yield np.ravel(value)


def holds(state, values):
    """Return, for each value, whether the state has it to the precision of a float32."""
    with np.errstate(all="ignore"):
        found = np.concatenate([x for x in numbers_in(state) if x.dtype.kind == "f"], dtype=float)
        found = found[(np.abs(found) > 1e-4) & (np.abs(found) < 100)]
    return np.array([(np.abs(found - x) < 1e-7 * abs(x)).any() for x in np.ravel(values)])


def numbers_at_every_byte(data):
    types = np.dtype("<f8"), np.dtype(">f8"), np.dtype("<i8"), np.dtype("<f4")
    return [
        np.frombuffer(data, x, (len(data) - i) // x.itemsize, i) for x in types for i in range(8)
    ]


def assert_no_row(model, tmp_path):
    weald.save(model, tmp_path / "m.weald")
    states = [read_archive(tmp_path / "m.weald"), numbers_at_every_byte(pickle.dumps(model))]
    core = inner(model).model_
    if model is inner(model) and not (core.member.kind == "trees" and core.member.trees.is_oblique):
        states.append(numbers_at_every_byte(weald.to_onnx(model).SerializeToString()))
    hashes = hash_rows(X, SIGNAL > 0 if core.target.classifies else SIGNAL)
    for state in states:
        assert not holds(state, PLANTED).any()
        assert not any(np.isin(x, hashes).any() for x in numbers_in(state) if x.dtype == np.int64)
    summary = core.summary
    units = summary.embedding
    centres = (summary.centres * units.scale + units.centre) * units.unit
    for rows in centres, summary.sample.background:
        assert np.abs(rows[:, None] - X).max(axis=2).min(initial=1) > 0.01
        assert np.abs(rows[:, None] - PLANTED).max(axis=2).min(initial=9) > 1


@every_estimator
def test_planted_rows_are_in_no_file_pickle_or_export(family, tmp_path):
    assert_no_row(family.holding_out().fit(X, family.target(SIGNAL)), tmp_path)


@pytest.mark.parametrize(
    "model",
    [
        weald.GradientBoostingRegressor(n_estimators=20, leaf_type="affine", min_samples_leaf=1),
        weald.DecisionTreeRegressor(leaf_type="affine", split_type="oblique", calibration=None),
    ],
    ids=["booster", "tree"],
)
def test_the_terms_of_small_nodes_show_no_row(model, tmp_path):
    trees = model.fit(X, SIGNAL).model_.member.trees
    assert_no_row(model, tmp_path)
    sizes = trees.cover[trees.node_of_term] / trees.cover[0] * len(X)
    assert sizes.min() > 2.5
    ends = (3 * trees.term_low + trees.term_high) / 4, (trees.term_low + 3 * trees.term_high) / 4
    assert holds([trees.term_centre, *ends], X[np.abs(X) < 6]).mean() < 0.01


def test_auto_keeps_its_held_out_predictions_but_no_targets(tmp_path):
    auto = weald.AutoRegressor(effort="fast", cv=2, random_state=0).fit(X, SIGNAL)
    weald.save(auto, tmp_path / "m.weald")
    history = read_archive(tmp_path / "m.weald")["history"]
    assert holds(history, auto.held_out_predictions_).all()
    assert not holds(history, SIGNAL).any()
    assert history["checks"].keys() == {"places", "lower", "upper", "coverage", "log_score"}


def test_the_centres_of_nested_oblique_splits_do_not_give_the_row_between_them():
    model = weald.ExtraTreesRegressor(10, split_type="oblique", random_state=0, calibration=None)
    trees = model.fit(X, SIGNAL).model_.member.trees
    sizes = (trees.cover[trees.node_of_term] / trees.cover[0] * len(X)).round()
    is_pair = (sizes[:, None] == sizes + 1) & (trees.term_feature[:, None] == trees.term_feature)
    sums = sizes * trees.term_centre
    differences = (sums[:, None] - sums)[is_pair]
    assert len(differences) > 100
    assert not np.isin(differences.round(10), X.round(10)).any()


def test_a_report_shows_rows_only_when_asked(tmp_path):
    frame = pd.DataFrame(X, [f"patient {i}" for i in range(len(X))], list("abcd"))
    frame["ward"] = ["Solo", *["north", "south"] * 79, "north"]
    model = weald.RandomForestRegressor(10, random_state=0).fit(frame, SIGNAL)

    def read(**options):
        page = weald.report(model, frame, SIGNAL, tmp_path / "r.html", **options).read_text("utf-8")
        images = [base64.b64decode(x).decode() for x in re.findall('base64,([^"]*)', page)]
        return re.sub('base64,[^"]*', "", page), "".join(images)

    def n_cells(images):
        shown = [float(x) for x in re.findall(r"[abcd] = \D?([\d.]+)<", images)]
        assert len(shown) >= 12
        return sum(np.isclose(x, np.abs(X[np.abs(X) < 6]), rtol=5e-5, atol=0).any() for x in shown)

    text, images = read()
    assert not re.search("patient|Solo|true value", text + images)
    assert not re.search("single rows|<image", images)
    assert n_cells(images) == 0
    text, images = read(show_rows=True)
    assert "Row patient" in text
    assert n_cells(images) >= 10
