"""Prices the layouts of whole training runs, and holds them against measured steps.

runs   For each row, the modelled step of its layout, and that of the planner's own.
rank   Among rows that differ only in layout, how good the one is that the model ranks first.

The table is CSV, with a column for each field of `Run`.
"""

import argparse
import csv
import dataclasses
import itertools
import math
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import AbstractMesh, NamedSharding
from jax.sharding import PartitionSpec as P

import shardopt

BUDGET = "80GB"
SAVED = {"full": None, "keep-products": jax.checkpoint_policies.dots_with_no_batch_dims_saveable}


@dataclasses.dataclass(frozen=True)
class Run:
    """A transformer in bf16 with Adam. `zero` is 0 for plain data parallelism, and 3 for FSDP."""

    id: str
    hardware: str
    layers: int
    width: int
    heads: int
    kv_heads: int
    ffn: int
    gated: int
    vocab: int
    gpus: int
    sequence: int
    global_batch: int
    micro_batch: int
    tp: int
    pp: int
    interleave: int
    cp: int
    dp: int
    zero: int
    recompute: str
    step_s: float

    def list_weights(self, is_sharded: bool) -> dict[str, tuple[tuple[int, ...], Any]]:
        """Megatron's splits, with the other dimension over the replicas if `is_sharded`."""
        rest = ("dp", "cp") if is_sharded else None
        keys = self.width // self.heads * self.kv_heads
        columns = {"query": self.width, "key": keys, "value": keys, "up": self.ffn}
        columns |= {"gate": self.ffn} if self.gated else {}
        weights: dict[str, tuple[tuple[int, ...], Any]] = {
            name: ((self.layers, self.width, size), P("pp", rest, "tp"))
            for name, size in columns.items()
        }
        for name, size in (("out", self.width), ("down", self.ffn)):
            weights[name] = (self.layers, size, self.width), P("pp", "tp", rest)
        for name in ("embed", "head"):
            weights[name] = (self.vocab, self.width), P("tp", rest)
        return weights


def make_step(run: Run, mesh: AbstractMesh | None) -> Any:
    def pin(x: Any, *dims: Any) -> Any:
        return jax.lax.with_sharding_constraint(x, NamedSharding(mesh, P(*dims))) if mesh else x

    def normalize(x: Any) -> Any:
        wide = x.astype(jnp.float32)
        return (wide * jax.lax.rsqrt((wide * wide).mean(-1, keepdims=True) + 1e-5)).astype(x.dtype)

    def run_layer(x: Any, w: Any) -> Any:
        def project(h: Any, name: str) -> Any:
            return pin(h @ w[name], "dp", "cp", "tp")

        h, heads = normalize(x), (*x.shape[:2], -1, run.width // run.heads)
        mixed = jax.nn.dot_product_attention(
            *(project(h, name).reshape(heads) for name in ("query", "key", "value")), is_causal=True
        )
        x = pin(x + mixed.reshape(x.shape) @ w["out"], "dp", ("cp", "tp"))
        h = normalize(x)
        up = project(h, "up")
        hidden = up * jax.nn.silu(project(h, "gate")) if run.gated else jax.nn.gelu(up)
        return pin(x + hidden @ w["down"], "dp", ("cp", "tp")), None

    def compute_loss(params: Any, ids: Any, labels: Any) -> Any:
        layers = {
            name: pin(params[name].astype(jnp.bfloat16), *spec)
            for name, (_, spec) in run.list_weights(run.zero == 3).items()
        }
        x, head = pin(layers.pop("embed")[ids], "dp", ("cp", "tp")), layers.pop("head")
        recomputes = mesh and run.recompute in SAVED
        body = jax.checkpoint(run_layer, policy=SAVED[run.recompute]) if recomputes else run_layer
        x, _ = jax.lax.scan(body, x, layers)
        scores = jax.nn.log_softmax((normalize(x) @ head.T).astype(jnp.float32))
        return -jnp.take_along_axis(scores, labels[..., None], -1).mean()

    def step(params: Any, mean: Any, square: Any, ids: Any, labels: Any) -> Any:
        loss, grads = jax.value_and_grad(compute_loss)(params, ids, labels)
        mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, mean, grads)
        square = jax.tree.map(lambda v, g: 0.95 * v + 0.05 * g * g, square, grads)
        params = jax.tree.map(lambda p, m, v: p - 3e-4 * m / (v**0.5 + 1e-8), params, mean, square)
        return params, mean, square, loss

    return step


