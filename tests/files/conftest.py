from pathlib import Path

import pytest

from weald.files import ReadOptions, read_file
from weald.tables.reading.parsing.messages import naming_flags


@pytest.fixture
def penguins():
    return (Path(__file__).parents[2] / "examples" / "penguins.csv").read_text(encoding="utf-8")


@pytest.fixture
def read(tmp_path):
    """Read text or bytes as if from a file."""

    def read(content, *, kinds=None, ignore=(), name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        with naming_flags():
            return read_file(path, ReadOptions(**options), kinds=kinds, ignore=ignore)

    return read


@pytest.fixture
def column(read):
    """Read cells as the column x of a semicolon-separated file, with None where missing."""

    def column(*cells, kind=None, **options):
        text = "id;x\n" + "".join(f"r;{cell}\n" for cell in cells)
        x = read(text, kinds=kind and {"x": kind}, **options).frame["x"]
        return x.astype(object).where(x.notna(), None).tolist()

    return column
