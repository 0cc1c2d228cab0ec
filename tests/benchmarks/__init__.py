"""Benchmarks: `make bench` prints each table and rewrites its copy in book/benchmarks.

`python -m tests.benchmarks --baseline CHECKOUT` instead times this tree against another checkout, and writes nothing.
The benchmarks therefore use only public names of `robustmdp`, and skip a call that the imported version lacks.

Each table has a function that measures it, as `{record: {column: number}}`, and one that formats those numbers.
"""
