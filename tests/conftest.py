"""`make test` needs only Python, pip and make. A test whose oracle is missing is skipped."""

import os

import pytest

ORACLES = {"ar", "gcc", "nm"}


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    error = call.excinfo and call.excinfo.value
    if isinstance(error, FileNotFoundError) and error.filename in ORACLES and not os.getenv("CI"):
        report.outcome = "skipped"
        report.longrepr = (str(item.path), item.location[1], f"{error.filename} is not installed")
    return report
