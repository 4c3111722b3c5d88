"""Results that small shapes cannot show to be right."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import shardopt


@pytest.mark.parametrize(
    "function, shape",
    [
        (lambda x: x.sum(), (37, 257, 129, 3)),
        (lambda x: x.sum((0, 2)), (5, 2, 400_003)),
        (lambda x: x.sum(0), (300_001, 17)),
        (lambda x: x.sum((0, 1)), (3, 300_001, 3)),
        (lambda x: x.cumsum(), (1_000_003,)),
        (lambda x: x.cumsum(0), (300_001, 3)),
        (lambda x: x @ x, (20_000_003,)),
    ],
)
def test_long_sums_keep_their_terms(function, shape):
    """With equal terms, the roundings of a running sum in f32 all go one way."""
    x = np.full(shape, 0.1, np.float32)
    have = shardopt.jit(function, devices=1)(x)
    np.testing.assert_allclose(have, function(x.astype(np.float64)), rtol=5e-5)


@pytest.mark.parametrize(
    "shape", [(3, 9, 67, 5, 7), (2, 70, 2, 1100), (5, 4, 1, 3, 1), (2, 3, 0, 4)]
)
def test_sums_and_scans_down_many_columns(shape):
    """A tile of columns spans several dimensions, and ends inside one."""

    def function(x):
        return x.sum(1), x.max((0, 1)), x.argmax(1), x.cumsum(1), jax.lax.cummax(x, 1, reverse=True)

    x = np.random.default_rng(0).integers(-99, 99, shape).astype(np.float32)
    for have, want in zip(shardopt.jit(function, devices=1)(x), function(x), strict=True):
        np.testing.assert_array_equal(have, want)


@pytest.mark.parametrize("side", [3, 7])
def test_many_tiny_products_add_to_a_sum(side):
    def function(x, y):
        return x @ y + y @ x

    x, y = np.random.default_rng(0).integers(-9, 9, (2, 100_003, side, side)).astype(np.float32)
    np.testing.assert_array_equal(shardopt.jit(function, devices=1)(x, y), function(x, y))


@pytest.mark.parametrize("k", [1, 5, 64])
def test_top_k_of_long_rows_is_stable(k):
    rising = np.arange(1001, dtype=np.float32) // 3
    rows = np.stack([rising, -rising, 0 * rising, np.random.default_rng(0).permutation(rising)])
    values, places = shardopt.jit(lambda x: jax.lax.top_k(x, k), devices=2)(rows)
    wanted = np.argsort(-rows, kind="stable")[:, :k]
    np.testing.assert_array_equal(places, wanted)
    np.testing.assert_array_equal(values, np.take_along_axis(rows, wanted, 1))


def test_arctangent_is_accurate_for_every_magnitude():
    x = np.arange(0, 0x7F800000, 997, np.uint32).view(np.float32)
    x = np.concatenate([x, -x, np.float32([np.inf, -np.inf, np.nan])])
    have = np.asarray(shardopt.jit(jnp.arctan, devices=1)(x))
    np.testing.assert_array_max_ulp(have, np.arctan(x.astype(np.float64)).astype(np.float32), 3)
    np.testing.assert_array_equal(np.signbit(have), np.signbit(x))


def test_powers_are_accurate_for_every_magnitude():
    rng = np.random.default_rng(0)
    x = np.arange(1, 0x7F800000, 997, np.uint32).view(np.float32)
    x = np.concatenate([x, np.float32(1 + np.arange(1, 9999) * 2**-23)])
    # The results reach past both ends of the range of f32.
    y = np.float32(rng.uniform(-155, 135, x.size) / np.log2(np.float64(x)))
    with np.errstate(over="ignore"):
        want = np.float32(np.float64(x) ** np.float64(y))
    np.testing.assert_array_max_ulp(np.asarray(shardopt.jit(jnp.power, devices=1)(x, y)), want, 1)


def test_powers_of_special_values_follow_c():
    values = np.float32([0, 1e-45, 0.5, 1, 2, 3, 4, 2.5, 2**23 + 1, 2**24, 3e38, np.inf, np.nan])
    x, y = np.meshgrid(*[np.concatenate([values, -values])] * 2)
    have = np.asarray(shardopt.jit(jnp.power, devices=1)(x, y))
    with np.errstate(all="ignore"):
        want = np.float32(np.float64(x) ** np.float64(y))
    np.testing.assert_array_equal(have, want)
    np.testing.assert_array_equal(np.signbit(have[want == 0]), np.signbit(want[want == 0]))


@pytest.mark.parametrize("channels", [2, 3, 7])
@pytest.mark.parametrize("pixels", [(5, 33), (3, 1031), (1, 70_001)])
@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_pixels_with_few_channels(channels, pixels, dtype):
    def function(x, scale):
        y = x * scale + 1
        planes = y.transpose(2, 0, 1)
        return y, planes, (planes * 2).transpose(1, 2, 0), y.sum((0, 1)), y.sum(1), y.max(1)

    rng = np.random.default_rng(0)
    x = rng.integers(-9, 9, (*pixels, channels)).astype(dtype)
    scale = np.arange(1, channels + 1, dtype=dtype)
    results = shardopt.jit(function, devices=1)(x, scale)
    for have, want in zip(results, function(x, scale), strict=True):
        np.testing.assert_array_equal(have, want)


def test_inverse_erf_is_accurate_to_its_ends():
    tails = 1 - np.geomspace(2**-24, 1, 2000)
    x = np.float32([*tails, *-np.geomspace(1e-30, 1, 2000), 1, 1.5, np.nan])
    have = shardopt.jit(jax.lax.erf_inv, devices=1)(jnp.asarray(x))
    with jax.enable_x64():
        wanted = np.asarray(jax.lax.erf_inv(x.astype(np.float64)))
    np.testing.assert_allclose(have, wanted, rtol=1e-6)


@pytest.mark.parametrize("rows, depth", [(3, 1500), (40, 1024), (40, 1500)])
@pytest.mark.parametrize("dtype", [np.int16, np.int32])
def test_products_of_bytes_are_exact(rows, depth, dtype):
    """The largest sums are odd, and beyond 2^24 if the depth is."""
    random = np.random.default_rng(0)
    x, w = (random.integers(-128, -125, (n, depth), np.int8) for n in (rows, 37))
    product = shardopt.jit(lambda x, w: jnp.inner(x, w, preferred_element_type=dtype), devices=1)
    np.testing.assert_array_equal(product(x, w), np.inner(x.astype(int), w).astype(dtype))


@pytest.mark.parametrize("size, stride", [(2, 2), (3, 2), (7, 3), (2, 5), (16, 16), (4, 100)])
def test_max_pool_gradient_takes_the_first_of_equals(size, stride):
    def pool(x):
        padding = (size - 1, 0), (1, size // 2)
        pooled = jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (size,) * 2, (stride, 2), padding)
        return (pooled * pooled).sum()

    x = np.random.default_rng(0).integers(5, size=(37, 19)).astype(np.float32)
    split = shardopt.jit(jax.grad(pool), mesh={"x": 3}, in_shardings=(jax.P("x"),))
    np.testing.assert_array_equal(split(x), jax.grad(pool)(x))
