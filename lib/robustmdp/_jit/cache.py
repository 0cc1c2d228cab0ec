"""The disk cache of compiled kernels, keyed on all the library's sources.

numba keys a kernel on its own file alone, so it would keep machine code that was inlined from an older version of
another file.
"""

import contextlib
import hashlib
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile, NullCache

PACKAGE_DIRECTORY = Path(__file__).parents[1]
HASH_LENGTH = 16


def _compute_hash(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:HASH_LENGTH]


def _compute_source_hash() -> str:
    paths = sorted(PACKAGE_DIRECTORY.rglob("*.py"))
    file_hashes = [hashlib.sha256(path.read_bytes()).digest() for path in paths]
    return _compute_hash([numba.__version__, llvmlite.__version__, file_hashes])


# Computed on import, so that it describes the running code even if the files change later.
SOURCE_HASH = _compute_source_hash()


class _KernelFiles(IndexDataCacheFile):  # type: ignore[misc]
    """One file for each version and signature of a kernel.

    With no shared index, processes that compile at once cannot overwrite each other's entries, and nothing that
    another version wrote is ever unpickled.
    """

    def __init__(self, directory: str, kernel_name: str) -> None:
        super().__init__(directory, kernel_name, SOURCE_HASH)
        self.directory = Path(directory)
        self.kernel_name = kernel_name

    def _get_file_name(self, key: object) -> str:
        return f"{self.kernel_name}.{SOURCE_HASH}.{_compute_hash(key)}.nbc"

    def load(self, key: object) -> object:
        try:
            return self._load_data(self._get_file_name(key))
        except OSError, EOFError, pickle.UnpicklingError:
            # The file is missing or truncated, so the kernel is compiled and saved again.
            return None

    def save(self, key: object, data: object) -> None:
        for path in self.directory.glob(f"{self.kernel_name}.*.nbc"):
            if SOURCE_HASH not in path.name:
                path.unlink(missing_ok=True)
        self._save_data(self._get_file_name(key), data)


class _KernelCache(FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        python_tag = self._impl.filename_base.rpartition(".")[2]
        self._cache_file = _KernelFiles(self.cache_path, f"{function.__module__}.{function.__qualname__}.{python_tag}")

    def save_overload(self, signature: object, result: object) -> None:
        # A full disk costs only the next process's start-up time.
        with contextlib.suppress(OSError):
            super().save_overload(signature, result)


def enable_cache(dispatcher: Any) -> None:
    """Cache a kernel in the directory that numba selects. If none is writable, each process compiles it."""
    try:
        dispatcher._cache = _KernelCache(dispatcher.py_func)
    except RuntimeError:
        dispatcher._cache = NullCache()
