"""What determines the behaviour of a function that numba compiles, without its addresses and identifiers."""

import numba

NUMBA_VERSION: str = numba.__version__


def is_compiled_function(value: object) -> bool:
    """Return whether `value` comes from a numba decorator, such as `njit`, `vectorize`, `cfunc` or `intrinsic`."""
    return type(value).__module__.startswith("numba.") and hasattr(value, "__wrapped__")


def get_definition(compiled_function: object) -> tuple[object, object]:
    """Return the Python function behind a compiled one, and its compiler options."""
    return compiled_function.__wrapped__, getattr(compiled_function, "targetoptions", None)  # type: ignore[attr-defined]
