"""Values that stay on the ranks, and what must never be served stale."""

import copy
import gc
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import PartitionSpec as P

import shardopt

MESH = {"x": 2}


def descend(params, x):
    return {"w": params["w"] - 0.01 * x.T @ (x @ params["w"])}, x.sum()


def run_loop(step, w, x, count=4):
    history = [{"w": w}]
    for _ in range(count):
        history.append(step(history[-1], x)[0])
    return history


@pytest.fixture(scope="module")
def double():
    return shardopt.jit(lambda x: 2 * x, mesh=MESH, in_shardings=P("x"), out_shardings=P("x"))


@pytest.fixture(scope="module")
def add():
    return shardopt.jit(lambda x, y: x + y, mesh=MESH, in_shardings=P("x"), donate_argnums=0)


def test_a_loop_that_donates_copies_no_weights(draw):
    w, x = draw(32, 32), draw(8, 32)
    step = shardopt.jit(descend, mesh=MESH, in_shardings=(None, P("x")), donate_argnums=0)
    last = run_loop(step, w, x)[-1]
    assert step.counters == shardopt.Counters(
        compilations=1, bytes_to_ranks=w.nbytes + 4 * x.nbytes, bytes_copied_within_ranks=4 * 4
    )
    np.testing.assert_allclose(last["w"], run_loop(descend, w, x)[-1]["w"], atol=1e-5)


def test_a_loop_that_does_not_donate_keeps_every_value_on_the_ranks(draw):
    # Left alone, the planner would split the new weights, which halves their reduction.
    w, x = draw(64, 64), draw(512, 64) / 8
    step = shardopt.jit(descend, mesh=MESH, in_shardings=(P(), P("x")))
    history = run_loop(step, w, x)
    assert (step.counters.compilations, step.counters.bytes_from_ranks) == (1, 0)
    for have, want in zip(history, run_loop(descend, w, x), strict=True):
        np.testing.assert_allclose(have["w"], want["w"], atol=1e-5)


def test_a_result_that_is_fed_back_gets_its_arguments_sharding(draw):
    w, x = draw(64, 64), draw(512, 64) / 8
    step = shardopt.jit(
        lambda w, x: descend({"w": w}, x)[0]["w"], mesh=MESH, in_shardings=(P(), P("x"))
    )
    specs, have = [], w
    for _ in range(4):
        have = step(have, x)
        specs.append(have.spec)
    assert specs[0] != shardopt.P() and specs[1:] == [shardopt.P()] * 3
    assert (step.counters.compilations, step.counters.bytes_from_ranks) == (2, w.nbytes)
    np.testing.assert_allclose(have, run_loop(descend, w, x)[-1]["w"], atol=1e-5)


def test_another_function_takes_an_array_where_it_lies(double, draw):
    x = draw(5, 4)
    total = shardopt.jit(jnp.sum, devices=2)
    np.testing.assert_allclose(total(double(x)), 2 * x.sum(), rtol=1e-5)
    assert total.counters.bytes_to_ranks == 0


def test_a_part_of_an_axis_carries_over_to_the_next_function():
    options = {"mesh": {"x": 4}, "plan": "propagate"}
    fold = shardopt.jit(lambda x: x.reshape(2, 4), in_shardings=P("x"), **options)
    negate = shardopt.jit(lambda x: -x, **options)
    assert negate(fold(np.arange(8))).tolist() == [[0, -1, -2, -3], [-4, -5, -6, -7]]
    assert negate.counters.bytes_to_ranks == 0 and not fold.last_step()["collectives"]


def test_an_array_moves_once_to_another_sharding(double, draw):
    x = draw(5, 4)
    doubled, negate = (
        double(x),
        shardopt.jit(lambda x: -x, mesh={"y": 3}, in_shardings=P(None, "y")),
    )
    for _ in range(2):
        assert (negate(doubled) == -2 * x).all()
    assert negate.counters.bytes_to_ranks == x.nbytes


def test_sees_a_change_in_place(double, draw):
    x = draw(5, 4)
    before = double(x)
    x[2] = 0
    assert not double(x)[2].any() and before[2].all()


def test_place_takes_a_copy_and_sends_it_once(double, draw):
    x = draw(5, 4)
    expected, placed = 2 * x, shardopt.place({"x": x})
    x[:] = 0
    sent = double.counters.bytes_to_ranks
    for _ in range(3):
        assert (double(placed["x"]) == expected).all()
    assert double.counters.bytes_to_ranks == sent + x.nbytes