def model_step(run: Run, is_pinned: bool = True) -> float:
    """Infinite if it does not fit."""
    weights = run.list_weights(run.zero > 0)
    state = {name: jax.ShapeDtypeStruct(shape, jnp.float32) for name, (shape, _) in weights.items()}
    ids = jax.ShapeDtypeStruct((run.global_batch, run.sequence), jnp.int32)
    mesh, options = None, dict[str, Any](devices=run.gpus)
    if is_pinned:
        mesh = AbstractMesh((run.pp, run.dp, run.cp, run.tp), ("pp", "dp", "cp", "tp"))
        specs = {name: spec for name, (_, spec) in weights.items()}
        options = {
            "mesh": mesh,
            "in_shardings": (specs, specs, specs, P("dp", "cp"), P("dp", "cp")),
            "microbatches": run.global_batch // (run.dp * run.micro_batch),
            "stage_axis": "pp",
            "interleave": run.interleave,
        }
    options |= {"cluster": run.hardware, "memory_budget": BUDGET, "donate_argnums": (0, 1, 2)}
    try:
        report = shardopt.jit(make_step(run, mesh), **options).report(state, state, state, ids, ids)
    except shardopt.CompileError as error:
        if "fit" not in str(error):
            raise
        return math.inf
    return float(report["step_seconds"])


def compare_runs(runs: list[Run]) -> None:
    errors, gains = [], []
    for run in runs:
        pinned, start = model_step(run), time.perf_counter()
        free = model_step(run, is_pinned=False)
        errors.append(max(pinned / run.step_s, run.step_s / pinned))
        gains.append(free / pinned)
        print(
            f"{run.id:18} measured {run.step_s:.3g} s, modelled {pinned:.3g} s",
            f"({pinned / run.step_s:.2f}); the planner's {free:.3g} s ({gains[-1]:.2f}),",
            f"in {time.perf_counter() - start:.0f} s",
            flush=True,
        )
    error, gain = map(statistics.geometric_mean, (errors, gains))
    print(f"geometric means: an error of {error:.2f}; the planner's / the published {gain:.2f}")


def rank_layouts(runs: list[Run]) -> None:
    def get_job(run: Run) -> tuple[str, int]:
        return run.id, run.gpus

    for (name, gpus), group in itertools.groupby(sorted(runs, key=get_job), get_job):
        layouts = [*group]
        with ThreadPoolExecutor(2) as pool:
            seconds = [*pool.map(model_step, layouts)]
        first = layouts[seconds.index(min(seconds))]
        print(
            f"{name} on {gpus}: the first of {len(layouts)} has dp={first.dp} pp={first.pp}",
            f"tp={first.tp} zero={first.zero} micro_batch={first.micro_batch}, and measured",
            f"{first.step_s / min(run.step_s for run in layouts):.2f} times the best's step",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("mode", choices=["runs", "rank"])
    parser.add_argument("table", type=Path)
    options = parser.parse_args()
    types: dict[str, Any] = {field.name: field.type for field in dataclasses.fields(Run)}
    with options.table.open(encoding="utf-8-sig") as file:
        # A row with no micro-batch has no whole layout.
        rows = [row for row in csv.DictReader(file) if row["micro_batch"]]
    runs = [Run(**{name: kind(row[name]) for name, kind in types.items()}) for row in rows]
    (compare_runs if options.mode == "runs" else rank_layouts)(runs)


if __name__ == "__main__":
    main()
