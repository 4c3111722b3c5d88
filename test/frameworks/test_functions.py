"""What a JAX function may take and give."""

from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AbstractMesh, NamedSharding
from jax.sharding import PartitionSpec as P

import shardopt

Pair = namedtuple("Pair", "first second")


def layer(x, w):
    return jnp.tanh(x @ w)


def assert_same(have, want, tolerance=1e-5):
    assert jax.tree.structure(have) == jax.tree.structure(want)
    for ours, theirs in zip(jax.tree.leaves(have), jax.tree.leaves(want), strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        ours, theirs = np.asarray(ours, np.float64), np.asarray(theirs, np.float64)
        np.testing.assert_allclose(ours, theirs, tolerance, tolerance)


def list_kinds(counters):
    return [collective["kind"] for collective in counters["collectives"]]


def test_chooses_a_mesh_and_splits_the_work(draw):
    assert jax.device_count() == 1
    x, w = draw(64, 128), draw(128, 256) / 8
    sharded = shardopt.jit(layer, devices=4)
    assert_same(sharded(x, w), layer(x, w))
    assert sharded.last_step()["matmul_flops"] == 2 * 64 * 128 * 256 // 4


def test_compiles_once_for_each_shape_and_static_value(draw):
    @shardopt.jit(devices=2, static_argnames="power")
    def lift(x, power):
        """Raises x."""
        return x**power

    x = draw(6)
    for count, (args, kwargs) in enumerate([((x, 2), {}), ((x[:3], 2), {}), ((x,), {"power": 3})]):
        for _ in range(2):
            assert_same(lift(*args, **kwargs), lift.__wrapped__(*args, **kwargs))
        assert lift.counters.compilations == count + 1
    assert (lift.__name__, lift.__doc__) == ("lift", "Raises x.")


def test_takes_and_gives_pytrees(draw):
    def mix(tree, unused, /, scale, *, flag, empty):
        x = tree["pair"].first * scale + tree["list"][0]
        return {"x": jnp.where(flag, x, 0), "same": tree["pair"].second}, None, [7, empty, x, x]

    tree = {"pair": Pair(draw(5, 3), np.arange(7, dtype=np.uint8) + 200), "list": [jnp.ones(3)]}
    arguments = (tree, draw(9).astype(np.float64))
    keywords = {"scale": 2, "flag": True, "empty": draw(0, 2)}
    specs = {"pair": P("x"), "list": None}, None, P()
    sharded = shardopt.jit(mix, mesh={"x": 4}, in_shardings=specs)
    have = sharded(*arguments, **keywords)
    assert_same(have, jax.jit(mix)(*arguments, **keywords))
    assert sharded.partition_specs(*arguments, **keywords).in_specs[0]["pair"] == (P("x"), P("x"))
    # Another number is the same shape.
    assert_same(sharded(*arguments, **keywords | {"scale": 0})[0]["x"], jnp.ones((5, 3)))
    assert sharded.counters.compilations == 1


def test_takes_nothing_and_gives_nothing():
    assert_same(shardopt.jit(lambda: jnp.arange(5), devices=2)(), jnp.arange(5))
    assert shardopt.jit(lambda x: None, devices=1)(1.0) is None


def test_keeps_bf16_under_a_python_scalar(draw):
    x = jnp.asarray(draw(7, 5), jnp.bfloat16).T
    sharded = shardopt.jit(jnp.multiply, mesh={"x": 2}, in_shardings=(P("x"), None))
    assert_same(sharded(np.asarray(x)[::-1], 1.5), x[::-1] * 1.5, tolerance=0)


def test_follows_x64():
    sharded = shardopt.jit(lambda x: x + 1e-12, devices=2)
    assert sharded(np.ones(3)).dtype == np.float32
    with jax.enable_x64():
        assert sharded(np.ones(3))[0] == 1 + 1e-12


def test_draws_the_same_random_numbers():
    def sample(key):
        key, other = jax.random.split(key)
        return key, jax.random.bits(other, (9, 4))

    sharded = shardopt.jit(sample, mesh={"x": 4}, out_shardings=(P(), P("x")))
    ours = theirs = jax.random.key(3)
    for _ in range(2):
        (ours, have), (theirs, want) = sharded(ours), sample(theirs)
        assert ours == theirs and (have == np.asarray(want)).all()


def test_places_a_large_constant_once(draw):
    w, x = draw(64, 64), draw(2, 64)
    bias = jnp.arange(64.0)
    sharded = shardopt.jit(lambda x: x @ w + bias, devices=2)
    for _ in range(3):
        assert_same(sharded(x), x @ w + bias)
    assert sharded.counters.bytes_to_ranks == w.nbytes + 3 * x.nbytes
    assert len(sharded.partition_specs(x).in_specs) == 1


@pytest.mark.parametrize(
    ("specs", "kinds"),
    [((P(None, "x"), P("x"), P()), ["all_reduce"]), ((P(), P(None, "x"), P(None, "x")), [])],
    ids=["row", "column"],
)
def test_splits_sizes_that_do_not_divide(draw, specs, kinds):
    x, w = draw(3, 13), draw(13, 9)
    options = {"in_shardings": specs[:2], "out_shardings": specs[2], "plan": "propagate"}
    sharded = shardopt.jit(layer, mesh={"x": 4}, **options)
    assert_same(sharded(x, w), layer(x, w))
    assert list_kinds(sharded.last_step()) == list_kinds(sharded.report(x, w)) == kinds


def test_obeys_constraints_within_the_function(draw):
    mesh = AbstractMesh((2, 2), ("a", "b"))

    def turn(x):
        x = jax.lax.with_sharding_constraint(jnp.sin(x), P("a", "b"))
        return jax.lax.with_sharding_constraint(x * 2, P(P.UNCONSTRAINED, "a"))

    x = draw(5, 7)
    sharded = shardopt.jit(turn, mesh=mesh, in_shardings=NamedSharding(mesh, P("a", "b")))
    result = sharded(x)
    assert_same(result, np.sin(x) * 2)
    assert list(result.spec)[1] == "a" and sharded.last_step()["collectives"]


def test_ignores_the_callers_mesh():
    with jax.set_mesh(jax.make_mesh((1,), ("other",))):
        assert shardopt.jit(jnp.negative, mesh={"x": 2}, in_shardings=P("x"))(np.ones(3))[2] == -1


def test_shards_an_argument_that_is_passed_by_name(draw):
    sharded = shardopt.jit(layer, mesh={"x": 2}, in_shardings=(P("x"), P()))
    plan = sharded.partition_specs(w=draw(4, 4), x=draw(4, 4))
    assert plan.keyword_specs == {"x": P("x"), "w": P()}


def test_takes_a_concrete_mesh():
    sharded = shardopt.jit(jnp.negative, mesh=jax.make_mesh((1,), ("x",)), in_shardings=P("x"))
    assert list(sharded(np.arange(3))) == [0, -1, -2]


def test_keeps_threads_apart(draw):
    sharded, xs = shardopt.jit(lambda x: x.sum(), mesh={"x": 2}, in_shardings=P("x")), draw(40, 6)
    with ThreadPoolExecutor(4) as pool:
        sums = list(pool.map(lambda x: float(sharded(x)), xs))
    np.testing.assert_allclose(sums, xs.sum(1), atol=1e-5)
    assert sharded.counters.compilations == 1


def test_follows_a_setting_that_changes_random_numbers():
    def sample(key):
        return jax.random.uniform(key, (4,))

    sharded, key = shardopt.jit(sample, devices=2), jax.random.key(0)
    for is_on in True, False:
        with jax.threefry_partitionable(is_on):
            np.testing.assert_array_equal(sharded(key), sample(key))


def test_binds_a_method():
    class Scale:
        factor = 3

        @shardopt.jit(devices=2, static_argnums=0)
        def apply(self, x):
            return self.factor * x

    np.testing.assert_array_equal(Scale().apply(np.arange(2)), [0, 3])


def test_reads_and_updates_a_ref_that_it_closes_over():
    total = jax.new_ref(jnp.zeros(4))

    def accumulate(x):
        total[...] += x
        return 2 * total[...]

    sharded = shardopt.jit(accumulate, devices=2)
    assert list(sharded(jnp.ones(4))) == [2] * 4
    total[0] = 10.0
    assert list(sharded(jnp.ones(4))) == [22, 4, 4, 4]
    assert list(total[...]) == [11, 2, 2, 2] and sharded.counters.compilations == 1


@pytest.mark.parametrize(
    "function",
    [
        lambda x: jax.random.normal(jax.random.key(0), x.shape) + x,
        lambda x: jax.nn.gelu(x, approximate=False),
        lambda x: jnp.log2(jnp.exp2(x) + 1),
        lambda x: jax.lax.lgamma(x * x + 1) + jax.lax.digamma(x * x + 1),
        lambda x: jax.lax.approx_max_k(x, 2),
        lambda x: jax.lax.approx_min_k(x, 2, reduction_dimension=0),
        lambda x: jax.device_put(
            jax.device_put(2 * x, jax.memory.Space.Host), jax.memory.Space.Device
        ),
    ],
)
def test_runs_what_releases_of_jax_lower_differently(function, draw):
    x = draw(6, 5)
    assert_same(shardopt.jit(function, mesh={"x": 2}, in_shardings=P("x"))(x), jax.jit(function)(x))


def test_sends_bf16_terms_in_f32_on_request():
    x = jnp.bfloat16([[256, 1, -256, 0]])
    options = {"mesh": {"x": 2}, "in_shardings": P(None, "x"), "plan": "propagate"}
    sharded = shardopt.jit(lambda x: x @ jnp.ones(4, x.dtype), partial_sums="f32", **options)
    assert sharded(x)[0] == 1


@pytest.mark.parametrize("size", [3, 300, 5000])
@pytest.mark.parametrize("wrap", [lambda function: function, jax.jit])
def test_closes_over_a_constant_of_any_size(size, wrap, draw):
    x, constant = draw(size), draw(size)
    function = wrap(lambda x: x - constant)
    assert_same(shardopt.jit(function, devices=2)(x), jnp.asarray(x - constant))
