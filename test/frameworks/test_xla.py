"""The back end "xla". JAX fixes its devices at its start, so these take processes of their own."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.mark.parametrize(
    "name", ["attention", "calls", "experts", "kernels", "shard_map", "stages"]
)
def test_on_eight_devices(name):
    path = HERE / "eight_devices" / f"{name}_checks.py"
    subprocess.run(
        [sys.executable, "-m", "pytest", "--quiet", "-p", "no:cacheprovider", path],
        env=os.environ | {"JAX_NUM_CPU_DEVICES": "8"},
        check=True,
    )


@pytest.mark.parametrize("options", ["--seed=9000 --count=30", "--seed=5000 --count=10 --balance"])
def test_random_programs(options):
    tool = Path(os.environ["SPMD_BUILD_DIR"]) / "bin/shard-random"
    subprocess.run([sys.executable, HERE / "xla_random.py", tool, *options.split()], check=True)


TWO_PROCESSES = """
import sys
import jax, jax.numpy as jnp, numpy as np, pytest, shardopt

@shardopt.jit(backend="xla", donate_argnums=0, memory_budget="3MiB")
def step(w, x):
    loss, gradient = jax.value_and_grad(lambda w: jnp.mean(jnp.tanh(x @ w) ** 2))(w)
    return w - gradient, loss

me = int(sys.argv[2])
jax.distributed.initialize(sys.argv[1], 2, me, coordinator_bind_address=sys.argv[1])
rng = np.random.default_rng(0)
w, x = (rng.normal(size=shape).astype("f4") / 20 for shape in [(512, 1024), (64, 512)])
ours = theirs = w
for _ in range(3):
    ours, loss = step(ours, x)
    theirs, wanted = step.__wrapped__(theirs, x)
    np.testing.assert_allclose(loss, wanted, rtol=1e-5)
assert len(ours.sharding.device_set) == 4 and not ours.is_fully_replicated
for shard in ours.addressable_shards:
    np.testing.assert_allclose(shard.data, theirs[shard.index], atol=1e-6)

cluster = shardopt.calibrate()
assert [link.get("devices") for link in cluster["links"]] == [2, None]
total = shardopt.jit(lambda x: (x @ x.T).sum(), backend="xla", cluster=cluster)(x)
np.testing.assert_allclose(total, (x @ x.T).sum(), rtol=1e-4)

with pytest.raises(shardopt.Error, match="different plans"):
    shardopt.jit(lambda x: x + me, backend="xla")(x)
"""


def test_two_processes(tmp_path):
    (tmp_path / "script.py").write_text(TWO_PROCESSES)
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "2"}
    command = [sys.executable, tmp_path / "script.py", address]
    processes = [subprocess.Popen([*command, number], env=environment) for number in "01"]
    try:
        assert [process.wait(300) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
