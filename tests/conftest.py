"""Settings for every test, and the sample of tests that `--quick` runs."""

import gc
import math
import os
import signal
import zlib
from collections import defaultdict

import pytest

os.environ["MPLBACKEND"] = "agg"  # No test opens a window.
QUICK_FRACTION = 0.04


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="Run a fixed sample of the tests.")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--quick"):
        chosen = _quick_sample(items)
        config.hook.pytest_deselected(items=[item for item in items if item not in chosen])
        items[:] = [item for item in items if item in chosen]


def _quick_sample(items):
    """Return a fraction of each file's tests, at least one, and one for each estimator family.

    A hash of a test's name ranks it, so the sample is the same on every run and needs no list.
    """
    by_file, by_family = defaultdict(list), {}
    for item in sorted(items, key=lambda item: zlib.crc32(item.name.encode())):
        if item.get_closest_marker("slow"):
            continue
        by_file[item.path].append(item)
        if hasattr(item, "callspec") and (family := item.callspec.params.get("family")):
            by_family.setdefault(getattr(family, "name", None), item)
    samples = (tests[: math.ceil(QUICK_FRACTION * len(tests))] for tests in by_file.values())
    return set(by_family.values()).union(*samples)


def pytest_collection_finish():
    gc.freeze()  # Else every collection of garbage searches thousands of tests.


@pytest.fixture(autouse=True, scope="session")
def _hearing_ctrl_c():
    """A process started in the background inherits a SIGINT that is ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)
