import gc
import os
import signal

import pytest

os.environ["MPLBACKEND"] = "agg"  # No test opens a window.


def pytest_collection_finish():
    gc.freeze()  # Else every collection of garbage searches thousands of tests.


@pytest.fixture(autouse=True, scope="session")
def _hearing_ctrl_c():
    """A process started in the background inherits a SIGINT that is ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)
