"""Every family reads the words of free text, and keeps none of them."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from column_cases import titles
from families import (
    FAMILIES,
    assert_same,
    every_estimator,
    every_family,
    inner,
    level,
    over,
    reloaded,
)

import weald
from weald.export.archive import read_archive

(X, Y), (NEW, NEW_Y) = titles(300), titles(200, seed=1)
X.loc[0, "title"] += " zebedee"


@cache
def on_titles(family):
    return family.smooth().fit(X, family.target(Y))


@every_estimator
def test_titles_that_training_never_saw_inform_the_answer(family):
    assert np.corrcoef(level(on_titles(family), NEW), family.target(NEW_Y))[0, 1] > 0.55


@every_estimator
def test_a_misspelt_title_is_understood(family):
    rows = pd.DataFrame({"title": ["Cheif Surgeeon, north", "junoir claener, north"], "hours": 0.0})
    high, low = level(on_titles(family), rows)
    assert high > low + (0.2 if family.classifies else 1)


@every_estimator
def test_the_model_is_saved_whole_and_holds_no_words(family, tmp_path):
    model = on_titles(family)
    assert_same(model, reloaded(model, tmp_path), NEW)
    assert_same(model, pickle.loads(pickled := pickle.dumps(model)), NEW)
    for word in "zebedee", "surgeon":
        assert word.encode() not in pickled
        assert word not in repr(read_archive(tmp_path / "m.weald"))


@every_family
def test_a_word_of_one_row_leaves_no_trace_in_the_answers(family):
    rows = pd.DataFrame({"title": ["zebedee", "quixotry"], "hours": 0.0})
    first, second = level(on_titles(family), rows)
    assert first == pytest.approx(second, abs=1e-6)


@over([family for family in FAMILIES if not family.classifies])
def test_shap_values_credit_the_column_and_add_up(family):
    model = on_titles(family)
    values = weald.shap_values(model, NEW[:20], random_state=0)
    total = values.values.sum(axis=1) + values.base_values
    np.testing.assert_allclose(total, model.predict(NEW[:20]), atol=1e-4)
    assert np.abs(values.values).mean(axis=0).argmax() == model.feature_importances_.argmax() == 0


@every_estimator
def test_without_text_features_the_titles_are_left_out(family):
    with pytest.warns(UserWarning, match="Left out 'title'"):
        model = family(text_features=None).fit(X, family.target(Y))
    assert not inner(model).model_.schema.vocabularies


@every_family
def test_threads_change_no_bit(family):
    one, two = (family(n_jobs=n).fit(X[:150], family.target(Y[:150])) for n in (1, 2))
    assert_same(one, two, NEW)
