"""The disk cache of compiled code, in new processes, on a copy of the package with one small kernel added."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import robustmdp as rm

INLINED_SOURCE = """
from ._jit import inline

@inline
def get_offset():
    return {offset}
"""
KERNEL_SOURCE = """
from ._jit import kernel
from .inlined import get_offset

@kernel
def add_offset(x):
    return x + get_offset()
"""
SCRIPT = """
from robustmdp.compiled import add_offset

print(add_offset(10), sum(add_offset.stats.cache_hits.values()))
"""


@pytest.fixture
def package_directory(tmp_path):
    directory = tmp_path / "lib" / "robustmdp"
    shutil.copytree(Path(rm.__file__).parent, directory, ignore=shutil.ignore_patterns("__pycache__"))
    (directory / "inlined.py").write_text(INLINED_SOURCE.format(offset=1))
    (directory / "compiled.py").write_text(KERNEL_SOURCE)
    return directory


def run_kernel(package_directory, cache_directory):
    """Return the kernel's result in a new process, and whether it was loaded from the cache."""
    environment = os.environ | {
        "PYTHONPATH": str(package_directory.parent),
        "NUMBA_CACHE_DIR": str(cache_directory),
        "XDG_CACHE_HOME": str(cache_directory),
        "HOME": str(cache_directory),
    }
    # Without -B, Python's own cache could miss an edit that keeps a file's size and time stamp.
    output = subprocess.check_output([sys.executable, "-B", "-c", SCRIPT], env=environment, text=True)
    result, hit_count = map(int, output.split())
    return result, hit_count > 0


def test_cache_is_reused_until_inlined_function_in_another_file_changes(package_directory, tmp_path):
    cache_directory = tmp_path / "cache"
    assert run_kernel(package_directory, cache_directory) == (11, False)
    assert run_kernel(package_directory, cache_directory) == (11, True)
    (package_directory / "inlined.py").write_text(INLINED_SOURCE.format(offset=2))
    assert run_kernel(package_directory, cache_directory) == (12, False)
    assert len(list(cache_directory.rglob("*add_offset*"))) == 1


def test_truncated_cache_file_is_replaced(package_directory, tmp_path):
    cache_directory = tmp_path / "cache"
    run_kernel(package_directory, cache_directory)
    (path,) = cache_directory.rglob("*add_offset*")
    path.write_bytes(path.read_bytes()[:100])
    assert run_kernel(package_directory, cache_directory) == (11, False)
    assert run_kernel(package_directory, cache_directory) == (11, True)


def test_kernel_runs_without_writable_cache_directory(package_directory, tmp_path):
    # Permissions do not stop root, so a regular file occupies each path that numba could use as a directory.
    cache_path = tmp_path / "cache"
    cache_path.touch()
    for path in package_directory.rglob("__init__.py"):
        path.with_name("__pycache__").touch()
    assert run_kernel(package_directory, cache_path) == (11, False)
    assert list(tmp_path.rglob("*.nbc")) == []
