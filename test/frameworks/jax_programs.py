"""Programs as a JAX user writes them, a family of ops in each.

A program takes tensors of the shapes that it declares, and returns a dictionary
of results. Sizes are odd, so that shards are uneven.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax, nn, random
from jax.image import resize
from jax.scipy import special

FLOATS = ("float32", "bfloat16", "float64", "float16")
INTEGERS = ("int32", "uint8", "int8", "uint32", "int64", "uint64", "int16", "uint16")
MIXED = ("float32", "uint8", "bfloat16", "int32", "float64", "float16", "uint64")


@dataclass
class Program:
    function: Callable
    types: tuple
    inputs: tuple
    per_element: bool

    def draw(self, dtype):
        rng = np.random.default_rng(0)
        return [np.asarray(make(rng, jnp.dtype(dtype))) for make in self.inputs]


PROGRAMS = {}


def program(types, *inputs, per_element=False):
    def register(function):
        PROGRAMS[function.__name__] = Program(function, types, inputs, per_element)

    return register


def is_float(dtype):
    return jnp.issubdtype(dtype, jnp.floating)


def values(*shape):
    def make(rng, dtype):
        if is_float(dtype):
            return rng.normal(size=shape).astype(dtype)
        return rng.integers(-4, 5, shape).astype(dtype)

    return make


def ties(*shape):
    return lambda rng, dtype: rng.integers(-2, 3, shape).astype(dtype)


def get_edges(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if is_float(dtype):
        most = float(jnp.finfo(dtype).max)
        sizes = [0, 1e-3, 0.5, 1, 1.5, 2.5, 3, 20, 100, 300, most, np.inf]
        return np.array([*sizes, *(-float(x) for x in sizes), np.nan]).astype(dtype)
    info = jnp.iinfo(dtype)
    small = np.array([0, 1, 2, 3, 7, info.bits, -1, -2, -7]).astype(dtype)
    return np.append(small, np.array([info.min, info.max], dtype))


def edge_rows(rng, dtype):
    return np.tile(get_edges(dtype), (len(get_edges(dtype)), 1))


def edge_columns(rng, dtype):
    return edge_rows(rng, dtype).T.copy()


def shuffled_edges(*shape):
    return lambda rng, dtype: rng.choice(get_edges(dtype), shape)


def indices(low, high, *shape, dtype="int32"):
    return lambda rng, _: rng.integers(low, high, shape).astype(dtype)


def given(value, dtype="int32"):
    return lambda rng, _: np.array(value, dtype)


def apply_all(library, names, *operands):
    return {name: getattr(library, name)(*operands) for name in names.split()}


def with_gradients(name, function, *operands):
    result, pull_back = jax.vjp(function, *operands)
    weights = np.cos(np.arange(result.size)).reshape(result.shape)
    gradients = pull_back(jnp.asarray(weights, result.dtype))
    return {name: result} | {f"{name} d{i}": g for i, g in enumerate(gradients)}


@program(FLOATS, edge_rows, per_element=True)
def float_functions(x):
    names = """abs neg sign floor ceil round exp expm1 log log1p tanh logistic sqrt
        rsqrt cbrt sin cos tan asin acos atan sinh cosh asinh acosh atanh erf erfc
        erf_inv is_finite square"""
    return apply_all(lax, names, x) | apply_all(
        jnp, "rint trunc isnan isinf signbit log2 log10 reciprocal", x
    )


@program(FLOATS, edge_rows, edge_columns, per_element=True)
def float_pairs(x, y):
    names = "add sub mul div rem max min pow atan2 eq ne lt le gt ge nextafter"
    return (
        apply_all(lax, names, x, y)
        | apply_all(jnp, "copysign fmax fmin heaviside", x, y)
        | {
            "clamp": lax.clamp(y, x, jnp.ones_like(x)),
            "cube": x**3,
            "narrow": lax.reduce_precision(x, 4, 2),
            "finite": jnp.nan_to_num(x),
        }
    )


@program(INTEGERS, edge_rows, edge_columns)
def integer_pairs(x, y):
    names = """add sub mul mulhi div rem max min eq ne lt le gt ge bitwise_and bitwise_or
        bitwise_xor shift_left shift_right_logical shift_right_arithmetic"""
    return (
        apply_all(lax, names, x, y)
        | apply_all(jnp, "floor_divide mod", x, y)
        | apply_all(lax, "neg sign bitwise_not population_count clz square", x)
        | {"abs": jnp.abs(x), "power": jnp.power(x, y & 7)}
    )


@program(("bool",), ties(5, 7), indices(0, 2, 5, 7, dtype="bool"))
def booleans(x, y):
    names = "add multiply maximum minimum logical_xor less greater_equal equal"
    return (
        apply_all(jnp, names, x, y)
        | apply_all(jnp, "any all sum max min argmax argmin cumsum sort", y, 1)
        | {"not": ~x, "product": x @ y.T, "where": jnp.where(x, y, ~y)}
    )


@program((*FLOATS, *INTEGERS, "bool"), edge_rows, per_element=True)
def conversions(x):
    types = [t for t in (*FLOATS, *INTEGERS) if jax.config.x64_enabled or "64" not in t]
    results = {name: x.astype(name) for name in (*types, "bool")}
    if x.dtype != bool:
        parts = lax.bitcast_convert_type(x, jnp.uint8)
        results |= {"parts": parts, "whole": lax.bitcast_convert_type(parts, x.dtype)}
    return results


@program(FLOATS, values(5, 7))
def special_functions(x):
    positive = jnp.abs(x) * 4 + 0.1
    return {
        "gammaln": special.gammaln(x * 4 + 0.03),
        "digamma": special.digamma(positive),
        "reflected digamma": special.digamma(-0.5 - jnp.round(positive) + x / 16),
        "logit": special.logit(nn.sigmoid(x)),
        "xlogy": special.xlogy(x, positive),
        "logaddexp": jnp.logaddexp(x, positive),
        "hypot": jnp.hypot(x, positive),
        "sinc": jnp.sinc(x),
        "exp2": jnp.exp2(x),
    }


@program((*MIXED, "bool"), values(5, 6, 7))
def shapes(x):
    fill = jnp.ones((), x.dtype)
    return {
        "transpose": x.transpose(2, 0, 1),
        "merge": x.reshape(30, 7),
        "regroup": x.reshape(7, 10, 3),
        "flip": x[::-1, :, ::-2],
        "slice": x[1:4, 2::3, 6:],
        "roll": jnp.roll(x, (2, -3), (0, 2)),
        "concatenate": jnp.concatenate([x, x[:, :1], x[:, 3:]], 1),
        "stack": jnp.stack([x[0], x[4]], -1),
        "tile": jnp.tile(x, (2, 1, 2)),
        "repeat": jnp.repeat(x, 2, 1),
        "pad": lax.pad(x, fill, [(1, 2, 1), (-2, 1, 0), (-3, -2, 2)]),
        "reflect": jnp.pad(x, ((2, 1), (0, 0), (3, 3)), "reflect"),
        "edge": jnp.pad(x, 2, "edge"),
        "triangle": jnp.tril(x, -1),
        "diagonal": jnp.diagonal(x, 1, 0, 2),
        "split": jnp.split(x, [2, 3], 2)[2],
        "barrier": lax.optimization_barrier((x, fill))[0],
    }


@program(MIXED, values(0, 5), values(5, 3), indices(0, 1, 0))
def empty_tensors(none, x, no_ids):
    return {
        "sum": none.sum(0),
        "rows": none.sum(1),
        "max": none.max(0, initial=1),
        "product": none @ x,
        "empty sum": none.T @ none,
        "concatenate": jnp.concatenate([none, x.T, none]),
        "pad": jnp.pad(none, 1, constant_values=2),
        "sort": jnp.sort(none, 0),
        "cumsum": jnp.cumsum(none, 0),
        "take": x[no_ids],
        "scatter": x.at[no_ids].add(1),
        "update": lax.dynamic_update_slice(x.T, none, (1, 0)),
        "scan": lax.scan(lambda c, row: (c + row, c), x[:, 0], none)[0],
        "top": lax.top_k(x, 0)[0],
    }


@program(MIXED, values(3, 5, 7), values(3, 7, 5), values(7))
def products(x, y, v):
    wide = jnp.float32 if is_float(x.dtype) else jnp.int32
    if x.dtype.itemsize == 8:
        wide = x.dtype
    return {
        "batched": x @ y,
        "vector": x @ v,
        "inner": v @ v,
        "outer": jnp.outer(v, v),
        "two sums": jnp.einsum("bij,cji->cb", x, y),
        "inner batch": jnp.einsum("bij,bjk->jik", x, y),
        "wide": jnp.matmul(x, y, preferred_element_type=wide),
        "highest": jnp.matmul(x, y, precision="highest"),
    }


@program(MIXED, ties(5, 7, 3))
def reductions(x):
    names = "sum prod max min argmax argmin mean var any all count_nonzero"
    return (
        {f"{k} 0": v for k, v in apply_all(jnp, names, x, 0).items()}
        | {f"{k} 1": v for k, v in apply_all(jnp, names, x, 1).items()}
        | apply_all(jnp, "sum max argmax", x)
        | {"from 1": jnp.max(x, (0, 2), initial=1)}
    )


@program(MIXED, shuffled_edges(7, 11), per_element=True)
def reductions_at_edges(x):
    names = "max min argmax argmin nanmax nanargmin"
    return apply_all(jnp, names, x, 1) | apply_all(lax, "cummax cummin", x, 1)


@program(MIXED, values(7, 11))
def cumulative(x):
    results = {"associative": lax.associative_scan(jnp.add, x, axis=1)}
    for name in ("cumsum", "cumprod", "cummax", "cummin"):
        results[name] = getattr(lax, name)(x, 1)
        results[f"reverse {name}"] = getattr(lax, name)(x, 0, reverse=True)
    if is_float(x.dtype):
        results["cumlogsumexp"] = lax.cumlogsumexp(x, 1)
        results |= with_gradients("cumsum", partial(jnp.cumsum, axis=0), x)
    return results


@program(MIXED, shuffled_edges(7, 13), ties(7, 13), per_element=True)
def sorting(x, keys):
    top, positions = lax.top_k(x, 5)
    return {
        "sort": jnp.sort(x),
        "columns": jnp.sort(x, 0),
        "argsort": jnp.argsort(keys),
        "descending": jnp.argsort(x, 0, descending=True),
        "two keys": lax.sort((keys, x), num_keys=2)[1],
        "top": top,
        "top positions": positions,
        "tied positions": lax.top_k(keys, 13)[1],
        "search": jnp.searchsorted(jnp.sort(keys[0]), keys[1]),
        "unique": jnp.unique(keys[2], size=6),
    }


@program(
    (*MIXED, "bool"),
    values(7, 5, 3),
    indices(-9, 11, 5, 4),
    given([2**31 - 1, -(2**31), 1]),
    given([255, 3, 128], "uint8"),
)
def gathers(x, ids, far, narrow):
    window = jax.vmap(lambda i: lax.dynamic_slice(x, (i[0], i[1], i[2]), (3, 2, 3)))
    return {
        "clip": x.at[ids].get(mode="clip"),
        "fill": x.at[ids].get(mode="fill", fill_value=1),
        "wrap": jnp.take(x, ids, 1, mode="wrap"),
        "pairs": x.at[ids, :, ids[::-1]].get(mode="clip"),
        "along": jnp.take_along_axis(x[:5, :, 0], ids, 1, mode="clip"),
        "windows": window(ids),
        "batched": jax.vmap(lambda row, i: row[i], (1, 0))(x, ids),
        "far": x.at[far].get(mode="clip"),
        "narrow": x.at[narrow].get(mode="clip"),
        "slice": lax.dynamic_slice(x, list(far), (2, 3, 1)),
        "update": lax.dynamic_update_slice(x, x[:2, 1:4, :2], list(far)),
    }


@program(MIXED, values(7, 5), indices(-9, 11, 9), ties(9, 5), given([6, 40, 0, -2]))
def scatters(x, ids, rows, distinct):
    one_each = jax.vmap(lambda row, i, u: row.at[i].add(u))
    windows = jax.vmap(lambda row, i: lax.dynamic_update_slice(row, rows[0, :2], (i,)))
    results = apply_all(x.at[ids], "add subtract multiply min max", rows) | {
        "set": x.at[distinct].set(rows[:4]),
        "clip": x.at[ids].add(rows, mode="clip"),
        "columns": x.at[:, ids].add(1),
        "points": x.at[ids, ids[::-1]].max(rows[:, 0]),
        "strided": x.at[1::2, :3].set(2),
        "apply": x.at[distinct].apply(lambda v: v * v),
        "batched": one_each(x, ids[:7], rows[:7, 0]),
        "windows": windows(x, ids[:7]),
        "segments": jax.ops.segment_sum(rows, ids, 4),
        "bincount": jnp.bincount(ids, length=5),
    }
    if is_float(x.dtype):
        results |= with_gradients("lookup", lambda t: t[ids], x)
        results |= with_gradients("put", lambda t, u: t.at[distinct].set(u), x, x[:4])
    return results


def convolve(x, w, strides=(1, 1), padding="SAME", **options):
    layout = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(x, w, strides, padding, dimension_numbers=layout, **options)


@program(FLOATS, values(4, 9, 7, 4), values(3, 2, 4, 6))
def convolutions(x, w):
    kinds = {
        "same": convolve,
        "strided": partial(convolve, strides=(2, 3), padding="VALID"),
        "dilated": partial(convolve, rhs_dilation=(2, 3), padding=[(-1, 2), (3, 0)]),
        "grouped": lambda x, w: convolve(x, w[:, :, :2], feature_group_count=2),
        "depthwise": lambda x, w: convolve(x, w[:, :, :1, :4], feature_group_count=4),
        "batch groups": partial(convolve, batch_group_count=2),
        "transposed": lambda x, w: lax.conv_transpose(x, w, (2, 2), "SAME"),
    }
    results = {}
    for name, kind in kinds.items():
        results |= with_gradients(name, kind, x, w)
    return results


@program(("float32", "int32", "int8"), values(2, 3, 5, 7, 5), values(4, 3, 2, 3, 1))
def convolution_layouts(x, w):
    return {
        "volume": lax.conv(x, w, (1, 2, 1), "SAME"),
        "line": lax.conv(x[:, :, 0, :, 0], w[:, :, 0, :, 0], (2,), "VALID"),
        "too short": lax.conv(x[:, :, 0, :1, 0], w[:, :, 0, :, 0], (1,), "VALID"),
        "patches": lax.conv_general_dilated_patches(x[..., 0], (2, 3), (1, 1), "SAME"),
    }


@program(("float32", "bfloat16"), values(2, 3, 4, 3), values(7, 4, 3, 5))
def transposed_convolutions(x, w):
    """These strides are long enough to be split into phases."""

    def dilate(padding, x, w):
        return lax.conv_general_dilated(
            x, w, (1, 1), padding, lhs_dilation=(4, 3), dimension_numbers=("CHNW", "WHIO", "HCWN")
        )

    return (
        with_gradients("same", lambda x, w: lax.conv_transpose(x, w, (3, 4), "SAME"), x, w)
        | with_gradients("valid", lambda x, w: lax.conv_transpose(x, w, (7, 1), "VALID"), x, w)
        | {"cropped": dilate([(-2, 9), (11, 0)], x, w[:, :, :2])}
    )


@program(FLOATS, ties(3, 9, 7, 2))
def pooling(x):
    def pool(init, op, window, strides, padding, **options):
        sizes, steps = (1, *window, 1), (1, *strides, 1)
        return lambda x: lax.reduce_window(x, init, op, sizes, steps, padding, **options)

    kinds = {
        "max": pool(-np.inf, lax.max, (2, 2), (2, 2), "VALID"),
        "overlapping": pool(-np.inf, lax.max, (3, 3), (2, 1), "SAME"),
        "min": pool(np.inf, lax.min, (2, 3), (3, 4), "SAME"),
        "sum": pool(0.0, lax.add, (3, 2), (2, 1), "SAME"),
        "dilated": pool(
            0.0,
            lax.add,
            (2, 2),
            (1, 2),
            "VALID",
            base_dilation=(1, 2, 1, 1),
            window_dilation=(1, 1, 3, 1),
        ),
    }
    results = {"tangent": jax.jvp(kinds["max"], (x,), (x * 2,))[1]}
    for name, kind in kinds.items():
        results |= with_gradients(name, kind, x)
    return results


@program(FLOATS, values(5, 7), values(3, 7, 7), given([-1, 1, 9]))
def control_flow(x, layers, picks):
    def layer(h, w):
        return jnp.tanh(h @ w / 4), h.sum(0)

    def stack(step, **options):
        return lambda x, layers: lax.scan(step, x, layers, **options)[0]

    def two_recurrences(x, layers):
        for w in layers[0], layers[1]:
            start = jnp.zeros_like(x[0])
            x = lax.scan(lambda h, row, w=w: (jnp.tanh(row @ w / 4 + h @ w / 4),) * 2, start, x)[1]
        return x

    def halve(state):
        return state[0] / 2, state[1] + 1

    def branch(x):
        return lax.cond(x[0, 0] > 0, jnp.sin, lambda x: x @ layers[0], x)

    def nested(i, h):
        return lax.fori_loop(0, i, lambda j, h: h + layers[j, :5], branch(h) / 4)

    branches = [jnp.negative, lambda x: x[::-1], lambda x: x - x.mean(0)]
    halved, count = lax.while_loop(lambda s: s[0].max() > 0.01, halve, (x, 0))
    return (
        with_gradients("scan", stack(layer), x, layers)
        | with_gradients("remat", stack(jax.checkpoint(layer), unroll=2), x, layers)
        | with_gradients("recurrences", two_recurrences, x, layers)
        | with_gradients("cond", branch, x)
        | {f"switch {i}": lax.switch(picks[i], branches, x) for i in range(3)}
        | {
            "reverse": lax.scan(layer, x, layers, reverse=True)[1],
            "while": halved,
            "count": count,
            "never": lax.fori_loop(0, picks[0], lambda i, h: h + 1, x),
            "nested": lax.fori_loop(0, 3, nested, x),
            "swap": lax.fori_loop(0, 3, lambda i, s: s[::-1], (x, -x))[0],
            "map": lax.map(lambda row: row / row.max(), x),
        }
    )


@program(FLOATS, values(5, 7), given([7, 42], "uint32"))
def random_numbers(x, key):
    keys = random.split(key, 5)
    return {
        "split": keys,
        "bits": random.bits(random.fold_in(key, 3), x.shape, jnp.uint8),
        "uniform": x + random.uniform(keys[0], x.shape, x.dtype),
        "normal": x + random.normal(keys[1], x.shape, x.dtype),
        "dropout": jnp.where(random.bernoulli(keys[2], 0.7, x.shape), x / 0.7, 0),
        "categorical": random.categorical(keys[3], x.astype(float)),
        "randint": random.randint(keys[4], x.shape, -5, 1000),
    }


@program(("float32",), values(5, 7), given(3))
def random_distributions(x, seed):
    key = random.key(seed)
    return {
        "permutation": random.permutation(key, x, 1),
        "truncated": random.truncated_normal(key, -2, 2, x.shape),
        "choice": random.choice(key, 7, (3,), p=nn.softmax(x[0])),
        "philox": random.uniform(random.key(seed, impl="philox4x32"), x.shape),
        "poisson": random.poisson(key, jnp.abs(x) * 12),
    }


@program(FLOATS, values(5, 6))
def activations(x):
    names = """relu relu6 sigmoid softplus soft_sign silu log_sigmoid leaky_relu
        hard_sigmoid hard_swish hard_tanh elu celu selu gelu glu mish squareplus
        softmax log_softmax standardize logsumexp"""
    results = with_gradients("exact gelu", partial(nn.gelu, approximate=False), x)
    for name in names.split():
        results |= with_gradients(name, getattr(nn, name), x)
    return results


@program(FLOATS, values(3, 5, 4, 6), values(3, 5, 2, 6), indices(0, 6, 3, 5, 4))
def layers(x, memory, labels):
    def attend(x, memory):
        return nn.dot_product_attention(x, memory, memory, is_causal=True)

    def entropy(x):
        return -(nn.log_softmax(x) * nn.one_hot(labels, 6, dtype=x.dtype)).sum(-1)

    def rotate(x):
        angles = jnp.arange(5)[:, None, None] * 100.0 ** -(jnp.arange(3) / 3)
        even, odd = x[..., ::2], x[..., 1::2]
        return (even * jnp.cos(angles) - odd * jnp.sin(angles)).astype(x.dtype)

    results = (
        with_gradients("batch norm", partial(nn.standardize, axis=(0, 1, 2)), x)
        | with_gradients("entropy", entropy, x)
        | with_gradients("rotary", rotate, x)
        | with_gradients("resize", lambda x: resize(x, (3, 9, 3, 6), "linear"), x)
        | {"norm": jnp.linalg.norm(x, axis=1), "median": jnp.median(x, 1)}
    )
    # XLA cannot attend in f16 on a CPU, and the softmax is never wider than f32.
    if x.dtype in (jnp.float32, jnp.bfloat16):
        results |= with_gradients("attention", attend, x, memory)
    return results
