"""A simulated table of every kind of column, whose names are full of markup."""

import numpy as np
import pandas as pd

SCRIPT = "<script>document.title='run'</script>"
IMAGE = '"><img src=x onerror="document.title=1">'
MONEY = r"_cost $\frac{$ & $x$"
LONG = "the concentration of the second reagent, as measured after a night in the fridge (mmol/l)"
CHINESE = "温度 °C"
CLASSES = np.array(["<b>low</b>", "_mid $a^$", "high & dry"])


def awkward(n_rows=200, seed=0):
    """Return the table, a number that depends on each column, and that as three classes."""
    rng = np.random.default_rng(seed)
    a, b, days, level = *rng.normal(size=(2, n_rows)), *rng.integers(0, [[300], [3]], (2, n_rows))
    hours = rng.integers(0, 50, n_rows)
    table = {
        MONEY: np.where(rng.random(n_rows) < 0.1, np.nan, a),
        SCRIPT: np.array(["</td>", "$5^$", "_x"])[level],
        IMAGE: pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D"),
        LONG: b,
        CHINESE: pd.to_timedelta(hours, "h"),
    }
    signal = 2 * a + b + days / 100 + 3 * (level == 1) + hours / 20 + rng.normal(0, 1, n_rows)
    classes = CLASSES[np.digitize(signal, [2.5, 5])]
    return (
        pd.DataFrame(table),
        pd.Series(signal, name="<u>y</u> $_$"),
        pd.Series(classes, name="</title>"),
    )
