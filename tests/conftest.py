import gc
import os

import pytest

ORACLES = {"ar", "gcc", "nm"}
USUAL_THRESHOLDS = gc.get_threshold()


@pytest.fixture(autouse=True)
def usual_collection():
    """A command run in this process raises the thresholds, which would look like a leak."""
    gc.set_threshold(*USUAL_THRESHOLDS)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """`make test` needs only Python, pip and make, so a test without its oracle is skipped."""
    report = yield
    error = call.excinfo and call.excinfo.value
    if isinstance(error, FileNotFoundError) and error.filename in ORACLES and not os.getenv("CI"):
        report.outcome = "skipped"
        report.longrepr = (str(item.path), item.location[1], f"{error.filename} is not installed")
    return report
