import numpy as np
import pytest
from target_cases import COUNTS, GAPS, SURVIVAL, TEST, TRAIN, YEARS, X, booster

import weald
from weald.reporting.evaluation import Evaluation
from weald.reporting.scores import further_scores, main_scores

CASES = {
    "classes": (weald.GradientBoostingClassifier(n_estimators=20), COUNTS > 0),
    "counts": (booster(), COUNTS),
    "quantile": (booster(loss="quantile", alpha=0.7), COUNTS),
    "exposure": (booster(exposure="years"), COUNTS),
    "censored": (booster(), SURVIVAL),
    "gaps": (booster(), GAPS),
}


@pytest.mark.parametrize("case", CASES)
def test_a_weight_counts_as_repeats_of_the_row(case):
    (model, y), table = CASES[case], X.assign(years=YEARS)
    model.fit(table[TRAIN], y[TRAIN])
    table, y = table[TEST], y[TEST]
    weights = np.where(table["dose"] > 0, 4, 1)
    repeats = np.arange(len(y)).repeat(weights)

    def scores(*arguments):
        evaluation = Evaluation.on_new_rows(model, *arguments)
        found = *main_scores(evaluation, model), *further_scores(evaluation)
        return np.array([x[3:] for x in found if "interval" not in x.name])

    expected = scores(table.iloc[repeats], y.iloc[repeats])
    np.testing.assert_allclose(scores(table, y, weights * 1.0), expected, rtol=1e-5, atol=1e-9)
    assert not np.allclose(scores(table, y), expected, rtol=1e-3)
