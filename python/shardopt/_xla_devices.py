"""Chooses JAX's devices, and the cluster that stands for them."""

import warnings
from collections.abc import Sequence
from typing import Any

import jax
from jax.sharding import AxisType

from ._options import Keywords, Options
from ._sharding import Mesh

# By a word of the device's kind.
_PRESETS = {
    "cpu": "host",
    "a100": "a100",
    "h100": "h100",
    "h200": "h200",
    "b200": "b200",
    "tpu v5p": "tpu-v5p",
}
_GIB = 2**30


def is_described(device: Any) -> bool:
    """Whether it comes from a topology's description, so that nothing can run on it."""
    return bool(device.client.runtime_type == "compile_only_runtime")


def get_platform(device: Any) -> str:
    """The name under which JAX lowers for it. A device calls both vendors "gpu"."""
    platform: str = device.platform
    if platform != "gpu":
        return platform
    return "rocm" if "rocm" in device.client.platform_version.lower() else "cuda"


def _has_cudnn(device: Any) -> bool:
    # XLA compiles a call of cuDNN only with the GPU at hand.
    if get_platform(device) != "cuda" or is_described(device):
        return False
    return float(device.compute_capability) >= 8


def choose_switches(device: Any) -> dict[str, bool]:
    """The options of `--spmd-to-stablehlo` for it."""
    is_cpu = device.platform == "cpu"
    uses_gloo = is_cpu and jax.distributed.is_initialized()
    return {"cudnn": _has_cudnn(device), "cpu": is_cpu, "gloo": uses_gloo}


def find_memory(device: Any) -> int | None:
    """What XLA may allocate on such a device, rounded so that all processes agree."""
    local = () if is_described(device) else device.client.local_devices()
    statistics = local[0].memory_stats() if local else None
    return statistics and statistics.get("bytes_limit", 0) // _GIB * _GIB or None


def _choose_preset(device: Any) -> str:
    kind = device.device_kind
    for word, preset in _PRESETS.items():
        if word in kind.lower():
            return preset
    warnings.warn(
        f"No preset describes a {kind}, so its plan is priced as for an H100; "
        "pass cluster=shardopt.calibrate()",
        stacklevel=2,
    )
    return "h100"


def choose_devices(given: Keywords) -> tuple[list[Any], Options]:
    """The devices, and the options with the defaults that follow from them."""
    keywords = given.copy()
    mesh = given.get("mesh")
    if mesh is None and given.get("devices") is None:
        keywords["devices"] = jax.device_count()
    options = Options(keywords)
    count, devices = options.devices, options.jax_devices
    if isinstance(mesh, jax.sharding.Mesh):
        devices = list(mesh.devices.flat)
    devices = devices or jax.devices()
    if len(devices) < count:
        raise ValueError(
            f"this needs {count} devices, but JAX has {len(devices)}; on a CPU, set "
            f"JAX_NUM_CPU_DEVICES={count}"
        )
    if given.get("cluster") is None:
        keywords["cluster"] = _choose_preset(devices[0])
        if given.get("memory_budget") is None and given.get("plan") != "propagate":
            keywords["memory_budget"] = find_memory(devices[0])
    return devices[:count], Options(keywords)


def make_mesh(given: Any, axes: Mesh, devices: Sequence[Any]) -> Any:
    """The mesh of JAX's on which a plan over `axes` runs."""
    if isinstance(given, jax.sharding.Mesh):
        return given
    sizes = dict(axes or [("devices", 1)])
    kinds = getattr(given, "axis_types", (AxisType.Auto,) * len(sizes))
    return jax.make_mesh((*sizes.values(),), (*sizes,), kinds, devices=devices)
