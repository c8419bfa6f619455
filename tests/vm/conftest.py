from pathlib import Path

import pytest

import ferrule


@pytest.fixture(scope="session")
def compiled():
    return ferrule.load_c(Path(__file__).with_name("sample.c"), flags=["-w"])


@pytest.fixture
def lib(compiled):
    return compiled.instance()
