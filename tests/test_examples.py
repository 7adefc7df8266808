import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run(name, n_pictures=1):
        pictures = [tmp_path / f"picture{k}.png" for k in range(n_pictures)]
        monkeypatch.setattr(sys, "argv", [name, *map(str, pictures)])
        names = runpy.run_path(str(EXAMPLES / name))
        assert all(picture.read_bytes().startswith(b"\x89PNG") for picture in pictures)
        return names

    return run


def test_varying_noise(run):
    names = run("varying_noise.py")
    for rows in names["halves"].values():
        np.testing.assert_allclose(names["inside"][rows].mean(axis=0), names["levels"], atol=0.05)


def test_explain_penguins(run):
    sizes = run("explain_penguins.py", 2)["values"].to_frame().abs().mean()
    assert sizes["sex"] > 100 > sizes["island"]


def test_two_output_design(run):
    names = run("two_output_design.py")
    found = names["truth"](names["found"].x).iloc[0]
    np.testing.assert_allclose(found, list(names["WANTED"].values()), atol=0.5)


def test_the_mixes_are_those_of_their_simulation(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["simulate_mixes.py", str(tmp_path / "mixes.csv")])
    runpy.run_path(str(EXAMPLES / "simulate_mixes.py"))
    simulated, kept = (pd.read_csv(folder / "mixes.csv") for folder in (tmp_path, EXAMPLES))
    pd.testing.assert_frame_equal(simulated, kept)
