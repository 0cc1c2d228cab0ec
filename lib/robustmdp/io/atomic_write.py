"""Replacing a file only once the new one is complete."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from .._types import FilePath

GZIP_LEVEL = 6


def is_gzip_path(path: FilePath) -> bool:
    """Return whether a file of this name is to be compressed."""
    return os.fspath(path).lower().endswith(".gz")


@contextmanager
def replace_file(path: FilePath) -> Iterator[str]:
    """Yield a temporary path to write to, and move that file to `path` unless the block raises."""
    target = os.path.realpath(os.path.expanduser(path))
    if os.path.exists(target) and not (os.path.isfile(target) and os.access(target, os.W_OK)):
        raise ValueError(f"{path} exists, and is not an ordinary file that may be replaced")
    with tempfile.TemporaryDirectory(dir=os.path.dirname(target)) as directory:
        temporary_path = os.path.join(directory, os.path.basename(target))
        yield temporary_path
        if os.path.exists(target):
            shutil.copymode(target, temporary_path)
        os.replace(temporary_path, target)
