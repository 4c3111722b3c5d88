"""Sharded checkpoints, and arrays among the libraries around JAX."""

import json
import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from test_backends import AS_ROOT, MPIRUN, needs_mpi

import shardopt
from shardopt import P


def spread(tree, spec, **mesh):
    return shardopt.jit(lambda tree: tree, mesh=mesh, out_shardings=spec)(tree)


@pytest.mark.parametrize("spec", [P(), P("x"), P(None, ("y", "x")), P("y", "x")])
def test_resumes_on_another_mesh(spec, draw, tmp_path):
    whole = {"w": draw(7, 5), "layers": [draw(1, 9).astype(jnp.bfloat16), draw(6, 4) > 0]}
    state = spread(whole, spec, x=2, y=3)
    for shard in state["w"].addressable_shards:
        np.testing.assert_array_equal(shard.data, whole["w"][shard.index])
    assert state["w"].sharding.spec == spec and len(state["w"].addressable_shards) == 6
    shardopt.save((state, 3, jax.random.key(5)), tmp_path)
    assert state["w"]._copies[0][1].session.counters.bytes_from_ranks == 0

    loaded, step, key = shardopt.load(
        tmp_path, (jax.eval_shape(lambda: whole), 0, jax.random.key(0))
    )
    # What was opened outlasts the files.
    shardopt.save({"other": np.zeros(2)}, tmp_path)
    jax.tree.map(np.testing.assert_array_equal, spread(loaded, P(None, "z"), z=2), whole)
    assert (step, key) == (3, jax.random.key(5))
    assert list(shardopt.load(tmp_path)) == ["other"] and len(list(tmp_path.iterdir())) == 2


def test_a_kill_at_any_point_leaves_a_whole_checkpoint(tmp_path):
    script = f"""
import os, sys, numpy as np, shardopt
left = int(sys.argv[1])
def counting(function):
    def call(*arguments):
        global left
        left -= 1
        return function(*arguments) if left else os.kill(os.getpid(), 9)
    return call
for name in "pwrite", "fsync", "replace", "unlink":
    setattr(os, name, counting(getattr(os, name)))
shardopt.save({{name: np.full(4, 2) for name in "ab"}}, {str(tmp_path)!r})
"""
    seen = []
    for count in range(1, 20):
        shardopt.save({name: np.full(4, 1) for name in "ab"}, tmp_path)
        assert len(list(tmp_path.iterdir())) == 2
        status = subprocess.run([sys.executable, "-c", script, str(count)]).returncode
        (value,) = np.unique([one.numpy() for one in shardopt.load(tmp_path).values()])
        seen.append(value)
        if status == 0:
            break
    assert status == 0 and seen == sorted(seen) and seen.count(1) > 4 and seen.count(2) > 1


def test_refuses_a_checkpoint_that_is_not_right(tmp_path):
    with pytest.raises(FileNotFoundError, match="has neither"):
        shardopt.load(tmp_path)
    shardopt.save({"w": np.zeros((2, 3), "f4")}, tmp_path)
    for target, words in (
        ({"v": np.zeros(1)}, "no tensor 'v'"),
        ({"w": np.zeros((3, 2))}, r"float32\[2, 3\] in"),
    ):
        with pytest.raises(ValueError, match=words):
            shardopt.load(tmp_path, target)
    (file,), index = tmp_path.glob("*.safetensors"), tmp_path / "model.safetensors.index.json"
    os.truncate(file, file.stat().st_size - 1)
    with pytest.raises(ValueError, match="cut short"):
        shardopt.load(tmp_path)
    for text, words in [
        (index.read_text().replace('"version": 1', '"version": 2'), "version 2"),
        (json.dumps({"weight_map": {"w": "../w"}}), "not a file of its folder"),
        ("[", "cannot read the index"),
    ]:
        index.write_text(text)
        with pytest.raises(ValueError, match=words):
            shardopt.load(tmp_path)


@needs_mpi
def test_each_process_reads_and_writes_only_its_share(python, tmp_path):
    whole = {f"w{i}": np.random.default_rng(i).random((2048, 4096), "f4") for i in range(8)}
    shardopt.save(whole, tmp_path / "in")
    script = """
import re, jax, numpy as np, shardopt
from shardopt import P

def get_kilobytes(key):
    return int(re.search(key + r":\\s*(\\d+)", open("/proc/self/status").read())[1])

specs = {f"w{i}": P("x") if i % 2 else P(None, "x") for i in range(8)}
step = shardopt.jit(lambda w: jax.tree.map(lambda a: a * 2, w), mesh={"x": 2},
                    in_shardings=(specs,), donate_argnums=0, backend="mpi")
shardopt.jit(lambda a: a, devices=2, backend="mpi")(np.ones(2))
before = get_kilobytes("VmRSS")
state = step(shardopt.load("in"))
print("share", (get_kilobytes("VmHWM") - before) / (4 * 2048 * 4096 * 4 / 1024))
shardopt.save(state, "out")
"""
    printed = python(script, MPIRUN, **AS_ROOT)
    shares = [float(line.split()[1]) for line in printed.splitlines()]
    assert len(shares) == 2 and max(shares) < 1.3, printed
    for name, array in shardopt.load(tmp_path / "out").items():
        np.testing.assert_array_equal(array, 2 * whole[name])


def test_a_deleted_array_says_so():
    array = spread(np.ones(4), P("x"), x=2)
    array.delete()
    with pytest.raises(shardopt.DonatedError, match="deleted"):
        array.numpy()


def test_equinox_and_flax_take_arrays():
    equinox, serialization = map(pytest.importorskip, ("equinox", "flax.serialization"))
    state = spread({"w": np.ones(4, "f4")}, P("x"), x=2)
    assert equinox.filter(state, equinox.is_inexact_array)["w"] is state["w"]
    restored = serialization.from_bytes(state, serialization.to_bytes(state))
    np.testing.assert_array_equal(restored["w"], np.ones(4))


@pytest.mark.torch
@pytest.mark.parametrize("name", ["gpt2", "mixtral", "vit"])
def test_a_meta_model_trains_from_a_pretrained_folder_and_back(name, tmp_path):
    import architectures
    import torch

    def make_step(model, devices):
        optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2, eps=1e-4)
        return shardopt.train_step(model, optimizer, architectures.get_loss, devices=devices)

    real, batch = (
        architectures.build(name, **{"num_local_experts": 12} if name == "mixtral" else {}),
        architectures.draw_batch(name),
    )
    real.save_pretrained(tmp_path)
    unbroken = make_step(real, 1)
    for devices in 4, 2:
        with torch.device("meta"):
            model = type(real)(real.config).eval()
        step = shardopt.load(tmp_path, make_step(model, devices))
        for _ in range(2):
            torch.testing.assert_close(step(batch), unbroken(batch), atol=1e-4, rtol=1e-4)
        shardopt.save(step, tmp_path)
    step.sync()
    opened = type(real).from_pretrained(tmp_path)
    torch.testing.assert_close(opened.state_dict(), model.state_dict(), atol=0, rtol=0)
    torch.testing.assert_close(opened(**batch).loss, model(**batch).loss)
