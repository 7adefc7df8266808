"""Score counts, bounded shares, claims and survival times beside a peer for each, at the defaults.

The folder has Parquet tables whose `is_test` column marks the test rows, and an `index.json` that
gives each table's `kind`, `targets` and any `exposure` or `bounds`.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from measuring import LEVELS, THREADS, print_header, print_row, score_quantiles
from scipy import stats
from sklearn.metrics import mean_poisson_deviance
from tables import FieldTable

import weald

FAMILIES = {"Auto": weald.AutoRegressor, "booster": weald.GradientBoostingRegressor}


def fit(family, table, y, **options):
    return family(random_state=0, n_jobs=THREADS, **options).fit(table.X, y)


def quantile_forests(table):
    from quantile_forest import ExtraTreesQuantileRegressor, RandomForestQuantileRegressor

    options = {"min_samples_leaf": 20, "max_samples_leaf": None, "max_features": 0.5}
    forests = RandomForestQuantileRegressor(**options), ExtraTreesQuantileRegressor()
    fitted = (x.set_params(random_state=0).fit(table.dummies, table.y) for x in forests)
    found = (x.predict(table.dummies_test, quantiles=list(LEVELS)) for x in fitted)
    return min(score_quantiles(quantiles, table.y_test)[0] for quantiles in found)


def lightgbm_with_offset(table):
    """Stop early on the last fifth of the rows."""
    import lightgbm

    X, n = table.dummies.copy(), len(table.y) * 4 // 5
    exposure, X_test = X.pop(table.entry["exposure"]).to_numpy(), table.dummies_test.copy()
    rate = table.y.sum() / exposure.sum()
    offsets = np.log(rate * exposure)
    model = lightgbm.LGBMRegressor(
        objective="poisson", n_estimators=2000, learning_rate=0.03, num_leaves=8,
        min_child_samples=200, verbose=-1,
    ).fit(
        X.to_numpy()[:n], table.y[:n], init_score=offsets[:n],
        eval_set=[(X.to_numpy()[n:], table.y[n:])], eval_init_score=[offsets[n:]],
        callbacks=[lightgbm.early_stopping(50, verbose=False)],
    )  # fmt: skip
    expected = rate * X_test.pop(table.entry["exposure"]).to_numpy()
    return mean_poisson_deviance(table.y_test, model.predict(X_test.to_numpy()) * expected)


def cox_models(table):
    import lifelines
    import xgboost

    event = table.train[table.entry["targets"][1]].to_numpy(bool)
    rows = table.dummies.assign(time_=table.y, event_=event)
    cox = lifelines.CoxPHFitter(penalizer=0.01).fit(rows, "time_", "event_")
    boosted = xgboost.XGBRegressor(
        objective="survival:cox", n_estimators=200, learning_rate=0.03, max_depth=3, subsample=0.7
    ).fit(table.dummies.to_numpy(), np.where(event, table.y, -table.y))
    risks = (
        cox.predict_partial_hazard(table.dummies_test),
        boosted.predict(table.dummies_test.to_numpy()),
    )
    return min(discordance(np.asarray(risk), table) for risk in risks)


def discordance(risk, table):
    """Return 1 - Harrell's concordance on the test rows."""
    time, event = table.y_test, table.test[table.entry["targets"][1]].to_numpy(bool)
    is_wrong = (risk[:, None] < risk) + 0.5 * (risk[:, None] == risk)
    return is_wrong[event[:, None] & (time[:, None] < time)].mean()


def counts_and_bounds(table, peer):
    low, high = table.entry.get("bounds", (0, np.inf))
    for name, family in (FAMILIES | {"forest": weald.RandomForestRegressor}).items():
        quantiles = fit(family, table, table.y).predict_dist(table.X_test).quantile(LEVELS)
        crps, coverage = score_quantiles(quantiles, table.y_test)
        is_impossible = (quantiles < low) | (quantiles > high)
        is_impossible |= (table.entry["kind"] == "count") & (quantiles != quantiles.round())
        print_row(table.name, name, f"{crps:.4g}", crps / peer, coverage, int(is_impossible.sum()))


def claims(table, peer):
    for name, family in FAMILIES.items():
        for k, target in enumerate(table.entry["targets"]):
            for exposure in table.entry["exposure"], None:
                model = fit(family, table, table.train[target], exposure=exposure)
                chance, truth = model.predict_dist(table.X_test).sf(0).mean(), table.test[target]
                deviance = mean_poisson_deviance(truth, model.predict(table.X_test).clip(1e-9))
                ratio = f"{deviance / peer:.4f}" if exposure and not k else ""
                print_row(target, name, bool(exposure), chance, (truth > 0).mean(), ratio)


def survival(table, peer):
    """Also give the largest gap between mean `sf` and Kaplan-Meier, over thirds of the risk."""
    event, event_test = (
        x[table.entry["targets"][1]].to_numpy(bool) for x in (table.train, table.test)
    )
    y = weald.censored(table.y, np.where(event, table.y, np.inf))
    for name, family in (FAMILIES | {"soft forest": weald.SoftForestRegressor}).items():
        model = fit(family, table, y)
        times, dist, gaps = model.predict(table.X_test), model.predict_dist(table.X_test), []
        for rows in np.array_split(times.argsort(), 3):
            observed = stats.CensoredData.right_censored(table.y_test[rows], ~event_test[rows])
            curve = stats.ecdf(observed).sf
            for t in np.quantile(table.y_test, [0.25, 0.5, 0.75]):
                gaps.append(abs(dist[rows].sf(t).mean() - curve.evaluate(t)))
        error = discordance(-times, table)
        print_row(table.name, name, f"{error:.4f}", error / peer, np.mean(gaps), max(gaps))


SECTIONS = {
    "table, model, CRPS, ratio, coverage, impossible quantiles": (
        ("count", "bounded"),
        quantile_forests,
        counts_and_bounds,
    ),
    "target, model, exposure, mean sf(0), rows with a claim, Poisson deviance: ratio": (
        ("exposure",),
        lightgbm_with_offset,
        claims,
    ),
    "table, model, 1 - concordance, ratio, mean gap to Kaplan-Meier, largest gap": (
        ("survival",),
        cox_models,
        survival,
    ),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("tables", nargs="*")
    parser.add_argument(
        "--scores", type=Path, help="JSON of {table: {peer: score}}, to run no peer."
    )
    arguments = parser.parse_args()
    index = json.loads((arguments.folder / "index.json").read_text())
    known = arguments.scores and json.loads(arguments.scores.read_text())
    for headings, (kinds, run_peers, measure) in SECTIONS.items():
        print_header(*headings.split(", "))
        for name in arguments.tables or index:
            if index[name]["kind"] in kinds:
                table = FieldTable(arguments.folder, name, index[name])
                measure(table, min(known[name].values()) if known else run_peers(table))


if __name__ == "__main__":
    main()
