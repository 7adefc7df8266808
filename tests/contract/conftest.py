import pytest

from weald.reporting import pictures


@pytest.fixture
def in_a_folder_without_pictures(tmp_path, monkeypatch):
    """Files go to a temporary folder. For speed, reports draw nothing: plots have their cases."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(pictures, "_draw", lambda _, __, caption: pictures.Picture("", caption))
