"""Reports and plans, which need only shapes."""

import json
import subprocess
from html.parser import HTMLParser

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import PartitionSpec as P

import shardopt
from shardopt import _installation


def mlp(params, x):
    return jax.nn.relu(x @ params["up"]) @ params["down"]


def describe(batch, width):
    def shaped(*shape):
        return jax.ShapeDtypeStruct(shape, jnp.bfloat16)

    params = {"up": shaped(width, 4 * width), "down": shaped(4 * width, width)}
    return params, shaped(batch, width)


def test_reports_on_a_program_too_large_to_run():
    specs = {"up": P(None, "tp"), "down": P("tp")}, P()
    sharded = shardopt.jit(
        mlp, mesh={"tp": 8}, in_shardings=specs, out_shardings=P(), cluster="h100"
    )
    report = sharded.report(*describe(64, 2**17))
    (collective,) = report["collectives"]
    assert (collective["kind"], collective["source"]) == ("all_reduce", f"{__file__}:17")
    assert report["peak_bytes"] > 2**35 and "`params['up']`" in str(report)
    assert report.compare()["recommended"] and report.sweep()["sweeps"]
    assert sharded.counters == shardopt.Counters()


def test_keeps_to_the_budget_and_the_cluster(tmp_path):
    def report(**options):
        return shardopt.jit(mlp, devices=4, **options).report(*describe(4096, 256))

    free = report(cluster="a100")
    budget = free["peak_bytes"] - 1
    assert report(cluster="a100", memory_budget=budget)["peak_bytes"] <= budget

    device = {"flops": {"f32": 1e9}, "memory_bandwidth": 1e10, "memory": 1e9}
    cluster = {"device": device, "links": [{"bandwidth": 1e9, "latency": 1e-5}]}
    (tmp_path / "slow devices.json").write_text(json.dumps(cluster))
    by_file = report(cluster=tmp_path / "slow devices.json")
    assert by_file.data == report(cluster=cluster).data
    assert by_file["compute_seconds"] > free["compute_seconds"]


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_a_name_stays_text_in_a_notebook():
    name = '"></iframe><script>é&lt;'
    sharded = shardopt.jit(lambda x: x[name].sum(), mesh={"x": 2}, in_shardings=P("x"))
    ((tag, attributes),) = Page(sharded.report({name: np.ones(8)})._repr_html_()).tags
    page = Page(attributes["srcdoc"])
    assert tag == "iframe" and name in page.text
    assert "svg" in dict(page.tags) and "script" not in dict(page.tags)


def test_gives_the_program_to_the_tools(tmp_path):
    sharded = shardopt.jit(mlp, mesh={"tp": 3}, in_shardings=(P("tp"), None))
    (tmp_path / "mlp.mlir").write_text(sharded.to_mlir(*describe(4, 8)))
    tool = _installation.find("bin/shard-run")
    subprocess.run([tool, tmp_path / "mlp.mlir", "--check"], check=True, timeout=60)


def test_jax_follows_the_plan(python):
    script = """
import jax, numpy as np, shardopt
from jax.sharding import PartitionSpec as P

def mlp(params, scale, x):
    hidden = jax.nn.relu(x @ params["up"])
    return {"y": scale * hidden @ params["down"], "z": hidden @ params["odd"]}

rng = np.random.default_rng(0)
shapes = {"up": (256, 1024), "down": (1024, 256), "odd": (1024, 1001)}
params = {name: rng.normal(size=shape).astype("f") / 16 for name, shape in shapes.items()}
x = rng.normal(size=(8, 256)).astype("f")

plan = shardopt.jit(mlp, devices=4, static_argnums=1).partition_specs(params, 2, x)
theirs = jax.jit(mlp, static_argnums=1, **plan.jit_options())
results = theirs(params, 2, x)
jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-3), results, mlp(params, 2, x))
taken = theirs.lower(params, 2, x).compile().input_shardings[0][0]
assert taken["up"].spec == plan.in_specs[0]["up"] and dict(taken["up"].mesh.shape) == plan.mesh
assert np.prod(taken["up"].shard_shape(shapes["up"])) == 256 * 1024 // 4

# JAX would refuse this split, so it is in the plan but not in the options.
specs = {"up": None, "down": None, "odd": P(None, "tp")}, None
sharded = shardopt.jit(mlp, mesh={"tp": 4}, in_shardings=specs, static_argnums=1)
plan = sharded.partition_specs(params, 2, x)
assert plan.in_specs[0]["odd"] == P(None, "tp")
jax.jit(mlp, static_argnums=1, **plan.jit_options())(params, 2, x)
"""
    python(script, JAX_NUM_CPU_DEVICES="4")


def test_a_stack_of_weights_costs_about_as_much_as_a_list():
    def step(layers, x):
        def loss(layers):
            y = x
            for i in range(len(layers)):
                y = jnp.tanh(y @ layers[i])
            return y.sum()

        return jax.tree.map(jnp.subtract, layers, jax.grad(loss)(layers))

    def model_step(layers):
        sharded = shardopt.jit(step, devices=1, cluster="h100", donate_argnums=0)
        return sharded.report(layers, matrix)["step_seconds"]

    matrix = jax.ShapeDtypeStruct((2048, 2048), jnp.bfloat16)
    stack = jax.ShapeDtypeStruct((32, *matrix.shape), matrix.dtype)
    assert model_step(stack) < 1.1 * model_step([matrix] * 32)
