"""Format 1 opens whole. `explanations.npz` holds what release 0.1.0 `said` of its stored files."""

import lzma
import pickle
import re
from functools import reduce
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from families import inner, mixed, reloaded

import weald
from weald.estimators.wrapping.fitting import FitData
from weald.export.archive import read_archive
from weald.reporting.evaluation import Evaluation
from weald.reporting.training_overlap import are_new

STORED = Path(__file__).with_name("stored") / "1"
ROWS = pd.read_csv(STORED.with_name("rows.csv"))
every_file = pytest.mark.parametrize("path", sorted(STORED.glob("*.weald")), ids=lambda x: x.stem)

pytestmark = pytest.mark.filterwarnings("ignore:.*(never saw|range)")


def said(estimator):
    """Return what a model says beyond its predictions for the stored rows."""
    model, far = inner(estimator), ROWS.assign(size=30.0)
    sampling = {} if model.model_.has_exact_shap else {"n_permutations": 2, "random_state": 0}
    found = {
        "shap": weald.shap_values(model, ROWS[:1], **sampling).values,
        "novelty": weald.novelty(model, pd.concat([ROWS, far])),
        "far": np.array(model.predict(far, return_std=True)) if model.model_.noise else [],
    }
    if hasattr(model, "members_"):
        found["members"] = np.append(model.members_, model.held_out_score_)
        found["held out"] = model.held_out_predictions_
    return found


@every_file
def test_it_says_what_it_did_and_saves_as_the_current_format(path, tmp_path):
    unpickled = pickle.loads(lzma.decompress(path.with_suffix(".pickle.xz").read_bytes()))[0]
    loaded = weald.load(path)
    assert vars(unpickled).keys() == vars(loaded).keys()
    with np.load(STORED / "explanations.npz") as expected:
        for model in unpickled, reloaded(loaded, tmp_path):
            for name, found in said(model).items():
                np.testing.assert_allclose(found, expected[f"{path.stem}/{name}"], 1e-9, 1e-12)
    state = read_archive(tmp_path / "m.weald")
    assert state["format"] == 2
    assert not re.search("'(marks|truth)'", repr(state))


@pytest.mark.parametrize("name", ["RandomForestRegressor", "GradientBoostingRegressor"])
def test_it_still_knows_its_training_table(name):
    model = weald.load(STORED / f"{name}.weald").model_
    assert not are_new(model, *mixed(100))[0]
    assert are_new(model, *mixed(100, seed=1))[0]


@pytest.mark.parametrize("name", ["AutoRegressor", "AutoClassifier"])
def test_auto_is_scored_on_its_folds_as_before(name):
    path, signal = STORED / f"{name}.weald", mixed(100)[1]
    auto, old = weald.load(path), read_archive(path)["history"]
    classify = name == "AutoClassifier"
    rows = FitData.read(
        mixed(100)[0], 1 * (signal > 0) if classify else signal, None, None, classify
    )
    predictions = Evaluation.of_folds(auto, rows).predictions
    np.testing.assert_array_equal(predictions.truth, old["truth"])
    if name == "AutoRegressor":
        inside = np.abs(old["checks"]["ranks"] - 0.5) <= 0.4
        assert predictions.intervals.coverage[7] == inside.mean()


def test_a_parameter_that_a_pickle_lacks_takes_its_default():
    state = weald.RandomForestRegressor(7).__getstate__()
    del state["attributes"]["bootstrap"]
    (model := object.__new__(weald.RandomForestRegressor)).__setstate__(state)
    assert model.get_params() == weald.RandomForestRegressor(7).get_params()


def _places(state, depth):
    for key, value in state.items():
        yield (key,)
        if depth and isinstance(value, dict):
            yield from ((key, *place) for place in _places(value, depth - 1))


@pytest.mark.parametrize("name", ["AutoRegressor", "RandomForestRegressor", "ConformalRegressor"])
@pytest.mark.parametrize("bad", [..., None, "text", np.zeros((1, 1, 2))], ids=repr)
def test_damage_is_harmless_or_a_value_error(name, bad, monkeypatch):
    whole, messages = read_archive(STORED / f"{name}.weald"), []
    for *parents, key in list(_places(whole, 3)):
        if parents[:1] == ["parameters"]:
            continue
        part = reduce(dict.__getitem__, parents, whole)
        kept = part.pop(key)
        part.update({} if bad is ... else {key: bad})
        monkeypatch.setattr("weald.export.saving.read_archive", lambda _: whole)
        try:
            weald.load("m.weald")
        except ValueError as error:
            messages.append(str(error))
        part[key] = kept
    assert len(messages) > 5
    assert all(x.startswith("Cannot read the model file m.weald") for x in messages)
