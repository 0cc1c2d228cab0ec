"""Calls from compiled code to a Python function, through CPython's C API.

The function is known only by its address, so one compiled solver, cached on disk, serves every function. Arguments and
results are copied, so the function has no access to the caller's memory. An exception that it raises,
KeyboardInterrupt included, unwinds the compiled code and reaches the Python caller unchanged.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numpy.typing import ArrayLike

from .._types import Floats
from .compiler import inline, intrinsic

_OBJECT = types.uintp
_declare: Any = types.ExternalFunction
_PyGILState_Ensure = _declare("PyGILState_Ensure", types.int32())
_PyGILState_Release = _declare("PyGILState_Release", types.void(types.int32))
_PyFloat_FromDouble = _declare("PyFloat_FromDouble", _OBJECT(types.float64))
_PyFloat_AsDouble = _declare("PyFloat_AsDouble", types.float64(_OBJECT))
_PyByteArray_FromStringAndSize = _declare("PyByteArray_FromStringAndSize", _OBJECT(types.uintp, types.intp))
_PyByteArray_AsString = _declare("PyByteArray_AsString", types.CPointer(types.float64)(_OBJECT))
_PyObject_CallOneArg = _declare("PyObject_CallOneArg", _OBJECT(_OBJECT, _OBJECT))
_Py_DecRef = _declare("Py_DecRef", types.void(_OBJECT))
_PyErr_Occurred = _declare("PyErr_Occurred", _OBJECT())

_FLOAT_BYTES = 8


class _CallbackParameters(np.ndarray[Any, np.dtype[np.float64]]):
    """An array whose first entry is a function's address, with a reference that keeps the address valid."""

    function: Callable[..., object] | None

    def __array_finalize__(self, source: object) -> None:
        self.function = getattr(source, "function", None)

    def __reduce__(self) -> tuple[Any, ...]:
        # The address is valid only in this process.
        return pack_callback, (self.function, np.array(self[1:]))


def pack_callback(function: Callable[..., object], parameters: ArrayLike = ()) -> Floats:
    """Return the address of `function` followed by `parameters`. The array keeps `function` alive."""
    packed = np.append(float(id(function)), parameters).view(_CallbackParameters)
    packed.function = function
    return packed


class Callback(NamedTuple):
    """A Python function that can be called, because this thread holds the global interpreter lock."""

    address: int
    gil_state: int


@inline
def acquire_callback(parameters: Floats) -> Callback:
    """Acquire the GIL for a series of calls to the function of `pack_callback`. Once for each call would be slow."""
    return Callback(int(parameters[0]), _PyGILState_Ensure())


@inline
def release_callback(callback: Callback) -> None:
    """Release the GIL. Call this before returning or raising."""
    _PyGILState_Release(callback.gil_state)


@intrinsic
def _propagate_exception_if(typing_context: Any, condition: Any) -> Any:
    """Return from compiled code with the Python exception that is already set, if `condition` is true."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        with builder.if_then(arguments[0], likely=False):
            context.call_conv.return_exc(builder)
        return context.get_dummy_value()

    return types.void(types.boolean), lower


@inline
def call_with_scalar(callback: Callback, x: float) -> float:
    """Return `function(x)` as a float."""
    argument = _PyFloat_FromDouble(x)
    result = _PyObject_CallOneArg(callback.address, argument)
    y: float = _PyFloat_AsDouble(result) if result else -1.0
    _Py_DecRef(argument)
    _Py_DecRef(result)
    has_failed = y == -1 and _PyErr_Occurred() != 0
    if has_failed:
        release_callback(callback)
    _propagate_exception_if(has_failed)
    return y


@inline
def call_with_vectors(callback: Callback, scalar: float, x: Floats, y: Floats, output: Floats) -> None:
    """Call `function(buffer)` on a new bytearray of the float64 values `[scalar, *x, *y, *output]`.

    The function writes its result over the last part, which is then copied to `output`. It must not resize the buffer.
    """
    output_start = 1 + len(x) + len(y)
    buffer = _PyByteArray_FromStringAndSize(0, _FLOAT_BYTES * (output_start + len(output)))
    has_failed = True
    if buffer:
        data = _PyByteArray_AsString(buffer)
        data[0] = scalar
        for i in range(len(x)):
            data[1 + i] = x[i]
        for i in range(len(y)):
            data[1 + len(x) + i] = y[i]
        result = _PyObject_CallOneArg(callback.address, buffer)
        if result:
            has_failed = False
            for i in range(len(output)):
                output[i] = data[output_start + i]
        _Py_DecRef(result)
        _Py_DecRef(buffer)
    if has_failed:
        release_callback(callback)
    _propagate_exception_if(has_failed)
