"""Element types, as PyTorch, NumPy and MLIR spell them."""

from typing import Any

import ml_dtypes
import numpy as np
import torch
from numpy.typing import NDArray

MLIR_TYPES = {
    torch.bool: "i1",
    torch.uint8: "ui8",
    torch.uint16: "ui16",
    torch.uint32: "ui32",
    torch.uint64: "ui64",
    torch.int8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.float8_e4m3fn: "f8E4M3FN",
    torch.float8_e5m2: "f8E5M2",
    torch.bfloat16: "bf16",
    torch.float16: "f16",
    torch.float32: "f32",
    torch.float64: "f64",
    torch.complex64: "complex<f32>",
    torch.complex128: "complex<f64>",
}
# PyTorch and NumPy share none of these, so they cross as integers.
_AS_BITS = {torch.bfloat16: "int16", torch.float8_e4m3fn: "int8", torch.float8_e5m2: "int8"}
NUMPY_TYPES: dict[torch.dtype, np.dtype[Any]] = {
    kind: np.dtype(getattr(ml_dtypes if kind in _AS_BITS else np, str(kind).removeprefix("torch.")))
    for kind in MLIR_TYPES
}
TORCH_TYPES = {value: key for key, value in NUMPY_TYPES.items()}


def to_numpy_type(dtype: Any, name: str) -> np.dtype[Any]:
    found = NUMPY_TYPES.get(dtype) if isinstance(dtype, torch.dtype) else dtype
    if found is None or found not in TORCH_TYPES:
        raise TypeError(f"{name} is {dtype}; expected one of {', '.join(map(str, TORCH_TYPES))}")
    return found


def to_numpy(tensor: Any) -> NDArray[Any]:
    """Shares the tensor's memory where it can."""
    if tensor.is_meta:
        raise TypeError(
            "a call needs values; only report and partition_specs take meta tensors, and "
            "shardopt.load gives a module its weights"
        )
    kind = _AS_BITS.get(tensor.dtype)
    bits = (tensor.detach().view(getattr(torch, kind)) if kind else tensor).numpy(force=True)
    return np.asarray(bits).view(to_numpy_type(tensor.dtype, "a tensor"))


def to_torch(value: NDArray[Any]) -> Any:
    dtype = TORCH_TYPES[value.dtype]
    return torch.from_numpy(value.view(_AS_BITS.get(dtype, value.dtype))).view(dtype)


def to_arrays(values: dict[str, Any]) -> dict[str, Any]:
    return {
        name: to_numpy(one) if isinstance(one, torch.Tensor) else one
        for name, one in values.items()
    }
