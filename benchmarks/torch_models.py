"""The steps of jax_models.py in PyTorch, with DTensor's tensor parallelism over gloo."""

import os
import statistics
import time
from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Replicate, Shard, distribute_tensor
from torch.distributed.tensor.parallel import loss_parallel

from sizes import LEARNING_RATE, Sizes

Weights = dict[str, Any]


def normalize(x: Any) -> Any:
    return x * torch.rsqrt((x * x).mean(-1, keepdim=True) + 1e-5)


def whole(x: Any) -> Any:
    return x.redistribute(placements=[Replicate()])


def feed_forward(w: Weights, layer: int, x: Any) -> Any:
    hidden = F.gelu(whole(normalize(x)) @ w[f"up{layer}"], approximate="tanh")
    return x + whole(hidden @ w[f"down{layer}"])


def mlp_loss(s: Sizes, w: Weights, x: Any, y: Any) -> Any:
    for layer in range(s.layers):
        x = feed_forward(w, layer, x)
    return ((x - y) ** 2).mean()


def transformer_loss(s: Sizes, w: Weights, tokens: Any, targets: Any) -> Any:
    x = whole(F.embedding(tokens, w["embed"]))
    for layer in range(s.layers):
        h = whole(normalize(x))
        projections = [h @ w[f"{name}{layer}"] for name in "qkv"]
        # As in PyTorch's own tensor-parallel plans, attention runs on each rank's heads.
        shape = s.batch, s.length, -1, s.width // s.heads
        q, k, v = (p.to_local().view(shape).transpose(1, 2) for p in projections)
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2)
        sharded = type(h).from_local(mixed, h.device_mesh, [Shard(2)])
        x = feed_forward(w, layer, x + whole(sharded @ w[f"o{layer}"]))
    scores = whole(normalize(x)) @ w["unembed"]
    return F.cross_entropy(scores.flatten(0, 1), targets.flatten())


def run_rank(rank: int, folder: str, model: str, sizes: Sizes, steps: int) -> None:
    """Reads the inputs from the folder, and rank 0 writes the first loss and the median time."""
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{folder}/{model}.meeting", rank=rank, world_size=2)
    mesh = init_device_mesh("cpu", (2,))
    tensors, dims, batch = torch.load(f"{folder}/torch.in")
    weights = {k: distribute_tensor(tensors[k], mesh, [Shard(dims[k])]) for k in tensors}
    x, y = (distribute_tensor(tensor, mesh, [Replicate()]) for tensor in batch)
    compute_loss = mlp_loss if model == "mlp" else transformer_loss
    losses, times = [], []
    for _ in range(steps + 1):
        dist.barrier()
        start = time.perf_counter()
        with loss_parallel():
            loss = compute_loss(sizes, {k: w.requires_grad_() for k, w in weights.items()}, x, y)
            gradients = torch.autograd.grad(loss, list(weights.values()))
        with torch.no_grad():
            for weight, gradient in zip(weights.values(), gradients, strict=True):
                weight.sub_(gradient, alpha=LEARNING_RATE)
        losses.append(loss.full_tensor().item())
        times.append(time.perf_counter() - start)
    if rank == 0:
        torch.save((losses[0], statistics.median(times[1:])), f"{folder}/torch.out")
    dist.destroy_process_group()
