"""Generates text with a causal model of `transformers`.

The model's own `generate` chooses the tokens. It is told to keep no cache, so it asks for the
logits
after each whole sequence, and a `Decoder` runs only the tokens that its own cache lacks.
"""

import copy
import inspect
import warnings
from collections.abc import Hashable
from typing import Any

import torch
from transformers.cache_utils import Cache, CacheLayerMixin
from transformers.modeling_outputs import CausalLMOutputWithPast

from .._errors import CompileError
from .._options import Options
from .._runtime import Counters
from .dtypes import to_torch
from .program import TorchSharded
from .tracer import Tracer
from .weights import Weights

_LEAST_LENGTH = 32
# Any other kind of layer has a state that is no keys and values.
_ATTENTION = {"full_attention", "sliding_attention", "chunked_attention"}
# Later releases of `transformers` have the second.
_CACHE_NAMES = frozenset({"past_key_values", "cache"})


def _round_up(length: int) -> int:
    return max(_LEAST_LENGTH, 1 << (length - 1).bit_length())


class _Layer(CacheLayerMixin):
    """With no `position`, it takes a prompt.

    A window keeps all its keys too, and its mask hides the old ones.
    """

    is_compileable, is_sliding = True, False

    def __init__(self, capacity: int, position: Any = None, tensors: Any = (None, None)) -> None:
        super().__init__()
        self._capacity, self._position, self.is_initialized = (
            capacity,
            position,
            position is not None,
        )
        self.keys, self.values = tensors

    def lazy_initialization(self, keys: Any, values: Any) -> None:
        self.keys, self.values = (
            torch.nn.functional.pad(one, (0, 0, 0, self._capacity - one.shape[-2]))
            for one in (keys, values)
        )

    def update(self, keys: Any, values: Any, *args: Any, **kwargs: Any) -> tuple[Any, Any]:
        if self._position is None:
            self.lazy_initialization(keys, values)
            return keys, values
        for cached, new in (self.keys, keys), (self.values, values):
            cached.index_copy_(-2, self._position[None], new)
        return self.keys, self.values

    def get_mask_sizes(self, query_length: int) -> tuple[int, int]:
        return query_length if self._position is None else self._capacity, 0

    def get_seq_length(self) -> Any:
        return 0 if self._position is None else self._position

    def get_max_length(self) -> int:
        return self._capacity


class Decoder(TorchSharded):
    """A call runs a prompt and gives a cache, or if it has one, runs the next token."""

    _keeps_results = True

    def __init__(self, weights: Weights, options: Options, counters: Counters) -> None:
        options = copy.copy(options)
        # They describe the forward pass.
        options.in_shardings = options.out_shardings = None
        super().__init__(weights, options)
        model, self.counters = weights.module, counters
        if not hasattr(model, "generate") or model.config.is_encoder_decoder:
            raise TypeError(
                f"generate needs a causal model of transformers, not a {type(model).__name__}"
            )
        self._config = model.config.get_text_config(decoder=True)
        self._takes = inspect.signature(model.forward).parameters
        kinds = set(getattr(self._config, "layer_types", None) or ())
        # A model that does not declare this may take the length of its cache for the position.
        self._caches = (
            model._can_compile_fullgraph
            and not _CACHE_NAMES.isdisjoint(self._takes)
            and kinds <= _ATTENTION
        )
        if not self._caches:
            warnings.warn(
                f"{type(model).__name__} takes no KV cache of a fixed size, so each token runs "
                "the whole sequence again",
                stacklevel=3,
            )
        # The tokens that the cache has, and for how many it has room.
        self._seen: Any = None
        self._capacity = 0

    def generate(self, input_ids: Any, options: dict[str, Any]) -> Any:
        settings = options.get("generation_config") or self._module.generation_config
        room = options.get("max_new_tokens") or settings.max_new_tokens or _LEAST_LENGTH

        def forward(_: Any, input_ids: Any, attention_mask: Any = None, **kwargs: Any) -> Any:
            unknown = (
                kwargs.keys()
                - _CACHE_NAMES
                - {"cache_position", "logits_to_keep", "position_ids", "return_dict", "use_cache"}
            )
            if given := [
                key for key in unknown if kwargs[key] is not None and kwargs[key] is not False
            ]:
                raise TypeError(f"generate does not support {', '.join(sorted(given))}")
            mask = torch.ones_like(input_ids) if attention_mask is None else attention_mask
            return CausalLMOutputWithPast(logits=self._get_logits(input_ids, mask, room))

        stand_in, kind = copy.copy(self._module), type(self._module)
        stand_in.__class__ = type(
            kind.__name__, (kind,), {"forward": forward, "device": torch.device("cpu")}
        )
        # Weights that are not placed are sent once for all the tokens.
        held = dict(self._weights.held)
        self._weights.hold(replaces=False)
        try:
            return stand_in.generate(input_ids, **options | {"use_cache": False})
        finally:
            self._weights.held, self._state, self._seen = held, {}, None

    def _get_logits(self, ids: Any, mask: Any, room: int) -> Any:
        length = ids.shape[1]
        limit = getattr(self._config, "max_position_embeddings", None) or length + room
        follows = self._state and length <= self._capacity and torch.equal(ids[:, :-1], self._seen)
        self._seen = ids
        if not follows:
            self._state, self._capacity = (
                {},
                min(_round_up(length + room), max(limit, length + room)),
            )
        # Lengths are padded on the right, where no real token looks, so that few programs serve
        # all.
        width = (
            self._capacity
            if follows
            else min(_round_up(length), max(limit, length), self._capacity)
        )
        positions = (mask.cumsum(1) - 1).clamp(min=0)
        ids, positions = (
            one[:, -1:] if follows else torch.nn.functional.pad(one, (0, width - length))
            for one in (ids, positions)
        )
        logits, cache = self(
            ids,
            torch.nn.functional.pad(mask, (0, width - length)),
            positions,
            torch.tensor(length - 1),
        )
        self._state |= cache
        return to_torch(logits._fetch())

    def _describe_settings(self) -> Hashable:
        return self._capacity * self._caches

    def _check_change(self, name: str, is_assigned: bool) -> None:
        if name not in self._state:
            raise CompileError(f"the model changes {name} while it generates; call eval() on it")

    def _run(self, tracer: Tracer, state: dict[str, Any], args: Any, kwargs: Any) -> Any:
        ids, mask, positions, last = args
        names = [
            (f".keys{i}", f".values{i}")
            for i in range(self._config.num_hidden_layers * self._caches)
        ]
        layers = [
            _Layer(self._capacity, last, map(state.get, pair))
            if self._state
            else _Layer(self._capacity)
            for pair in names
        ]
        wanted = torch.zeros(1, dtype=torch.int64) if self._state else last[None]
        optional = {
            "position_ids": positions,
            "logits_to_keep": 0 if self._state else wanted,
        } | dict.fromkeys(_CACHE_NAMES, Cache(layers) if layers else None)
        logits = self._module(
            input_ids=ids,
            attention_mask=mask,
            use_cache=self._caches,
            **{key: value for key, value in optional.items() if key in self._takes},
        ).logits
        cache = {
            name: tensor
            for pair, layer in zip(names, layers, strict=True)
            for name, tensor in zip(pair, (layer.keys, layer.values), strict=True)
            if tensor is not None and not self._state
        }
        return logits if logits.shape[1] == 1 else logits[:, wanted], cache
