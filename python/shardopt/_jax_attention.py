"""Attention as two composites, which the importer reads as `spmd.attention` and its gradient.

Their decompositions are plain JAX, so a program that calls this also runs without us. In the
subscripts, b is the batch, h a head of the keys, g a head of its group, q a query and k a key.
"""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

# The layout of the composites' operands and attributes.
_VERSION = 1
# As in `jax.nn.dot_product_attention`, a query that may see no key averages the values.
_FILL = -0.7 * float(np.finfo(np.float32).max)


def _get_wide_type(array: Any) -> Any:
    return jnp.promote_types(array.dtype, jnp.float32)


def _get_scores(query: Any, key: Any, bias: Any, conditions: Any, options: Any) -> Any:
    wide = _get_wide_type(query)
    scores = jnp.einsum("bqhgd,bkhd->bhgqk", query, key, preferred_element_type=wide)
    scores *= float(options["scale"])
    if cap := float(options["cap"]):
        scores = cap * jnp.tanh(scores / cap)
    if bias is not None:
        scores += bias.astype(wide)
    distance = jnp.arange(query.shape[1])[:, None] - jnp.arange(key.shape[1])
    allowed = (distance >= int(options["min_distance"])) & (
        distance <= int(options["max_distance"])
    )
    segments, masks = conditions
    if segments:
        allowed &= segments[0][:, None, None, :, None] == segments[1][:, None, None, None, :]
    return jnp.where(functools.reduce(jnp.logical_and, masks, allowed), scores, _FILL)


@functools.partial(jax.lax.composite, name="shardopt.attention", version=_VERSION)
def _attend(query: Any, key: Any, value: Any, bias: Any, conditions: Any, **options: Any) -> Any:
    scores = _get_scores(query, key, bias, conditions, options)
    maximum = scores.max(-1)
    powers = jnp.exp(scores - maximum[..., None])
    total = powers.sum(-1)
    weights = (powers / total[..., None]).astype(value.dtype)
    return jnp.einsum("bhgqk,bkhe->bqhge", weights, value), maximum, total


@functools.partial(jax.lax.composite, name="shardopt.attention_gradient", version=_VERSION)
def _differentiate(
    query: Any, key: Any, value: Any, backward: Any, bias: Any, conditions: Any, **options: Any
) -> Any:
    def get_output(query: Any, key: Any, value: Any, bias: Any) -> Any:
        weights = jax.nn.softmax(_get_scores(query, key, bias, conditions, options))
        return jnp.einsum("bhgqk,bkhe->bqhge", weights.astype(value.dtype), value)

    return jax.vjp(get_output, query, key, value, bias)[1](backward[-1])


def _allow_vmap(composite: Any, options: dict[str, Any]) -> Any:
    """JAX cannot map a composite, so the mapped axis joins the batch."""
    call: Any = jax.custom_batching.custom_vmap(lambda *operands: composite(*operands, **options))

    def map_call(size: int, are_mapped: Any, *operands: Any) -> Any:
        batch = operands[0].shape[-5]

        def merge(array: Any, is_mapped: bool) -> Any:
            inner = array.shape[1 + is_mapped :]
            return jnp.broadcast_to(array, (size, batch, *inner)).reshape(-1, *inner)

        merged = call(*jax.tree.map(merge, list(operands), are_mapped))
        results = jax.tree.map(lambda array: array.reshape(size, batch, *array.shape[1:]), merged)
        if composite is _differentiate and results[3] is not None and operands[4].shape[-5] == 1:
            results = *results[:3], results[3].sum(1, keepdims=True)
        return results, jax.tree.map(lambda _: True, results)

    call.def_vmap(map_call)
    return call


def _fuse(options: dict[str, Any]) -> Any:
    attend, differentiate = _allow_vmap(_attend, options), _allow_vmap(_differentiate, options)

    def forward(query: Any, key: Any, value: Any, bias: Any, conditions: Any) -> Any:
        results = attend(query, key, value, bias, conditions)
        return results[0], (query, key, value, results, bias, conditions)

    def backward(kept: Any, gradient: Any) -> Any:
        query, key, value, results, *rest = kept
        return *differentiate(query, key, value, (*results, gradient), *rest), None

    fused = jax.custom_vjp(lambda *operands: forward(*operands)[0])
    fused.defvjp(forward, backward)
    return fused


