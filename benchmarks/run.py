"""Times training steps on two ranks beside JAX and PyTorch, and measures overlap and balance."""

import json
import pathlib
import statistics
import tempfile
import time
from typing import Any

import jax
import numpy as np

import jax_models
import skew
import tools
from sizes import Sizes

GATHER_AND_PRODUCT = """
spmd.mesh @m = <x = 2>
!t = tensor<2048x2048xf32>
func.func @main(%x: !t {spmd.sharding = #spmd.row<@m, x>},
                %w: !t {spmd.sharding = #spmd.column<@m, x>})
    -> (!t {spmd.sharding = #spmd.column<@m, x>}) {
  %zeros = arith.constant dense<0.0> : !t
  %y = linalg.matmul ins(%x, %w : !t, !t) outs(%zeros : !t) -> !t
  return %y : !t
}
"""


def draw_inputs(model: jax_models.Model, sizes: Sizes) -> Any:
    random = np.random.default_rng(0)

    def draw(shape: tuple[int, ...], dtype: Any, scale: float = 1) -> Any:
        if dtype == np.int32:
            return random.integers(sizes.vocabulary, size=shape, dtype=np.int32)
        return random.standard_normal(shape, np.float32) * scale

    weights = {k: draw(s, np.float32, s[0] ** -0.5) for k, (s, _) in model.weights.items()}
    return weights, *(draw(t.shape, t.dtype) for t in (model.inputs, model.targets))


def time_jax(lowered: Any, inputs: Any) -> tuple[float, float]:
    """The first loss, and the median time."""
    step = lowered.compile()
    weights, x, y = jax.device_put(inputs, step.input_shardings[0])
    losses, times = [], []
    for _ in range(tools.STEPS + 1):
        start = time.perf_counter()
        weights, loss = jax.block_until_ready(step(weights, x, y))
        times.append(time.perf_counter() - start)
        losses.append(float(loss))
    return losses[0], statistics.median(times[1:])


def time_torch(name: str, model: jax_models.Model, inputs: Any, folder: str) -> tuple[float, float]:
    import torch

    import torch_models

    weights = {k: torch.tensor(w) for k, w in inputs[0].items()}
    dims = {k: list(spec).index("tp") for k, (_, spec) in model.weights.items()}
    batch = [torch.tensor(x.astype(np.int64) if x.dtype == np.int32 else x) for x in inputs[1:]]
    torch.save((weights, dims, batch), f"{folder}/torch.in")
    torch.multiprocessing.spawn(torch_models.run_rank, (folder, name, Sizes(), tools.STEPS), 2)
    loss, seconds = torch.load(f"{folder}/torch.out")
    return loss, seconds


def measure_peak_share(module: pathlib.Path, flops: float, inputs: pathlib.Path) -> float:
    """The speed of a core drifts, so each run is held against a calibration just before it."""
    shares = []
    for _ in range(5):
        peak = tools.calibrate()["device"]["flops"]["f32"]
        shares.append(flops / tools.time_step(module, f"--inputs={inputs}") / peak)
    return float(statistics.median(shares))


def compare_frameworks(folder: pathlib.Path) -> None:
    print("| step | ms | JAX, ms | DTensor, ms | to JAX | to DTensor | of the GEMM peak |")
    print("| --- " * 7 + "|")
    for name, make in (("mlp", jax_models.mlp), ("transformer", jax_models.transformer)):
        model = make(Sizes())
        lowered, inputs = model.lower(jax_models.make_mesh(1, 2)), draw_inputs(model, Sizes())
        module, given, results = (folder / file for file in ("step.mlir", "in.npz", "out.npz"))
        np.savez(given, *jax.tree.leaves(inputs))
        report = tools.partition(lowered.as_text(), "cluster=host", module)
        ours = tools.time_step(module, f"--inputs={given}", f"--outputs={results}")
        peers = time_jax(lowered, inputs), time_torch(name, model, inputs, str(folder))
        for loss, _ in peers:
            np.testing.assert_allclose(np.load(results)[f"result{len(inputs[0])}"], loss, 1e-4)
        cells = [f"{1e3 * seconds:.0f}" for seconds in (ours, peers[0][1], peers[1][1])]
        cells += [f"{ours / seconds:.2f}" for _, seconds in peers]
        share = measure_peak_share(module, report["matmul_flops"], given)
        print(f"| {name} | {' | '.join(cells)} | {share:.1%} |", flush=True)


def measure_overlap(folder: pathlib.Path, device: Any) -> None:
    sharded = jax_models.transformer(Sizes(batch=8)).lower(jax_models.make_mesh(2, 1), True)
    programs = {"all-gather and product": GATHER_AND_PRODUCT, "transformer": sharded.as_text()}
    print("| program | off, ms | modelled | on, ms | modelled | on / off |")
    print("| --- " * 6 + "|")
    module, cluster = folder / "step.mlir", folder / "cluster.json"

    def plan(text: str, bandwidth: float, overlap: str) -> Any:
        links = [{"bandwidth": bandwidth, "latency": 1e-4}]
        cluster.write_text(json.dumps({"device": device | {"overlaps": True}, "links": links}))
        return tools.partition(text, f"plan=propagate overlap={overlap} cluster={cluster}", module)

    for name, text in programs.items():
        # Slow the link until the model has as much communication as compute.
        bandwidth = 1e8 / plan(text, 1e8, "off")["compute_to_communication"]
        times = []
        for overlap in ("off", "on"):
            modelled = plan(text, bandwidth, overlap)["step_seconds"]
            times += [tools.time_step(module, "--delay"), modelled]
        cells = " | ".join(f"{1e3 * seconds:.0f}" for seconds in times)
        print(f"| {name} | {cells} | {times[2] / times[0]:.2f} |", flush=True)


def measure_stages(folder: pathlib.Path, device: Any) -> None:
    text = jax_models.transformer(Sizes(batch=8, layers=8, vocabulary=512)).lower(None).as_text()
    print("| schedule | measured, ms | modelled | bubble | measured / modelled |")
    print("| --- " * 5 + "|")
    module, cluster = folder / "step.mlir", folder / "cluster.json"
    links = [{"bandwidth": 1e8, "latency": 2e-2}]
    cluster.write_text(json.dumps({"device": device | {"overlaps": True}, "links": links}))
    schedules = (
        "gpipe",
        "1f1b",
        "interleaved interleave=2",
        "shared-loss interleave=2",
        "zero-bubble",
    )
    for schedule in (f"schedule={name}" for name in schedules):
        options = f"devices=2 stages=2 microbatches=4 {schedule} cluster={cluster}"
        report = tools.partition(text, options, module)
        measured, modelled = tools.time_step(module, "--delay"), report["step_seconds"]
        print(
            f"| {schedule} | {1e3 * measured:.0f} | {1e3 * modelled:.0f}",
            f"| {report['pipeline']['bubble']:.0%} | {measured / modelled:.2f} |",
            flush=True,
        )


def main() -> None:
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 2)
    device = tools.calibrate()["device"]
    print(f"The GEMM peak is {device['flops']['f32'] / 1e9:.0f} GFLOP/s for each of two ranks.\n")
    with tempfile.TemporaryDirectory() as folder:
        compare_frameworks(pathlib.Path(folder))
        print()
        measure_overlap(pathlib.Path(folder), device)
        print()
        measure_stages(pathlib.Path(folder), device)
        print()
        skew.measure(pathlib.Path(folder))


if __name__ == "__main__":
    main()
