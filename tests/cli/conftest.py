import io
import os
import sys
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pytest

from weald.cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def table(self):
        """Standard output as CSV, with every cell as it was written."""
        assert self.status == 0, self.err
        return pd.read_csv(io.StringIO(self.out), dtype=str, keep_default_na=False)

    @property
    def mistake(self):
        """The one line that a mistake gets."""
        *notes, line = self.err.splitlines()
        assert self.status == 2
        assert line.startswith("weald: error: ")
        assert all(note.startswith("weald: ") and "error:" not in note for note in notes)
        return line


@pytest.fixture
def penguins_csv():
    return Path(__file__).parents[2] / "examples" / "penguins.csv"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run the command in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        return Outcome(main(list(map(str, arguments))), *capsys.readouterr())

    return run


@pytest.fixture
def fit(run):
    """Fit a few rounds to a file, or to text, and save them as model.weald."""

    def fit(table, target, *arguments):
        if isinstance(table, str):
            Path("train.csv").write_text(table, encoding="utf-8")
            table = "train.csv"
        quick = ["--model", "boosting", "--set", "n_estimators=20", "-o", "model.weald"]
        return run("fit", table, "--target", target, *quick, *arguments)

    return fit


@pytest.fixture
def close_pipe(monkeypatch):
    """Make standard output a pipe whose reader has left."""
    read_end, write_end = os.pipe()
    os.close(read_end)
    with os.fdopen(write_end, "w") as pipe, monkeypatch.context() as patch:
        yield lambda: patch.setattr(sys, "stdout", pipe)
