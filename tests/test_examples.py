import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run(name):
        monkeypatch.setenv("MPLBACKEND", "agg")
        monkeypatch.setattr(sys, "argv", [name, str(tmp_path / "picture.png")])
        names = runpy.run_path(str(EXAMPLES / name))
        assert (tmp_path / "picture.png").read_bytes().startswith(b"\x89PNG")
        return names

    return run


def test_varying_noise(run):
    names = run("varying_noise.py")
    for rows in names["halves"].values():
        np.testing.assert_allclose(names["inside"][rows].mean(axis=0), names["levels"], atol=0.05)


def test_two_output_design(run):
    names = run("two_output_design.py")
    found = names["truth"](names["found"].x).iloc[0]
    np.testing.assert_allclose(found, list(names["WANTED"].values()), atol=0.5)
