"""The text of a file that is given by its path or as an open file object."""

import gzip
import io
import os
import zlib
from typing import IO

from .._types import FileSource
from .._validation import check_memory

# Reading a table takes about this much memory for each byte of its text.
_MEMORY_PER_BYTE = 8.0
_CHUNK_SIZE = 2**24
_GZIP_SIGNATURE = b"\x1f\x8b"
# The first bytes of the formats that are most often mistaken for CSV, their names, and their readers in pandas.
_BINARY_FORMATS = {
    b"PK\x03\x04": ("a workbook (.xlsx or .ods) or another ZIP archive", "read_excel"),
    b"\xd0\xcf\x11\xe0": ("a workbook (.xls)", "read_excel"),
    b"PAR1\x15": ("a Parquet file", "read_parquet"),
}


def get_source_name(source: FileSource) -> str:
    """Return what a message calls the file."""
    name = source if isinstance(source, str | os.PathLike) else getattr(source, "name", None)
    return os.fspath(name) if isinstance(name, str | os.PathLike) and name else "the file"


def read_text(source: FileSource, encoding: str) -> str:
    """Return the decompressed and decoded text, with "\\n" as its only line ending. A file object is left open."""
    name = get_source_name(source)
    content = _read_content(source, name)
    if isinstance(content, str):
        return io.IncrementalNewlineDecoder(None, translate=True).decode(content, final=True)
    for signature, (format_name, pandas_reader) in _BINARY_FORMATS.items():
        if content.startswith(signature):
            raise ValueError(
                f"{name} is {format_name}, not CSV text. Load it with pandas.{pandas_reader}, and pass the frame to "
                "MDP.from_table or Observations.from_table"
            )
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding=encoding).read()
        if "\0" in text[: text.find("\n")]:
            raise UnicodeError("it holds zero bytes, as UTF-16 text does")
    except UnicodeError as error:
        raise ValueError(
            f"{name} is not {encoding} text ({error}). Save it as 'CSV UTF-8', or name its encoding, as in "
            "encoding='cp1252' or encoding='utf-16'"
        ) from None
    return text


def _read_content(source: FileSource, name: str) -> str | bytes:
    content: str | bytes
    if isinstance(source, str | os.PathLike):
        path = os.path.expanduser(source)
        check_memory(_MEMORY_PER_BYTE * os.path.getsize(path), f"reading {name}")
        with open(path, "rb") as file:
            content = _read_within_limit(file, name)
    elif hasattr(source, "read"):
        content = _read_within_limit(source, name)  # type: ignore[misc]
    else:
        raise ValueError(
            f"path must be a path or an open file, not a {type(source).__name__}. For a data frame or a dict of "
            "columns, use MDP.from_table or Observations.from_table"
        )
    # The name does not tell: a file object has none, and version 0.1 wrote plain text under any name.
    if isinstance(content, str) or not content.startswith(_GZIP_SIGNATURE):
        return content
    try:
        return _read_within_limit(gzip.open(io.BytesIO(content)), name)  # type: ignore[arg-type]
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{name} is an incomplete or corrupt gzip file: {error}") from None


def _read_within_limit[Content: (str, bytes)](file: IO[Content], name: str) -> Content:
    """Read to the end in chunks, so that a stream of unknown size stops at the memory limit."""
    chunks = []
    size = 0
    while chunk := file.read(_CHUNK_SIZE):
        size += len(chunk)
        check_memory(_MEMORY_PER_BYTE * size, f"reading the first {size:,} bytes of {name}")
        chunks.append(chunk)
    return chunk.join(chunks)
