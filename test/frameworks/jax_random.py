"""Draws JAX programs in every element type, to hold the importer to JAX itself.

A program applies a few ops, each to values that came before, and returns them all. JAX is run an
op at a time, on our own operands, so that one op's rounding does not count against the next.
"""

import random
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from harness import Mismatch, compare
from jax import lax
from jax_checks import FORMS, LAYOUTS, make_mesh, pin

FLOATS = ["float16", "bfloat16", "float32", "float64"]
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
TYPES = [*FLOATS, *FLOATS, *INTEGERS, "bool"]
# Every value is a square, so that any op can take any of them.
SIDE = 6
PROGRAMS_A_MODULE = 10


@dataclass
class Op:
    name: str
    function: object
    arity: int = 1
    # Whether it adds up terms, which may cancel.
    sums: bool = False
    # XLA on a CPU leaves out the rounding that a product's algorithm asks for.
    rounds_to_bf16: bool = False


def spread(x):
    return jnp.broadcast_to(x, (SIDE, SIDE))


def as_index(x):
    return x.astype("int32") % SIDE


def draw_product(rng):
    precision = rng.choice([None, None, "highest", "BF16_BF16_F32", "F64_F64_F64"])
    # An algorithm sums floats, whose rounding an integer result would not allow for.
    types = [None, rng.choice(TYPES)] if precision in (None, "highest") else FLOATS
    options = {"preferred_element_type": rng.choice(types), "precision": precision}

    def convolve(x, y):
        return lax.conv_general_dilated(x[None], y[..., None], [1], "SAME", **options)[0]

    numbers = (([rng.randrange(2)], [rng.randrange(2)]), ([], []))
    name, function = rng.choice(
        [
            ("matmul", partial(jnp.matmul, **options)),
            ("dot_general", partial(lax.dot_general, dimension_numbers=numbers, **options)),
            ("conv", convolve),
        ]
    )
    # A convolution has no algorithm, and JAX drops it.
    rounds = precision == "BF16_BF16_F32" and name != "conv"
    return Op(f"{name} {options}", function, 2, sums=True, rounds_to_bf16=rounds)


def draw_reduction(rng):
    axis, dtype = rng.choice([0, 1]), rng.choice([None, rng.choice(FLOATS)])
    name = rng.choice("sum mean max min argmax argmin any all count_nonzero".split())
    options = {"dtype": dtype} if name in ("sum", "mean") else {}
    return Op(
        f"{name} {axis} {options}",
        lambda x: spread(getattr(jnp, name)(x, axis, keepdims=True, **options)),
        sums=True,
    )


def draw_movement(rng):
    axis = rng.choice([0, 1])
    ops = [
        Op("transpose", jnp.transpose),
        Op("flip", partial(jnp.flip, axis=axis)),
        Op("roll", partial(jnp.roll, shift=2, axis=axis)),
        Op("tril", jnp.tril),
        Op("sort", partial(jnp.sort, axis=axis)),
        Op("argsort", partial(jnp.argsort, axis=axis)),
        Op("cummax", partial(lax.cummax, axis=axis)),
        Op("cumsum", partial(jnp.cumsum, axis=axis), sums=True),
        Op("pad", lambda x: jnp.pad(x[1:, :-2], ((0, 1), (2, 0)))),
        Op("concatenate", lambda x, y: jnp.concatenate([x[:2], y[2:]]), 2),
        Op("take", lambda x, y: x[as_index(y[0])], 2),
        Op("take_along_axis", lambda x, y: jnp.take_along_axis(x, as_index(y), axis), 2),
        Op("scatter max", lambda x, y: x.at[as_index(y[0])].max(x), 2),
        Op("scatter add", lambda x, y: jnp.zeros_like(x).at[as_index(y[0])].add(x), 2, sums=True),
        Op("where", lambda x, y: jnp.where(x > y, x, y[::-1]), 2),
    ]
    return rng.choice(ops)


def draw_unary(rng):
    name = rng.choice(
        "abs negative sign square floor ceil rint invert isfinite isnan signbit sqrt cbrt "
        "reciprocal exp2 exp expm1 log log2 log1p tanh arctan arcsinh bitwise_count".split()
    )
    return Op(name, getattr(jnp, name))


