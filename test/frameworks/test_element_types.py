"""Floats of 8 bits, integers of 4, and complex numbers."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import shardopt
from shardopt import P

FLOATS = [jnp.float8_e4m3fn, jnp.float8_e5m2]
NARROW = [*FLOATS, jnp.int4, jnp.uint4]
BACKENDS = ["cpu", "xla"]


def shard(function, *specs, backend="cpu", **options):
    mesh = {"x": 1 if backend == "xla" else 4}
    return shardopt.jit(function, mesh=mesh, in_shardings=specs, backend=backend, **options)


@pytest.mark.parametrize("dtype", FLOATS)
def test_every_code_converts_and_rounds_as_in_numpy(dtype):
    codes = np.arange(256, dtype="u1").view(dtype)
    values = codes.astype("f4")
    np.testing.assert_array_equal(shard(lambda a: a.astype("f4"), P("x"))(codes), values)
    finite = np.sort(values[np.isfinite(values)])
    ties = (finite[1:] + finite[:-1]) / 2
    wide = np.concatenate([values, ties, ties * 1.001, ties * 0.999, finite * 1.07, finite * 9])
    have = np.asarray(shard(lambda a: a.astype(dtype), P("x"))(wide))
    np.testing.assert_array_equal(have.astype("f4"), wide.astype(dtype).astype("f4"))


@pytest.mark.parametrize("dtype", NARROW)
def test_weights_travel_narrow(dtype, draw):
    x, w = draw(4096, 32), (abs(draw(32, 16)) * 2).clip(0, 7).astype(dtype)
    sharded = shard(lambda x, w: x @ w.astype(x.dtype), P("x"), P("x"), out_shardings=P("x"))
    np.testing.assert_allclose(sharded(x, w), x @ w.astype("f4"), atol=1e-3)
    (call,) = sharded.last_step()["collectives"]
    assert call["bytes"] == w.size // (1 if dtype in FLOATS else 2)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("types", [FLOATS[:1] * 2, FLOATS, [jnp.int4] * 2])
def test_products_accumulate_wide(types, backend, draw):
    wide = "float32" if types[0] in FLOATS else "int32"
    a, b = ((draw(16, 64) * 2).clip(-7, 7).astype(dtype) for dtype in types)

    def multiply(a, b):
        return jax.lax.dot_general(a, b, (((1,), (1,)), ((), ())), preferred_element_type=wide)

    have = shard(multiply, P(None, "x"), P(None, "x"), backend=backend)(a, b)
    np.testing.assert_allclose(have, a.astype(wide) @ b.astype(wide).T, atol=1e-4)


def test_products_are_priced_at_their_own_rate():
    def plan(dtype):
        a = jax.ShapeDtypeStruct((16384, 16384), dtype)
        multiply = shard(
            lambda a, b: jnp.dot(a, b, preferred_element_type="f4"), P("x"), P(), cluster="h100"
        )
        return multiply.report(a, a)["step_seconds"]

    assert plan(jnp.float8_e4m3fn) < 0.6 * plan(jnp.bfloat16)


@pytest.mark.parametrize("dtype", [*FLOATS, jnp.int4])
def test_split_tables_and_extremes(dtype, draw):
    table, ids = (-abs(draw(64, 6)) * 2).clip(-7, -1).astype(dtype), np.array([63, 0, 17, 40], "i4")
    sharded = shard(lambda t, i: (t[i], t.max(0), t + t), P("x"), P(), plan="propagate")
    wide = table.astype("f4")
    doubled = (2 * wide).astype("i4" if dtype == jnp.int4 else "f4").astype(dtype)
    for have, want in zip(sharded(table, ids), (wide[ids], wide.max(0), doubled), strict=True):
        np.testing.assert_array_equal(np.asarray(have).astype("f4"), want.astype("f4"))


def test_complex_arguments_results_and_functions(draw):
    z, w = (draw(8, 6) + 1j * draw(8, 6) for _ in range(2))
    z[0, 0], w[0, 1] = 0, 1e30 + 1e30j

    def mix(z, w):
        return jnp.exp(z) / w, abs(z), abs(w), jnp.log(w) * z.conj()

    for have, want in zip(shard(mix, P("x"), P("x"))(z, w), mix(z, w), strict=True):
        np.testing.assert_allclose(have, want, rtol=1e-5, atol=1e-6)
