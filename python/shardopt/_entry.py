"""The entry points, which load a framework only when it is used."""

import functools
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Protocol, Unpack, cast, overload

from ._errors import SetupError
from ._jax_arguments import FunctionKeywords, Parameters
from ._options import Keywords, Options

if TYPE_CHECKING:
    from ._jax import ShardedFunction
    from ._torch.module import ShardedModule
    from ._torch.training import TrainStep


class _ForFunction(Keywords, FunctionKeywords, total=False):
    pass


class _ForModule(Keywords, total=False):
    parameter_shardings: Mapping[str, Any]
    keep_results: bool


class _Module(Protocol):
    """Enough of `torch.nn.Module` to tell one from a function."""

    def named_parameters(self) -> Any: ...


@contextmanager
def _needing(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise SetupError(f"{error}; install it with: pip install 'shardopt[{extra}]'") from None


def _read_torch_options(options: Mapping[str, Any]) -> Options:
    if options.get("backend") == "xla":
        raise ValueError("backend='xla' runs only JAX functions; use 'cpu', 'mpi' or 'cuda'")
    return Options(cast(Keywords, options))


@overload
def jit(program: _Module, /, **options: Unpack[_ForModule]) -> "ShardedModule": ...
@overload
def jit(program: Callable[..., Any], /, **options: Unpack[_ForFunction]) -> "ShardedFunction": ...
@overload
def jit(**options: Unpack[_ForFunction]) -> Callable[[Callable[..., Any]], "ShardedFunction"]: ...
def jit(program: Any = None, /, **options: Any) -> Any:
    """Makes a JAX function or a `torch.nn.Module` run sharded. With neither, it is a decorator.

    Args:
        devices: How many ranks to choose a mesh for. With "xla", it may list JAX's devices.
        mesh: In its place, a dict such as `{"dp": 2, "tp": 4}`, or a JAX mesh.
        in_shardings, out_shardings: Pytree prefixes of `PartitionSpec`s. The planner
            chooses wherever one is None. Sizes need not divide.
        plan: "minimize" chooses by cost, and "propagate" only follows the shardings given.
        cluster: What to plan for: a preset such as "host" or "h100", or a cluster file or
            its dict.
        memory_budget: The most that a rank may hold, in bytes or as "40GiB".
        partial_sums: "f32" makes the terms of every split bf16 sum travel in f32.
        microbatches: Into how many parts to split the batch, for gradient accumulation. With
            "auto", the planner splits it where the memory budget needs that.
        recompute: "none" forbids computing matmuls again in the backward pass.
        stages: With `devices`, the number of pipeline stages.
        stage_axis: With `mesh`, the axis that holds pipeline stages.
        interleave: How many chunks of layers each stage has.
        schedule: The order in which stages work.
        skew: How many times its even share of the tokens the busiest device is expected to get,
            where they are routed to experts. More are still served, but more slowly.
        backend: "cpu" for threads, "mpi" under mpirun, or "cuda". With "xla", a function
            runs on JAX's own devices, by default all of them, and returns `jax.Array`s.
        timeout: The seconds for which a rank may wait or stall.
        library_path: Folders under which to look for NVIDIA's libraries.
        progress: A function that is given a `Progress` a few times a second, once compiling has
            taken two seconds. True shows a line on the standard error and False nothing. By
            default, the line is shown on a terminal and in a notebook.
        static_argnums, static_argnames, donate_argnums, donate_argnames: For a function,
            as in `jax.jit`.
        parameter_shardings: For a module, specs by the name of a parameter or buffer, in
            which `*` stands for any text.
        keep_results: For a module, whether results are `Array`s and not tensors.
    """
    if program is None:
        return functools.partial(jit, **options)
    # Whoever holds a module has imported PyTorch.
    torch = sys.modules.get("torch")
    if torch and isinstance(program, torch.nn.Module):
        with _needing("torch"):
            from ._torch.module import ShardedModule
        shardings = options.pop("parameter_shardings", {})
        keep_results = options.pop("keep_results", False)
        return ShardedModule(program, _read_torch_options(options), shardings, keep_results)

    if not callable(program):
        raise TypeError(f"expected a function or a torch.nn.Module, not {program!r}")
    with _needing("jax"):
        from ._jax import ShardedFunction
    own = {name: options.pop(name) for name in FunctionKeywords.__optional_keys__ & options.keys()}
    parameters = Parameters(program, cast(FunctionKeywords, own))
    if options.get("backend") == "xla":
        from ._xla import XlaFunction

        return XlaFunction(program, cast(Keywords, options), parameters)
    return ShardedFunction(program, Options(cast(Keywords, options)), parameters)


def train_step(
    model: _Module,
    optimizer: Any,
    loss: Callable[..., Any],
    /,
    *,
    max_grad_norm: float | None = None,
    parameter_shardings: Mapping[str, Any] | None = None,
    **options: Unpack[Keywords],
) -> "TrainStep":
    """Makes the forward pass, the backward pass and the update of a PyTorch model one sharded
    program.

    Args:
        optimizer: `torch.optim`'s SGD, Adam or AdamW. Its groups are read at every step.
        loss: Takes the model and a batch, and gives a scalar, or a tuple that begins with one.
        max_grad_norm: Clips the gradients, as `clip_grad_norm_` does.
        parameter_shardings, options: As for `jit`.
    """
    with _needing("torch"):
        from ._torch.training import TrainStep
    return TrainStep(
        model,
        optimizer,
        loss,
        _read_torch_options(options),
        parameter_shardings or {},
        max_grad_norm,
    )


def save(state: Any, folder: str | os.PathLike[str]) -> None:
    """Writes a checkpoint of sharded safetensors, in which each process writes only what it holds.

    `state` is a pytree of arrays, or what `train_step` or `jit` made of a PyTorch module.
    """
    from . import _saving

    _saving.save(state, folder)


def load(folder: str | os.PathLike[str], target: Any = None) -> Any:
    """Opens a checkpoint, or a model's folder from Hugging Face. A rank reads its part at the first
    call.

    What `train_step` or `jit` made of a module is restored in place. For a pytree of arrays or of
    their shapes, this gives a like one, and with no target, a dict of all the tensors.
    """
    from . import _saving

    return _saving.load(folder, target)


def place(tree: Any) -> Any:
    """Copies a JAX pytree into `Array`s, which go to the ranks on first use and stay there."""
    with _needing("jax"):
        from . import _jax
    return _jax.place(tree)


def calibrate(devices: Sequence[Any] | None = None) -> dict[str, Any]:
    """Measures JAX's devices, by default all of them, and gives a `cluster=` for backend="xla".

    Under `jax.distributed`, every process must call it, and all get the same figures.
    """
    with _needing("jax"):
        from . import _xla_calibration
    return _xla_calibration.calibrate(devices)


def attention(query: Any, key: Any, value: Any, *arrays: Any, **options: Any) -> Any:
    """Fused attention for JAX arrays of (batch, tokens, heads, depth).

    Args:
        bias, mask, scale, is_causal, local_window_size, query_seq_lengths,
            key_value_seq_lengths: As in `jax.nn.dot_product_attention`.
        soft_cap: Bounds the scores by a tanh, before the bias is added.
        segment_ids: For (batch, tokens). A query attends only to the keys of its segment.
        key_value_segment_ids: Those of the keys, if they differ.
    """
    with _needing("jax"):
        from . import _jax_attention
    return _jax_attention.attention(query, key, value, *arrays, **options)
