"""`shard_map` regions, on XLA and on our own runtime."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from agreement import MESH, SLOW, assert_agrees, list_kinds
from jax import lax
from jax.sharding import PartitionSpec as P

import shardopt

GRID, ROWS = P("x", "y"), P(("x", "y"))
RING = [(i, (i + 1) % 4) for i in range(4)]


def region(function, in_specs=GRID, out_specs=GRID, **options):
    return jax.shard_map(function, mesh=MESH, in_specs=in_specs, out_specs=out_specs, **options)


def ring_product(a):
    def step(state, i):
        total, block = state
        column = (lax.axis_index("y") - i) % 4
        total = lax.dynamic_update_slice_in_dim(total, a @ block.T, column * len(a), 1)
        return (total, lax.ppermute(block, "y", RING)), None

    zeros = lax.pcast(jnp.zeros((len(a), 4 * len(a))), "y", to="varying")
    return lax.scan(step, (zeros, a), jnp.arange(4))[0][0]


def own_way(a):
    me = lax.axis_index("y")
    a = lax.switch(me, [jnp.sin, jnp.cos, jnp.negative], a)
    return lax.while_loop(lambda s: s[0] > 0, lambda s: (s[0] - 1, s[1] * 2), (me, a))[1]


def local_ops(a):
    order = jnp.argsort(a[:, 0])
    b = jnp.concatenate([a[order][1::2], jnp.cumsum(a, 0)[::-2]]).at[order[:2]].add(jnp.argmax(a))
    return jnp.pad(b.reshape(-1)[3:], (1, 2)).reshape(a.shape) + jnp.convolve(a[0], a[1], "same")


def nested(a):
    inner = jax.shard_map(
        lambda b: lax.psum(b, "y"), in_specs=P(None, "y"), out_specs=P(), axis_names={"y"}
    )
    return inner(a * lax.axis_index("x"))


def attend(a):
    q = a.reshape(1, -1, 2, 2)
    return shardopt.attention(q, q, q, is_causal=True).reshape(a.shape)


HALVES = [[0, 3], [2, 1]]
# Each with its collectives, where those are the same in any good plan.
REGIONS = {
    "psum": (region(lambda a: lax.psum(a, "y"), out_specs=P("x")), ["all_reduce"]),
    "pmax": (region(lambda a: lax.pmax(a, ("y", "x")), out_specs=P()), ["all_reduce"]),
    "all_gather": (
        region(lambda a: lax.all_gather(a, ("y", "x"), axis=1, tiled=True)),
        ["all_gather"],
    ),
    "psum_scatter": (region(lambda a: lax.psum_scatter(a, "y", tiled=True)), ["reduce_scatter"]),
    "all_to_all": (region(lambda a: lax.all_to_all(a, "y", 0, 1, tiled=True)), ["all_to_all"]),
    "ring": (region(lambda a: lax.ppermute(a, "y", RING)), ["collective_permute"]),
    "shift": (region(lambda a: lax.ppermute(a, ("x", "y"), [(0, 5), (5, 2)])), None),
    "groups": (
        region(lambda a: lax.all_gather(a, "y", axis_index_groups=HALVES, tiled=True)),
        None,
    ),
    "axis_index": (region(lambda a: a + lax.axis_index("x"), P("x"), P("x")), []),
    "local ops": (region(local_ops), []),
    "attention": (region(attend), []),
    "own way": (region(own_way), None),
    "ring product": (region(ring_product, P("y"), P("y")), ["collective_permute"]),
    "unchecked": (
        region(lambda a: lax.all_gather(a, "y").sum(0), out_specs=P("x"), check_vma=False),
        None,
    ),
    "partly manual": (
        region(lambda a: lax.psum(a.T @ a, "x"), P("x"), P(), axis_names={"x"}),
        None,
    ),
    "nested": (region(nested, P("x"), P("x"), axis_names={"x"}), None),
    "gradient": (jax.grad(lambda a: region(ring_product, P("y"), P("y"))(a).var()), None),
}


@pytest.mark.parametrize("backend", ["cpu", "xla"])
@pytest.mark.parametrize("name", REGIONS)
def test_agrees_with_jax(draw, name, backend):
    function, kinds = REGIONS[name]
    a = draw(16, 16)
    sharded = shardopt.jit(function, mesh=MESH, backend=backend)
    assert_agrees(sharded(a), jax.jit(function)(a))
    assert kinds is None or list_kinds(sharded, a) == kinds


@pytest.mark.parametrize(
    "options", [{"devices": 8}, {"mesh": {"x": 2, "y": 4}, "plan": "propagate"}]
)
def test_with_other_options(draw, options):
    function, kinds = REGIONS["psum"]
    sharded, a = shardopt.jit(function, **options), draw(16, 16)
    assert_agrees(sharded(a), jax.jit(function)(a))
    assert list_kinds(sharded, a) == kinds


def test_automatic_axes_share_the_work():
    function = region(
        lambda a, w: lax.psum(a @ w, "x"), (P(None, "x"), P("x")), P(), axis_names={"x"}
    )
    a = np.ones((64, 64), "f4")
    report = shardopt.jit(function, mesh=MESH, cluster=SLOW).report(a, a)
    assert report["matmul_flops"] == 2 * 64**3 / 8