def test_a_donated_array_is_refused_and_its_copies_are_not(add, draw):
    x = draw(5, 4)
    first = add(x, x)
    copies = copy.copy(first), copy.deepcopy(first), pickle.loads(pickle.dumps(first))
    second = add(first, x)
    assert first.is_donated and repr(first) == "Array(float32[5, 4], donated)"
    with pytest.raises(shardopt.DonatedError):
        np.asarray(first)
    with pytest.raises(shardopt.DonatedError, match="^y was donated"):
        add(second, first)
    with pytest.raises(ValueError, match="x is donated, so it cannot be another argument"):
        add(second, second)
    assert (second == 3 * x).all() and all((one == 2 * x).all() for one in copies)


def test_donation_survives_a_swap_and_a_result_that_fits_nothing(draw):
    swap = shardopt.jit(lambda a, b, c: (b, a, c.sum()), devices=2, donate_argnums=(0, 1, 2))
    values = draw(6), draw(6), draw(7)
    placed = shardopt.place(values)
    b, a, _ = swap(*placed)
    assert (a == values[0]).all() and (b == values[1]).all()
    assert all(array.is_donated for array in placed)


def test_outlives_its_function(draw):
    x = draw(5)
    result = shardopt.jit(lambda x: -x, mesh=MESH, out_shardings=P("x"))(x)
    gc.collect()
    assert (result == -x).all()


def test_acts_as_a_read_only_array(double):
    array = double(np.arange(20, dtype=np.float32).reshape(5, 4))
    assert repr(array) == "Array(float32[5, 4], P('x'))"
    assert (len(array), array.sum(), (1 - array)[1, 0], f"{array[0, 1]:.1f}") == (5, 380, -7, "2.0")
    assert jnp.max(array) == 38 and (jnp.ones(4) + array)[0, 1] == 3
    for _ in range(2):
        assert jnp.allclose(jax.jit(jnp.negative)(array), -array)
    with pytest.raises(TypeError):
        array[0] = 1
    with pytest.raises(ValueError, match="read-only"):
        array.fill(0)
    np.array(array).fill(0)
    assert array.any()


@pytest.mark.parametrize(
    "function",
    [
        jnp.zeros_like,
        jnp.asarray,
        lambda x: jax.lax.full_like(x, 3),
        lambda x: jax.lax.convert_element_type(x, jnp.int32),
        jax.vmap(jnp.sum),
        jax.grad(lambda x: jnp.sum(x * x)),
        jax.jit(jnp.sin, in_shardings=jnp.zeros(1).sharding),
        lambda x: jnp.zeros(jax.eval_shape(jnp.sin, x).shape),
    ],
)
def test_jax_takes_an_array_though_it_has_a_sharding(double, function):
    array = double(np.arange(20, dtype=np.float32).reshape(5, 4))
    assert array.sharding == double(array).sharding and array.sharding.spec == array.spec
    np.testing.assert_array_equal(function(array), function(np.asarray(array)))


def test_a_result_computes_as_one_of_jax_does(double):
    halves = double(np.full(3000, 0.5, jnp.bfloat16)).block_until_ready()
    assert (halves.sum(), halves.mean()) == (3008, 1)
    numbers = double(np.arange(4, dtype=np.int32))
    assert (numbers / 2).dtype == pickle.loads(pickle.dumps(numbers)).mean().dtype == np.float32
    assert (numbers.at[0].set(8) >> 1 ^ numbers).tolist() == [4, 3, 6, 5]
    np.testing.assert_array_equal(shardopt.jit(lambda i: numbers[i], devices=2)(3), 6)


def test_a_large_result_is_handed_over_without_a_copy(double, draw):
    x = draw(1024, 512)
    copied = double.counters.bytes_copied_within_ranks
    first = double(x)
    second = double(first)
    assert double.counters.bytes_copied_within_ranks == copied
    np.testing.assert_array_equal(first, 2 * x)
    np.testing.assert_array_equal(second, 4 * x)


def test_weights_that_stay_packed_follow_every_change(draw):
    options = {"mesh": MESH, "in_shardings": (P(), P("x"))}
    apply = shardopt.jit(lambda w, x: x @ w, **options)
    double = shardopt.jit(lambda w, x: 2 * w, out_shardings=P(), donate_argnums=0, **options)
    w, x = draw(48, 40), draw(64, 48)

    def check(given, wanted):
        for _ in range(3):
            np.testing.assert_allclose(apply(given, x), x @ wanted, rtol=1e-4, atol=1e-4)

    check(w, w)
    check(-w, -w)
    kept = double(w, x)
    check(kept, 2 * w)
    # This writes the new value where the old one was.
    kept = double(kept, x)
    check(kept, 4 * w)
