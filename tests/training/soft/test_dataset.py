"""The stand-ins and the scale of targets that are intervals or gaps."""

import numpy as np
import pytest

from weald.tables.examples import Examples
from weald.tables.table import Table
from weald.tables.targets.target import Target
from weald.training.soft.dataset import Dataset


def dataset(y, bounds=None):
    rows = Examples(Table(np.arange(len(y))[:, None] * 1.0), np.array(y), bounds=bounds)
    return Dataset(np.zeros(1, np.int64), Target(None, rows.y.shape[1], None), rows, 0)


def test_gaps_do_not_count_in_the_scale():
    data = dataset([[1.0, 2.0], [3.0, np.nan], [np.nan, 8.0], [np.nan, 5.0]])
    assert data.scaler.centre == pytest.approx([2, 5])
    assert data.scaler.deviation == pytest.approx([1, np.sqrt(6)])


def test_a_finite_y_is_the_stand_in_for_its_interval():
    bounds = np.array([[[-np.inf, 0.0]], [[1, 3]], [[5, 5]]])
    assert dataset([[-4.0], [np.nan], [5.0]], bounds).train.y.ravel().tolist() == [-4, 2, 5]