def _group_heads(array: Any, name: str, shape: tuple[int, ...], groups: int) -> Any:
    """Splits the heads of what broadcasts to the scores' `shape`."""
    array = jnp.asarray(array)
    sizes = (1,) * (len(shape) - array.ndim) + array.shape
    if len(sizes) != len(shape) or any(n not in (1, m) for n, m in zip(sizes, shape, strict=True)):
        raise ValueError(f"{name} has the shape {array.shape}, which does not broadcast to {shape}")
    heads = (1, 1) if sizes[1] == 1 else (sizes[1] // groups, groups)
    return array.reshape(sizes[0], *heads, *sizes[2:])


def _read_integers(array: Any, name: str, shape: tuple[int, ...]) -> Any:
    array = jnp.asarray(array)
    if array.shape != shape or not jnp.issubdtype(array.dtype, jnp.integer):
        raise ValueError(f"{name} is {array.dtype}{array.shape}; expected integers of {shape}")
    return array.astype(jnp.int32)


def attention(
    query: Any,
    key: Any,
    value: Any,
    bias: Any = None,
    mask: Any = None,
    *,
    scale: float | None = None,
    soft_cap: float | None = None,
    is_causal: bool = False,
    local_window_size: int | tuple[int, int] | None = None,
    segment_ids: Any = None,
    key_value_segment_ids: Any = None,
    query_seq_lengths: Any = None,
    key_value_seq_lengths: Any = None,
) -> Any:
    query, key, value = map(jnp.asarray, (query, key, value))
    if not (
        query.ndim == key.ndim == value.ndim == 4
        and key.shape[:3] == value.shape[:3]
        and query.shape[::3] == key.shape[::3]
        and 0 not in query.shape + value.shape
        and query.shape[2] % key.shape[2] == 0
    ):
        raise ValueError(
            f"query, key and value have the shapes {query.shape}, {key.shape} and {value.shape}; "
            "expected (batch, tokens, heads, depth), with heads that the key's heads divide"
        )
    if not (query.dtype == key.dtype == value.dtype and jnp.issubdtype(key.dtype, jnp.floating)):
        raise TypeError(
            f"query, key and value are {query.dtype}, {key.dtype} and {value.dtype}; "
            "expected one type of float"
        )
    (batch, queries, heads, depth), keys = query.shape, key.shape[1]
    groups, shape = heads // key.shape[2], (batch, heads, queries, keys)

    masks, segments = [], []
    if mask is not None:
        masks.append(_group_heads(mask, "mask", shape, groups))
        if masks[0].dtype != bool:
            raise TypeError(f"mask is {masks[0].dtype}; expected bool, or pass it as the bias")
    if key_value_seq_lengths is not None:
        lengths = _read_integers(key_value_seq_lengths, "key_value_seq_lengths", (batch,))
        masks.append((jnp.arange(keys) < lengths[:, None])[:, None, None, None])
    if segment_ids is not None or key_value_segment_ids is not None:
        of_keys = segment_ids if key_value_segment_ids is None else key_value_segment_ids
        if segment_ids is None:
            raise TypeError("key_value_segment_ids needs the segment_ids of the queries")
        segments.append(_read_integers(segment_ids, "segment_ids", (batch, queries)))
        segments.append(_read_integers(of_keys, "key_value_segment_ids", (batch, keys)))
    if bias is not None:
        bias = _group_heads(bias, "bias", shape, groups)
        bias = bias if bias.dtype == query.dtype else bias.astype(_get_wide_type(query))

    window = (queries, keys) if local_window_size is None else local_window_size
    before, after = (window, window) if isinstance(window, int) else window
    fused = _fuse(
        {
            "scale": np.float64(1 / math.sqrt(depth) if scale is None else scale),
            "cap": np.float64(soft_cap or 0),
            "fill": np.float64(_FILL),
            "min_distance": np.int64(max(-after, 0 if is_causal else -keys)),
            "max_distance": np.int64(min(before, queries)),
            "has_bias": bias is not None,
            "has_segments": bool(segments),
        }
    )
    grouped = query.reshape(batch, queries, -1, groups, depth)
    output = fused(grouped, key, value, bias, (segments, masks)).reshape(batch, queries, heads, -1)
    if query_seq_lengths is None:
        return output
    lengths = _read_integers(query_seq_lengths, "query_seq_lengths", (batch,))
    return jnp.where((jnp.arange(queries) < lengths[:, None])[..., None, None], output, 0)
