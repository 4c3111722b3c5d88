"""Exports programs from JAX, and compares what they give with JAX's results."""

import importlib.util
from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
from harness import compare
from jax import lax
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from jax_programs import PROGRAMS

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 8)
jax.config.update("jax_disable_most_optimizations", True)
if hasattr(jax.config, "jax_embedded_constants_max_bytes"):
    jax.config.update("jax_embedded_constants_max_bytes", -1)

FORMS = {
    "plain": lambda lowered: lowered.as_text(),
    "located": lambda lowered: lowered.as_text(debug_info=True),
    "generic": lambda lowered: lowered.compiler_ir().operation.get_asm(print_generic_op_form=True),
}
# The axes of the dimensions of an argument, by its rank.
LAYOUTS = {
    "whole": None,
    "leading": lambda rank: ["x", "y"][:rank],
    "trailing": lambda rank: ([None] * rank + ["x", "y"])[2:],
}


def make_mesh(kind=AxisType.Auto, **sizes):
    devices = np.array(jax.devices()[: np.prod(list(sizes.values()))])
    shape = tuple(sizes.values())
    return Mesh(devices.reshape(shape), tuple(sizes), axis_types=(kind,) * len(sizes))


def pin(x, mesh, *axes):
    return lax.with_sharding_constraint(x, NamedSharding(mesh, P(*axes)))


def use_type(dtype):
    return jax.enable_x64("64" in dtype)


@cache
def get_expected(name, dtype):
    program = PROGRAMS[name]
    options = {"xla_allow_excess_precision": False}
    function = jax.jit(program.function, compiler_options=options)
    with use_type(dtype):
        results = function(*program.draw(dtype))
    return {key: np.asarray(value) for key, value in results.items()}


def check_program(name, dtype, layout, form, tools):
    program, mesh = PROGRAMS[name], make_mesh(x=2, y=3)
    inputs = program.draw(dtype)

    # JAX takes an uneven sharding in a constraint, but not on an argument.
    def annotated(*arguments):
        if LAYOUTS[layout]:
            arguments = [pin(x, mesh, *LAYOUTS[layout](x.ndim)) for x in arguments]
        return program.function(*arguments)

    with use_type(dtype):
        text = FORMS[form](jax.jit(annotated, keep_unused=True).lower(*inputs))
    for plan in ["propagate", "minimize"] if layout == "leading" else ["propagate"]:
        results = tools.run(text, inputs, plan=plan)
        compare(results, get_expected(name, dtype), dtype, program.per_element)


def check_mapped(name, dtype, tools):
    """Each of two devices runs the program in a `shard_map`, and the second has its inputs."""
    program = PROGRAMS[name]
    inputs = [np.stack([np.flip(x), x]) for x in map(np.asarray, program.draw(dtype))]

    def per_device(*rows):
        return jax.tree.map(
            lambda y: jnp.asarray(y)[None], program.function(*(row[0] for row in rows))
        )

    mapped = jax.shard_map(
        per_device, mesh=make_mesh(x=2), in_specs=P("x"), out_specs=P("x"), check_vma=False
    )
    with use_type(dtype):
        text = jax.jit(mapped, keep_unused=True).lower(*inputs).as_text()
    results = [both[1, ...] for both in tools.run(text, inputs)]
    compare(results, get_expected(name, dtype), dtype, program.per_element)


def list_annotated():
    """Jitted functions of two 8x8 matrices, by how they state their shardings."""
    grid, line = make_mesh(x=2, y=4), make_mesh(all=8)
    explicit = make_mesh(AxisType.Explicit, x=2, y=4)
    backwards = Mesh(grid.devices[::-1, ::-1], grid.axis_names)

    def on(mesh, *axes):
        return NamedSharding(mesh, P(*axes))

    def layer(x, w):
        return jnp.tanh(x @ w)

    def inner(x, w):
        return jax.jit(layer, in_shardings=on(grid, "y"), out_shardings=on(grid))(x, w)

    def typed(x, w):
        with jax.sharding.use_abstract_mesh(explicit.abstract_mesh):
            x = jax.sharding.reshard(x, P("x", "y"))
            w = jax.sharding.reshard(w, P("y"))
            return jnp.dot(x, w, out_sharding=P("x"))

    annotated = {
        "arguments and results": jax.jit(
            layer,
            in_shardings=(on(grid, "x", "y"), on(grid, ("y", "x"))),
            out_shardings=on(grid, None, "x"),
        ),
        "donated": jax.jit(layer, in_shardings=on(grid, "y"), donate_argnums=0),
        "open dimensions": jax.jit(
            lambda x, w: pin(x @ w, grid, P.UNCONSTRAINED, "y") + 1,
            in_shardings=on(grid, "x"),
        ),
        "two meshes": jax.jit(layer, in_shardings=(on(grid, "x", "y"), on(line, None, "all"))),
        "sub-axes": jax.jit(
            lambda x, w: pin(x @ w, grid, "y", "x"),
            in_shardings=(on(line, "all"), on(make_mesh(a=4, b=2), "b", "a")),
        ),
        "device order": jax.jit(layer, in_shardings=on(backwards, "x", "y")),
        "nested jit": jax.jit(inner),
        "explicit axes": jax.jit(typed, in_shardings=on(explicit)),
        "one device": jax.jit(
            layer, in_shardings=jax.sharding.SingleDeviceSharding(jax.devices()[0])
        ),
    }
    # Later releases of JAX have dropped it.
    if importlib.util.find_spec("jax.experimental.shard_alike"):
        from jax.experimental.shard_alike import shard_alike

        annotated["shard_alike"] = jax.jit(
            lambda x, w: sum(shard_alike(x, w * 2)), in_shardings=(on(grid, "x"), None)
        )
    return annotated


