"""How a function on XLA is called, and what its module holds."""

import re
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from agreement import MESH, SLOW, assert_agrees
from jax import lax
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

import shardopt

on_xla = partial(shardopt.jit, backend="xla", cluster=SLOW)


def predict(params, x):
    for layer in params:
        x = jnp.tanh(x @ layer)
    return x


def train(params, x):
    loss, grads = jax.value_and_grad(lambda p: jnp.mean(predict(p, x) ** 2))(params)
    return jax.tree.map(jnp.subtract, params, grads), loss


def test_a_loop_keeps_its_state_in_place(draw):
    step = on_xla(train, donate_argnums=0, memory_budget="100KiB")
    ours = theirs = [draw(128, 128) / 9, draw(128, 128) / 9]
    x = draw(16, 128)
    for _ in range(3):
        before = ours
        ours, loss = step(ours, x)
        theirs, wanted = train(theirs, x)
    assert_agrees((ours, loss), (theirs, wanted))
    assert isinstance(loss, jax.Array) and len(loss.sharding.device_set) == 8
    assert all(old.is_deleted() for old in before) and not ours[0].is_fully_replicated
    assert "input_output_alias" in step.lower(ours, x).compile().as_text()


def test_the_devices_are_those_of_the_mesh(draw):
    mesh = Mesh(np.array(jax.devices())[[7, 2, 5, 0]], "x")
    x = draw(8, 4)
    y = on_xla(partial(jnp.cumsum, axis=0), mesh=mesh, in_shardings=P("x"), out_shardings=P("x"))(x)
    assert y.sharding == NamedSharding(mesh, P("x"))
    assert_agrees(y, x.cumsum(0))
    assert on_xla(jnp.sin, devices=jax.devices()[5:])(x).devices() == set(jax.devices()[5:])
    with pytest.raises(ValueError, match="needs 16 devices, but JAX has 8"):
        on_xla(jnp.sin, devices=16)(x)


def test_an_uneven_split_stays_inside(draw):
    x, w = draw(6, 7), draw(7, 5)
    specs = P(("x", "y")), P(None, "y")
    function = on_xla(jnp.matmul, mesh=MESH, in_shardings=specs, out_shardings=P(("x", "y")))
    y = function(x, w)
    assert_agrees(y, x @ w)
    assert y.sharding.spec == P("x") and function.partition_specs(x, w).in_specs == (P("x"), P())
    assert "only even shards" in function.report(x, w).text


def test_a_split_array_stays_so_and_another_is_moved(draw):
    x = draw(8, 8)
    function = on_xla(jnp.sin, mesh=MESH)
    split = jax.device_put(x, NamedSharding(MESH, P(None, "y")))
    assert_agrees(function(split), np.sin(x))
    assert function.partition_specs(x).in_specs == (P(None, "y"),)
    assert_agrees(function(jax.device_put(x, jax.devices()[3])), np.sin(x))


def test_explicit_axes(draw):
    mesh = jax.make_mesh((2, 4), ("x", "y"))
    x = jax.device_put(draw(8, 8), NamedSharding(mesh, P("x")))
    function = on_xla(lambda x: jax.sharding.reshard(x * 2, P(None, "y")), mesh=mesh)
    with jax.set_mesh(mesh):
        y = jax.jit(lambda x: function(x) + 1)(x)
    assert jax.typeof(y).sharding.spec == P(None, "y")
    assert_agrees(y, np.asarray(x) * 2 + 1)


def test_inside_jit(draw):
    params, x = [draw(16, 16), draw(16, 16)], draw(8, 16)
    first = on_xla(predict, mesh={"a": 8}, in_shardings=(None, P("a")))
    second = on_xla(predict, mesh={"b": 4, "c": 2}, in_shardings=(P("b", "c"), None))

    def outer(params, x):
        closing = on_xla(lambda y: y + x)
        y = lax.fori_loop(0, 2, lambda _, y: first(params, y), x * 2)
        return closing(second(params, y))

    want = predict(params * 3, x * 2) + x
    assert_agrees(jax.jit(outer)(params, x), want, 1e-3)
    for transform in jax.grad, jax.vmap:
        with pytest.raises(TypeError, match="before shardopt.jit"):
            transform(lambda x: first(params, x * jnp.ones((8, 16))).sum())(x)


@pytest.mark.parametrize("unused", [jax.random.key(0), np.complex64(1)])
def test_a_plan_may_split_the_words_of_a_key(draw, unused):
    x = draw(256, 256)
    have, _ = on_xla(lambda x, unused: (x @ x.T, unused), devices=4)(x, unused)
    np.testing.assert_allclose(have, x @ x.T, atol=1e-3)
    np.testing.assert_allclose(on_xla(lambda x, _: x @ x.T, devices=4)(x, unused), have, atol=1e-3)