def draw_binary(rng):
    name = rng.choice(
        "add subtract multiply true_divide maximum minimum fmax less greater_equal equal "
        "bitwise_and bitwise_xor left_shift right_shift copysign arctan2 logical_or".split()
    )
    return Op(name, getattr(jnp, name), 2)


def draw_conversion(rng):
    dtype = rng.choice(TYPES)
    return Op(f"astype {dtype}", lambda x: x.astype(dtype))


KINDS = [draw_product, draw_reduction, draw_movement, draw_unary, draw_binary, draw_conversion]


def draw_input(rng):
    dtype = jnp.dtype(rng.choice(TYPES))
    numbers = np.random.default_rng(rng.getrandbits(32))
    if dtype.name in FLOATS:
        # In a wide type, the largest are past f16, and their products with the least are not.
        scales = [1, 1, 8] if dtype.name == "float16" else [1, 1, 8, 1e5, 1e-3]
        return (numbers.normal(size=(SIDE, SIDE)) * rng.choice(scales)).astype(dtype)
    bound = rng.choice([2, 10, 1000])
    return numbers.integers(-bound, bound, (SIDE, SIDE)).astype(dtype)


def draw_program(seed):
    """Its inputs, and its ops with the positions of their operands."""
    rng = random.Random(seed)
    inputs = [draw_input(rng) for _ in range(3)]
    kinds, steps = [jax.typeof(x) for x in inputs], []
    while len(steps) < 3:
        op = rng.choice(KINDS)(rng)
        operands = [rng.randrange(len(kinds)) for _ in range(op.arity)]
        try:
            lowered = jax.jit(op.function).lower(*(kinds[i] for i in operands))
        except (TypeError, ValueError, NotImplementedError):
            continue  # JAX has no such op for these types.
        kinds.append(jax.ShapeDtypeStruct((SIDE, SIDE), lowered.out_info.dtype))
        steps.append((op, operands))
    return inputs, steps


def check_step(op, operands, have):
    function = jax.jit(op.function, compiler_options={"xla_allow_excess_precision": False})
    if op.rounds_to_bf16:
        operands = [x.astype(jnp.bfloat16).astype("float32") for x in operands]
    want = np.asarray(function(*operands))
    compare([have], {op.name: want}, per_element=not op.sums)


def check_module(first_seed, tools):
    """Runs several programs as one module, since starting the tools takes longest."""
    seeds = range(first_seed, first_seed + PROGRAMS_A_MODULE)
    number = first_seed // PROGRAMS_A_MODULE
    layout, form = list(LAYOUTS.values())[number % 3], list(FORMS.values())[number // 3 % 3]
    mesh = make_mesh(x=2, y=4)

    def run_all(all_inputs):
        results = []
        for inputs, (_, steps) in zip(all_inputs, programs, strict=True):
            values = [pin(x, mesh, *layout(2)) if layout else x for x in inputs]
            for op, operands in steps:
                values.append(op.function(*(values[i] for i in operands)))
            results += values[len(inputs) :]
        return results

    with jax.enable_x64():
        programs = [draw_program(seed) for seed in seeds]
        inputs = [inputs for inputs, _ in programs]
        lowered = jax.jit(run_all, keep_unused=True).lower(inputs)
        stored = tools.run(form(lowered), jax.tree.leaves(inputs))
        results = (x.view(kind.dtype) for x, kind in zip(stored, lowered.out_info, strict=True))
        faults = []
        for seed, (values, steps) in zip(seeds, programs, strict=True):
            for op, positions in steps:
                operands = [values[i] for i in positions]
                values.append(next(results))
                try:
                    check_step(op, operands, values[-1])
                except Mismatch as fault:
                    faults.append(f"seed {seed}, of {[x.dtype.name for x in operands]}: {fault}")
    if faults:
        raise Mismatch("\n    ".join(faults))


def list_checks(every_type):
    for seed in range(0, 3000 if every_type else 300, PROGRAMS_A_MODULE):
        yield f"random from seed {seed}", partial(check_module, seed)
