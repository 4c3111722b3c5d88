"""Ops that only XLA runs."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from agreement import MESH, SLOW, assert_agrees, list_kinds
from jax import lax
from jax.experimental import io_callback
from jax.experimental import pallas as pl
from jax.experimental.custom_partitioning import custom_partitioning
from jax.sharding import PartitionSpec as P

import shardopt

on_xla = partial(shardopt.jit, backend="xla", cluster=SLOW, mesh=MESH)
ROWS = P(("x", "y"))


def positive(a):
    return a @ a.mT + 4 * jnp.eye(a.shape[-1])


def filter_rows(a):
    spectrum = jnp.fft.rfft(a)
    return jnp.fft.irfft(
        jnp.conj(spectrum) * jnp.exp(1j * jnp.arange(spectrum.shape[-1])) / (spectrum + 9)
    )


BATCHED = {
    "solve": lambda a: jnp.linalg.solve(positive(a), a),
    "cholesky": lambda a: jnp.linalg.cholesky(positive(a)),
    "eigenvalues": lambda a: jnp.linalg.eigvalsh(positive(a)),
    "qr": lambda a: jnp.linalg.qr(a)[1],
    "gradient of a determinant": jax.grad(lambda a: jnp.linalg.slogdet(positive(a))[1].sum()),
    "filter": filter_rows,
    "gradient of a filter": jax.grad(lambda a: (filter_rows(a) ** 2).sum()),
    "complex result": lambda a: jnp.fft.fft2(a) @ (a + 1j),
    "complex loop": lambda a: lax.fori_loop(0, 3, lambda _, z: z * z / 9 + a, a * 1j).real,
}


@pytest.mark.parametrize("name", BATCHED)
def test_a_batch_stays_split(draw, name):
    a = draw(16, 4, 4)
    sharded = on_xla(BATCHED[name], in_shardings=ROWS, out_shardings=ROWS)
    assert_agrees(sharded(a), jax.jit(BATCHED[name])(a), 2e-4)
    assert list_kinds(sharded, a) == []


def test_a_transform_along_a_split_dimension(draw):
    z = draw(16, 8) + 1j * draw(16, 8)
    sharded = on_xla(partial(jnp.fft.ifft, axis=0), in_shardings=ROWS)
    assert_agrees(sharded(z), jnp.fft.ifft(z, axis=0))
    assert set(list_kinds(sharded, z)) == {"all_to_all"}


def test_a_call_without_a_rule_runs_whole(draw):
    def function(x):
        return jax.pure_callback(lambda x: np.cumsum(x, 0), x, x * 2) + 1

    x = draw(8, 3)
    with pytest.warns(UserWarning, match="kernels_checks.py.*callback.*runs whole"):
        assert_agrees(on_xla(function, in_shardings=ROWS)(x), function(x))


@pytest.mark.parametrize("ordered", [False, True])
def test_prints_come_once_and_in_order(capsys, ordered):
    def function(x):
        def body(i, x):
            jax.debug.print("{} {}", i, x.sum(), ordered=ordered)
            return x + 1

        x = lax.fori_loop(0, 2, body, x)
        jax.debug.print("end {}", x.max(), ordered=ordered)
        return x

    sharded = on_xla(function, in_shardings=ROWS, donate_argnums=0)

    @jax.jit
    def outer(x):
        jax.debug.callback(lambda: None)
        sharded(x)

    for call in sharded, outer:
        call(np.arange(8))
        jax.effects_barrier()
        assert capsys.readouterr().out.splitlines() == ["0 28", "1 36", "end 9"]


def test_every_device_gets_the_result_of_one_effect():
    calls = []

    def take(x):
        calls.append(x)
        return x * len(calls)

    y = on_xla(lambda x: io_callback(take, x, x) + x, in_shardings=ROWS)(np.arange(8))
    assert_agrees(y, 2 * jnp.arange(8))
    assert len(calls) == 1


def test_each_device_runs_a_kernel_of_its_region(draw):
    seen = []

    def per_device(a):
        jax.debug.callback(lambda i: seen.append(int(i)), lax.axis_index(("x", "y")))
        return jax.pure_callback(lambda a: a[::-1], a, a) + jnp.linalg.inv(positive(a))

    function = jax.shard_map(per_device, mesh=MESH, in_specs=ROWS, out_specs=ROWS, check_vma=False)
    a = draw(24, 3)
    have = on_xla(function)(a)
    jax.effects_barrier()
    assert sorted(seen) == list(range(8))
    assert_agrees(have, jax.jit(function)(a))
    assert list_kinds(on_xla(function), a) == []


def test_pallas(draw):
    def kernel(x, y):
        y[...] = x[...] * 2

    def double(x):
        block = pl.BlockSpec((2, 4), lambda i: (i, 0))
        shape = jax.ShapeDtypeStruct(x.shape, x.dtype)
        return pl.pallas_call(
            kernel, shape, grid=(len(x) // 2,), in_specs=[block], out_specs=block, interpret=True
        )(x)

    function = jax.shard_map(double, mesh=MESH, in_specs=ROWS, out_specs=ROWS, check_vma=False)
    x = draw(32, 4)
    assert_agrees(on_xla(function)(x), x * 2)


def test_custom_partitioning_splits_a_kernel_by_its_rule(draw):
    shapes = set()

    def on_host(x):
        shapes.add(x.shape)
        return np.sort(x)

    def kernel(x):
        return jax.pure_callback(on_host, x, x)

    def partition(mesh, arguments, result):
        return mesh, kernel, result.sharding, (arguments[0].sharding,)

    function = custom_partitioning(kernel)
    function.def_partition(partition, sharding_rule="i j -> i j", need_replication_factors=("j",))
    x = draw(16, 5)
    sharded = on_xla(
        lambda x: function(lax.with_sharding_constraint(x * 2, ROWS)) + 1,
        in_shardings=ROWS,
        out_shardings=ROWS,
    )
    assert_agrees(sharded(x), np.sort(x * 2) + 1)
    assert shapes == {(2, 5)} and list_kinds(sharded, x) == []


def test_the_function_is_traced_for_its_platform(draw):
    x = draw(8)
    function = on_xla(lambda x: lax.platform_dependent(x, cpu=jnp.sin, default=jnp.cos))
    assert_agrees(function(x), np.sin(x))
