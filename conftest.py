"""Settings that the tests and the library's doctests share."""

import pytest


@pytest.fixture(autouse=True)
def isolate_doctest(request):
    """Run each doctest in an empty working directory, since some of them write files."""
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
