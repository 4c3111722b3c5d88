"""Exports a PyTorch module, with its parameters and buffers as arguments."""

import re
import traceback
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import ml_dtypes
import numpy as np
import torch
from numpy.typing import NDArray
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode
from torch_mlir import fx, ir
from torch_mlir.compiler_utils import TorchMlirCompilerError
from torch_mlir.dialects import torch as torch_dialect
from torch_mlir.extras.fx_decomp_util import get_decomposition_table
from torch_mlir.extras.fx_importer import FxImporter

from ._errors import CompileError, Frame
from ._torch_complex import OnPairs, find_unsupported, has_complex
from ._torch_rewrites import widen_bytes

# PyTorch and NumPy share none of these, so they cross as integers.
_AS_BITS = {torch.bfloat16: "int16", torch.float8_e4m3fn: "int8", torch.float8_e5m2: "int8"}
_NUMPY_TYPES: dict[Any, np.dtype[Any]] = {
    getattr(torch, name): np.dtype(name)
    for name in "bool uint8 int8 int16 int32 int64 float16 float32 float64".split()
} | {kind: np.dtype(getattr(ml_dtypes, str(kind).removeprefix("torch."))) for kind in _AS_BITS}
_TORCH_TYPES = {value: key for key, value in _NUMPY_TYPES.items()}


def to_numpy_type(dtype: Any, name: str) -> np.dtype[Any]:
    found = _NUMPY_TYPES.get(dtype) if isinstance(dtype, torch.dtype) else dtype
    if found is None or found not in _TORCH_TYPES:
        raise TypeError(f"{name} is {dtype}; expected one of {', '.join(map(str, _TORCH_TYPES))}")
    return found


def to_numpy(tensor: Any) -> NDArray[Any]:
    """Shares the tensor's memory where it can."""
    if tensor.is_meta:
        raise TypeError("a call needs values; only report and partition_specs take meta tensors")
    if tensor.is_complex():
        tensor = torch.view_as_real(tensor.resolve_conj())
    kind = _AS_BITS.get(tensor.dtype)
    bits = (tensor.detach().view(getattr(torch, kind)) if kind else tensor).numpy(force=True)
    return np.asarray(bits).view(_NUMPY_TYPES[tensor.dtype])


def to_torch(value: NDArray[Any]) -> Any:
    dtype = _TORCH_TYPES[value.dtype]
    return torch.from_numpy(value.view(_AS_BITS.get(dtype, value.dtype))).view(dtype)


class _TracingData(TorchFunctionMode):
    """Export loses sight of `x.data`, and then crashes. It is `x.detach()`."""

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: Any,
        args: tuple[Any, ...] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        if getattr(function, "__self__", None) is not torch.Tensor.data:
            return function(*args, **kwargs or {})
        return args[0].detach() if len(args) == 1 else args[0].copy_(args[1])


class _Flat(torch.nn.Module):
    """A function of tensors. It owns no parameters, which export would make constants."""

    def __init__(self, function: Callable[..., Sequence[Any]]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *tensors: Any) -> tuple[Any, ...]:
        with _TracingData():
            return tuple(self.function(*tensors))


def export(
    function: Callable[..., Sequence[Any]],
    types: Sequence[tuple[tuple[int, ...], np.dtype[Any]]],
    names: Sequence[str],
) -> Any:
    """The linalg module of `function`, which takes and gives tensors."""
    with FakeTensorMode(allow_non_fake_inputs=True):
        fakes = tuple(torch.empty(shape, dtype=_TORCH_TYPES[dtype]) for shape, dtype in types)
    program = _trace(function, fakes)
    _check(program, names)
    if has_complex(program):
        if node := find_unsupported(program):
            raise CompileError(
                f"{node.target} is not supported on complex numbers; compute the real and "
                "imaginary parts as two tensors",
                _locate(node),
            )
        with torch.fx.traceback.preserve_node_meta():
            program = _trace(OnPairs(program).run, fakes)
    widen_bytes(program)
    module = _lower(program)

    # torch-mlir keeps a generator's state in a global, and does not follow PyTorch's.
    if "global_seed" in ir.SymbolTable(module.operation):
        seeded = torch.Tag.nondeterministic_seeded
        drawing = (one for one in program.graph.nodes if seeded in getattr(one.target, "tags", ()))
        raise CompileError(
            "the module draws random numbers; call eval() on it, or pass them as an argument",
            _locate(next(drawing, None)),
        )
    return module


def _trace(function: Callable[..., Sequence[Any]], fakes: tuple[Any, ...]) -> Any:
    # A fused attention has other strides than its decomposition, on which later views fail.
    with warnings.catch_warnings(), torch.no_grad(), sdpa_kernel(SDPBackend.MATH):
        # PyTorch warns of its own use of what it has deprecated.
        warnings.simplefilter("ignore", FutureWarning)
        program = torch.export.export(_Flat(function), fakes, strict=False)
        if any(isinstance(constant, FakeTensor) for constant in program.constants.values()):
            raise CompileError("the module uses a tensor that torch.export could not follow")
        return program.run_decompositions(get_decomposition_table())


def _check(program: Any, names: Sequence[str]) -> None:
    signature = program.graph_signature
    if changed := next(iter(signature.user_inputs_to_mutate.values()), None):
        name = names[signature.user_inputs.index(changed)]
        raise CompileError(
            f"the module changes {name} in place, which would be lost; call eval() on it, or "
            "return the new value"
        )
    for node in program.graph.nodes:
        # torch-mlir may never return from such a program.
        if any(
            isinstance(size, torch.SymInt) for size in getattr(node.meta.get("val"), "shape", ())
        ):
            raise CompileError(
                f"the shape of the result of {node.target} depends on the data; use a mask, as "
                "with torch.where",
                _locate(node),
            )


def _lower(program: Any) -> Any:
    errors: list[tuple[str, str]] = []

    def note(diagnostic: Any) -> bool:
        if diagnostic.severity == ir.DiagnosticSeverity.ERROR:
            errors.append((str(diagnostic.message), str(diagnostic.location)))
        return True

    context = ir.Context()
    torch_dialect.register_dialect(context)
    # Another thread could not call the handler while this one holds the interpreter.
    context.enable_multithreading(False)
    try:
        with context.attach_diagnostic_handler(note):
            return fx.export_and_import(
                program,
                output_type="linalg-on-tensors",
                fx_importer=FxImporter(context=context),
                decomposition_table={},
            )
    except TorchMlirCompilerError as error:
        cause, location = errors[0] if errors else (str(error), "")
        frames = [Frame(name, int(line)) for name, line in re.findall(r'"([^"]+)":(\d+)', location)]
        raise CompileError(
            f"torch-mlir cannot lower the module: {cause}", frames, str(error)
        ) from None
    except NotImplementedError as error:
        # Only the importer's own frames know which node it was at.
        nodes = [frame.f_locals.get("node") for frame, _ in traceback.walk_tb(error.__traceback__)]
        node = next((one for one in reversed(nodes) if isinstance(one, torch.fx.Node)), None)
        raise CompileError(f"torch-mlir cannot import the module: {error}", _locate(node)) from None


def _locate(node: Any) -> list[Frame]:
    lines = re.findall(r'File "([^"]+)", line (\d+)', getattr(node, "stack_trace", None) or "")
    return [Frame(name, int(number)) for name, number in reversed(lines)]