def check_annotated(function, form, tools):
    inputs = list(np.random.default_rng(0).normal(size=(2, 8, 8)).astype(np.float32))
    results = tools.run(FORMS[form](function.lower(*inputs)), inputs)
    compare(results, {"result": np.asarray(function(*inputs))})


def check_exported(tools):
    x = np.arange(16, dtype=np.float32).reshape(4, 4)
    sharding = NamedSharding(make_mesh(x=2, y=2), P("x", "y"))
    function = jax.jit(lambda x: lax.erf(x @ x / 99), in_shardings=sharding)
    results = tools.run(jax.export.export(function)(x).mlir_module(), [x])
    compare(results, {"result": np.asarray(function(x))})


ONLY_XLA = 'backend="xla"'


def list_refused():
    """Functions of a matrix, and what the message about each must say."""

    def printing(x):
        jax.debug.print("{}", x)
        return x

    def calling(x):
        return jax.pure_callback(np.sin, jax.ShapeDtypeStruct(x.shape, x.dtype), x)

    def rbg(x):
        return x + jax.random.uniform(jax.random.key(0, impl="rbg"), x.shape)

    return {
        "complex": (lambda x: x * 1j, ["complex", "two tensors"]),
        "fft": (lambda x: jnp.fft.fft(x).real, ["stablehlo.fft", ONLY_XLA]),
        "factorization": (jnp.linalg.inv, ["@lapack", ONLY_XLA]),
        "callback": (calling, ["callback", ONLY_XLA]),
        "print": (printing, ["callback", ONLY_XLA]),
        "rbg": (rbg, ["rng_bit_generator", ONLY_XLA]),
        "fp4": (lambda x: x.astype(jnp.float4_e2m1fn), ["f4E2M1FN", "bf16"]),
    }


def check_refused(function, words, form, tools):
    lowered = jax.jit(function).lower(np.eye(4, dtype=np.float32))
    tools.expect_refusal(FORMS[form](lowered), words)


def check_dynamic_shape(tools):
    rows = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 4"), jnp.float32)
    exported = jax.export.export(jax.jit(lambda x: x.reshape(-1) + 1))(rows)
    tools.expect_refusal(exported.mlir_module(), ["dynamic shape", "fixed sizes"])


def check_bytecode(tools):
    exported = jax.export.export(jax.jit(jnp.sin))(np.float32(1))
    tools.expect_refusal(exported.mlir_module_serialized, ["portable", "as_text"])
    tools.expect_refusal(bytes(exported.serialize()), ["jax.export", "mlir_module"])


def list_checks(every_type):
    """Yields the name of each check, and a function of the tools that makes it."""
    forms = list(FORMS)
    for i, (name, program) in enumerate(PROGRAMS.items()):
        for j, dtype in enumerate(program.types if every_type else program.types[:1]):
            for k, layout in enumerate(LAYOUTS):
                case = name, dtype, layout, forms[(i + j + k) % len(forms)]
                yield " ".join(case), partial(check_program, *case)
            yield f"{name} {dtype} mapped", partial(check_mapped, name, dtype)
    for form in FORMS:
        for name, function in list_annotated().items():
            yield f"annotated {name} {form}", partial(check_annotated, function, form)
        for name, case in list_refused().items():
            yield f"refused {name} {form}", partial(check_refused, *case, form)
    yield "annotated exported", check_exported
    yield "refused dynamic shape", check_dynamic_shape
    yield "refused bytecode", check_bytecode