def test_keys_numbers_statics_constants_and_refs(draw):
    table, count = draw(64, 64), jax.new_ref(jnp.zeros((), device=NamedSharding(MESH, P())))

    def function(key, scale, *, rows, extra):
        count[...] += 1
        key, other = jax.random.split(key)
        return {"key": key, "y": jax.random.normal(other, (rows, 64)) @ table * scale + extra}

    sharded = on_xla(function, static_argnames="rows")
    have = sharded(jax.random.key(1), 2.0, rows=8, extra=np.uint8(200))
    want = function(jax.random.key(1), 2.0, rows=8, extra=np.uint8(200))
    assert have["key"] == want["key"] and count[...] == 2
    assert_agrees(have["y"], want["y"])


def test_lower_takes_shapes_and_keeps_lines(draw):
    params, x = [draw(16, 16)], draw(8, 16)
    shapes = jax.eval_shape(lambda *arguments: arguments, params, x)
    lowered = on_xla(predict).lower(*shapes)
    assert isinstance(lowered, jax.stages.Lowered)
    assert lowered.as_text().count("sdy.manual_computation") == 1
    assert f'calls_checks.py":{predict.__code__.co_firstlineno + 2}:' in lowered.as_text(
        debug_info=True
    )
    assert_agrees(lowered.compile()(params, x), predict(params, x))
    with pytest.raises(TypeError, match="needs values"):
        on_xla(predict)(*shapes)


def test_recomputation_survives_and_nothing_else_gets_a_barrier(draw):
    params, x = [draw(32, 32) for _ in range(3)], draw(16, 32)

    def gradient(wrap):
        layer = wrap(lambda w, x: jnp.sin(x @ w))
        return jax.grad(lambda p, x: layer(p[2], layer(p[1], layer(p[0], x))).var())

    plain, again = (
        on_xla(gradient(wrap), mesh=MESH, in_shardings=(P(), P("x")), plan="propagate").lower(
            params, x
        )
        for wrap in (lambda f: f, jax.checkpoint)
    )
    assert [one.as_text().count("optimization_barrier") for one in (plain, again)] == [0, 3]
    assert_agrees(again.compile()(params, x), plain.compile()(params, x))


def test_microbatches(draw):
    params, x = [draw(16, 16) / 4], draw(32, 16)
    step = on_xla(train, microbatches=4)
    assert "stablehlo.while" in step.lower(params, x).as_text()
    assert_agrees(step(params, x), train(params, x))


@pytest.mark.parametrize("groups", [1, 2])
def test_convolutions_and_pooling_stay_what_they_are(draw, groups):
    def loss(w, x):
        numbers = "NHWC", "HWIO", "NHWC"
        y = lax.conv_general_dilated(x, w, (2, 1), "SAME", None, (1, 2), numbers, groups)
        return jnp.sum(
            lax.reduce_window(y, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME") ** 2
        )

    w, x = draw(3, 3, 4 // groups, 6), draw(2, 32, 9, 4)
    gradient = jax.grad(loss, (0, 1))
    sharded = on_xla(gradient, mesh=MESH, in_shardings=(P(), P("x", "y")), plan="propagate")
    text = sharded.lower(w, x).as_text()
    assert text.count("stablehlo.convolution") == 3 and "collective_permute" in text
    assert "stablehlo.gather" not in text
    assert_agrees(sharded(w, x), gradient(w, x))


def test_a_scan_slices_its_stacks(draw):
    def loss(stack, x):
        return lax.scan(lambda x, w: (jnp.tanh(x @ w), None), x, stack)[0].sum()

    stack, x = draw(3, 16, 16) / 4, draw(8, 16)
    sharded = on_xla(jax.grad(loss))
    text = sharded.lower(stack, x).as_text()
    assert "dynamic_update_slice" in text and not re.search(r"stablehlo\.(gather|scatter)", text)
    assert_agrees(sharded(stack, x), jax.grad(loss)(stack, x))


def test_a_large_result_is_gathered_in_parts():
    x = np.arange(4096 * 8192, dtype="i4").reshape(4096, 8192)
    gather = on_xla(
        lambda x: x, devices=2, mesh={"x": 2}, in_shardings=P(None, "x"), out_shardings=P()
    )
    assert "stablehlo.while" in gather.lower(x).as_text()
    assert np.array_equal(gather(x), x)


def test_jit_options_send_people_here(draw):
    with pytest.warns(UserWarning, match='backend="xla"'):
        shardopt.jit(jnp.sin, devices=2).partition_specs(draw(4)).jit_options(jax.devices()[:2])
