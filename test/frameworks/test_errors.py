"""A mistake gets an exception that names it, at the user's line where there is one."""

import inspect
import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import PartitionSpec as P

import shardopt

X = np.eye(4, dtype=np.float32)


def invert(x):
    y = x + 1
    return jnp.linalg.inv(y)  # here


def transform(x):
    y = x + 1
    return jnp.fft.fft(y).real  # here


def print_in_order(x):
    jax.debug.print("{}", x, ordered=True)  # here
    return x


def invert_in_a_loop(x):
    def body(_, y):
        return jnp.linalg.cholesky(y)  # here

    # A large constant makes the function go through a second trace.
    return jax.lax.fori_loop(0, 3, body, np.ones((2000, 4, 4), np.float32) @ x)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (invert, "custom_call @lapack"),
        (transform, 'stablehlo.fft.*backend="xla"'),
        (print_in_order, "callback"),
        (invert_in_a_loop, "custom_call @lapack"),
    ],
)
def test_points_at_the_unsupported_line(function, words):
    with pytest.raises(shardopt.CompileError, match=words) as caught:
        shardopt.jit(function, mesh={"x": 2})(X)
    lines, first = inspect.getsourcelines(function)
    offset = next(i for i, line in enumerate(lines) if "# here" in line)
    assert (caught.value.filename, caught.value.lineno) == (__file__, first + offset)
    assert lines[offset].strip() in str(caught.value)


@pytest.mark.parametrize(
    ("options", "kind", "words"),
    [
        ({}, TypeError, "needs devices=N, or a mesh"),
        ({"devices": 0}, ValueError, "devices is 0"),
        ({"devices": 2, "mesh": {"x": 3}}, ValueError, "has 3 devices, not 2"),
        ({"devices": 2, "backend": "tpu"}, ValueError, "backend is 'tpu'"),
        ({"devices": 2, "in_sharding": P()}, TypeError, "no argument 'in_sharding'"),
        ({"devices": 2, "static_argnames": "y"}, ValueError, "static_argnames has 'y'"),
        ({"devices": 2, "static_argnums": 0}, TypeError, "x is static, so it must be hashable"),
        ({"devices": 2, "in_shardings": P("x")}, ValueError, "needs mesh="),
        ({"devices": 2, "cluster": "h9"}, shardopt.CompileError, "h9"),
        ({"devices": 2, "cluster": "no/such.json"}, FileNotFoundError, "such.json"),
        ({"devices": 2, "cluster": {"links": 3}}, shardopt.CompileError, "cluster.json"),
        ({"devices": 2, "memory_budget": "a lot"}, shardopt.CompileError, "a lot"),
        ({"devices": 2, "memory_budget": 8}, shardopt.CompileError, "does not fit in 8 bytes"),
        ({"mesh": (2, 2)}, TypeError, "expected a JAX mesh, or a dict"),
        ({"mesh": {"a b": 2}}, ValueError, "an axis is named 'a b'"),
        ({"mesh": {"x": 2.0}}, ValueError, "the size of axis 'x' is 2.0"),
        ({"mesh": {"x": 2}, "in_shardings": P("y")}, ValueError, r"of x\['w'\].*axis 'y'"),
        ({"mesh": {"x": 2}, "in_shardings": P("x", "x")}, ValueError, "'x' twice"),
        ({"mesh": {"x": 2}, "out_shardings": P(None, None, "x")}, ValueError, "3 dimensions"),
        ({"mesh": {"x": 2}, "in_shardings": (P(), P())}, ValueError, "2 entries.* has 1"),
        ({"mesh": {"x": 2}, "in_shardings": ({"v": P()},)}, ValueError, "for x is not a prefix"),
        ({"mesh": {"x": 2}, "in_shardings": "x"}, TypeError, "expected a PartitionSpec"),
    ],
)
def test_refuses_a_wrong_option(options, kind, words):
    with pytest.raises(kind, match=words):
        shardopt.jit(lambda x: x["w"] * 2, **options)({"w": X})


def test_refuses_what_is_no_value():
    sharded = shardopt.jit(lambda x: x["w"] * 2, devices=2)
    with pytest.raises(TypeError, match=r"x\['w'\] must be an array, a number or static"):
        sharded({"w": "text"})
    with pytest.raises(TypeError, match="transformations before"):
        jax.grad(sharded)({"w": X})
    with pytest.raises(TypeError, match="result is the gradient of an integer"):
        shardopt.jit(jax.grad(lambda i: i * 1.0, allow_int=True), devices=2)(3)
    with pytest.raises(TypeError, match="a call needs values"):
        sharded({"w": jax.ShapeDtypeStruct((2,), np.float32)})


def test_lets_jax_name_the_users_function_and_parameter():
    def branch(scale, tree):
        return scale if tree["w"].sum() > 0 else -scale

    with pytest.raises(TypeError, match=r"(?s)branch at .*test_errors.py.*tree\['w'\]"):
        shardopt.jit(branch, devices=2, static_argnums=0)(1, {"w": X})


def test_passes_on_what_the_runtime_refuses():
    sharded = shardopt.jit(lambda x: jnp.full((2**22, 2**22), x), devices=2, memory_budget=2**50)
    with pytest.raises(shardopt.RunError, match="2 ranks need .* but this machine has"):
        sharded(1.0)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_refuses_a_forked_process():
    sharded = shardopt.jit(jnp.negative, devices=2)
    result = sharded(X)
    if (child := os.fork()) == 0:
        try:
            result.numpy()
        except shardopt.RunError:
            os._exit(7)
        os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
