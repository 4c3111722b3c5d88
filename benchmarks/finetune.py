"""Times a fine-tuning step of SmolLM2-135M on two ranks, beside PyTorch's FSDP2 and DTensor."""

import functools
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from transformers import AutoConfig, AutoModelForCausalLM

import shardopt

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
RANKS, BATCH, TOKENS, STEPS = 2, 4, 128, 6


def build() -> tuple[Any, Any]:
    """The weights are random, which takes the same time."""
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(MODEL), dtype=torch.float32)
    return model, torch.randint(model.config.vocab_size, (BATCH, TOKENS))


def get_loss(model: Any, ids: Any) -> Any:
    return model(ids, labels=ids, use_cache=False).loss


def measure(step: Callable[[], Any]) -> tuple[float, float]:
    """The median seconds of a step after the first, and the last loss."""
    times = []
    for _ in range(STEPS):
        start, loss = time.perf_counter(), float(step())
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:]), loss


def run_peer(rank: int, folder: str, peer: str) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{folder}/{peer}.meeting", rank=rank, world_size=RANKS)
    mesh, (model, ids) = init_device_mesh("cpu", (RANKS,)), build()
    if peer == "FSDP2":
        for module in (*model.model.layers, model):
            fully_shard(module, mesh=mesh)
        ids = ids.chunk(RANKS)[rank]
    else:
        # Two ranks cannot split its nine heads.
        plan = {
            "gate_proj": ColwiseParallel(),
            "up_proj": ColwiseParallel(),
            "down_proj": RowwiseParallel(),
        }
        for layer in model.model.layers:
            parallelize_module(layer.mlp, mesh, plan)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)

    def step() -> Any:
        loss = get_loss(model, ids)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        dist.all_reduce(loss := loss.detach())
        return loss / RANKS

    figures = measure(step)
    if rank == 0:
        torch.save(figures, Path(folder, peer))
    dist.destroy_process_group()


def main() -> None:
    figures = {}
    with tempfile.TemporaryDirectory() as folder:
        for peer in "FSDP2", "DTensor":
            torch.multiprocessing.spawn(run_peer, (folder, peer), RANKS)
            figures[peer] = torch.load(Path(folder, peer))
    model, ids = build()
    step = shardopt.train_step(
        model, torch.optim.AdamW(model.parameters(), lr=1e-4), get_loss, devices=RANKS
    )
    seconds, loss = measure(functools.partial(step, ids))
    print(f"shard-opt  {seconds:.2f} s, to a loss of {loss:.4f}")
    for peer, (theirs, their_loss) in figures.items():
        print(
            f"{peer:10} {theirs:.2f} s, to a loss of {their_loss:.4f}; ours takes "
            f"{seconds / theirs:.2f} of that"
        )
        torch.testing.assert_close(loss, their_loss, rtol=1e-3, atol=0)


if __name__ == "__main__":
    main()
