"""Whatever weald writes, it reads."""

import datetime as dt

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from weald.files import write_table

MOMENTS = st.integers(-(10**9), 4 * 10**9).map(lambda s: pd.Timestamp(s, unit="s"))
VALUES = {
    "whole": st.integers(-(10**14), 10**14),
    "real": st.floats(-1e300, 1e300),
    "boolean": st.booleans(),
    "text": st.sampled_from(["a", "B c", "é,;", 'x"y']),
    "day": MOMENTS.map(pd.Timestamp.normalize),
    "moment": MOMENTS,
    "zoned": MOMENTS.map(
        lambda x: x.tz_localize("UTC").tz_convert(dt.timezone(dt.timedelta(0, 3600)))
    ),
    "days": st.integers(-999, 999).map(lambda n: pd.Timedelta(days=n)),
    "duration": st.integers(-(10**10), 10**10).map(lambda n: pd.Timedelta(milliseconds=n)),
}


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".parquet", ".xlsx"])
@settings(
    max_examples=6,
    deadline=None,
    derandomize=True,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.lists(st.fixed_dictionaries(VALUES), min_size=1, max_size=4), st.booleans())
def test_every_kind_comes_back(read, tmp_path, suffix, rows, has_missing):
    frame = pd.DataFrame(rows + [{"text": "a"}] * has_missing).assign(half=0.5)
    write_table(frame, path := tmp_path / f"written{suffix}")
    back = read(path.read_bytes(), name=f"table{suffix}").frame
    for name, column in frame.items():
        assert back[name].isna().tolist() == column.isna().tolist()
        assert back[name].dropna().tolist() == column.dropna().tolist()
