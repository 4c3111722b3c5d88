"""Runs the forward pass of a PyTorch module sharded."""

import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

import torch
from torch.utils import _pytree as pytree

from .._checkpoint import Checkpoint, Contents, Stateful
from .._errors import CompileError
from .._options import Options
from .dtypes import to_arrays
from .program import TorchSharded
from .tracer import Tracer
from .weights import Weights

if TYPE_CHECKING:
    from .generation import Decoder


class ShardedModule(TorchSharded, Stateful):
    """What `jit` makes of a `torch.nn.Module`. No gradient flows through it."""

    def __init__(
        self,
        module: Any,
        options: Options,
        parameter_shardings: Mapping[str, Any],
        keep_results: bool,
    ) -> None:
        super().__init__(Weights(module, parameter_shardings, options.mesh), options)
        self._keeps_results = keep_results
        self._decoder: Decoder | None = None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        tensors = [
            *pytree.tree_leaves((args, kwargs)),
            *(self._module.parameters() if self._module.training else ()),
        ]
        if torch.is_grad_enabled() and any(getattr(one, "requires_grad", False) for one in tensors):
            warnings.warn(
                "no gradient flows through shardopt.jit of a module, so a loss of its result "
                "trains nothing inside "
                "or before it; train with shardopt.train_step, or use eval() or torch.no_grad()",
                stacklevel=2,
            )
        return super().__call__(*args, **kwargs)

    def place(self) -> Self:
        """Keeps the present parameters and buffers on the ranks, until it is called again.

        Until then, each call sends them, as PyTorch does not always know when one has changed.
        """
        self._weights.hold(replaces=True)
        return self

    def generate(self, input_ids: Any = None, /, **options: Any) -> Any:
        """The `generate` of a causal model of `transformers`, with a KV cache that stays on the
        ranks.
        """
        from .generation import Decoder

        self._decoder = self._decoder or Decoder(self._weights, self._options, self.counters)
        tokens = self._decoder.generate(
            options.pop("input_ids") if input_ids is None else input_ids, options
        )
        self._last_session = self._decoder._last_session
        return tokens

    def _run(self, tracer: Tracer, state: dict[str, Any], args: Any, kwargs: Any) -> Any:
        return self._module(*args, **kwargs)

    def _check_change(self, name: str, is_assigned: bool) -> None:
        if is_assigned:
            raise CompileError(
                f"the module assigns to {name}, which would be lost; return the new value"
            )
        raise CompileError(
            f"the module changes {name} in place, which would be lost; call eval() on it, or "
            "use train_step"
        )

    def _list_contents(self) -> Contents:
        return Contents(to_arrays(self._weights.list_saved()), files=self._weights.describe_files())

    def _restore(self, checkpoint: Checkpoint) -> None:
        self._weights.held = self._weights.read(checkpoint)
