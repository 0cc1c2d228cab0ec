"""Calling a kernel through its address, so that the caller is compiled once for all such kernels.

The call uses numba's internal calling convention, which propagates exceptions. That convention is not a public
interface, so each callee's machine signature is checked against the caller's before its address is given out.
"""

from typing import Any

import llvmlite.binding
import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target

from .compiler import intrinsic

# A ball's solver: parameters, p, z, q, metadata, lane count, tolerance.
_SOLVER_ARGUMENTS = (types.float64[::1], *[types.float64[:, ::1]] * 4, types.int64, types.float64)


def _get_caller_type(context: Any) -> Any:
    return context.call_conv.get_function_type(types.none, _SOLVER_ARGUMENTS)


@intrinsic
def call_solver(typing_context: Any, address: Any, arguments: Any) -> Any:
    """Call the solver at `address` with a tuple of arguments."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        function = builder.inttoptr(values[0], _get_caller_type(context).as_pointer())
        unpacked = cgutils.unpack_tuple(builder, values[1])
        status, result = context.call_conv.call_function(builder, function, types.none, _SOLVER_ARGUMENTS, unpacked)
        with builder.if_then(status.is_error, likely=False):
            context.call_conv.return_status_propagate(builder, status)
        return result

    return types.none(types.int64, types.Tuple(_SOLVER_ARGUMENTS)), generate


def compile_solver(dispatcher: Any) -> int:
    """Compile a kernel as a solver, and return the address for `call_solver`."""
    dispatcher.compile(_SOLVER_ARGUMENTS)
    compiled = dispatcher.overloads[_SOLVER_ARGUMENTS]
    if compiled.signature.return_type != types.none:
        raise ValueError(f"the solver {dispatcher.__name__} must return None, not {compiled.signature.return_type}")
    name = compiled.fndesc.llvm_func_name
    actual = str(compiled.library._get_module_for_linking().get_function(name).global_value_type)
    expected = _format_function_type(_get_caller_type(cpu_target.target_context))
    if actual != expected:
        raise RuntimeError(
            f"numba {numba.__version__} compiled {dispatcher.__name__} as `{actual}`, but robustmdp calls it as "
            f"`{expected}`; install a release of numba that this release of robustmdp supports"
        )
    return int(compiled.library.get_pointer_to_function(name))


def _format_function_type(function_type: Any) -> str:
    """The type as LLVM prints it, which differs from llvmlite's own text."""
    module = ir.Module()
    ir.Function(module, function_type, "solver")
    return str(llvmlite.binding.parse_assembly(str(module)).get_function("solver").global_value_type)
