"""The training step of examples/plan_llama.py, under `torch.compile`."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def normalize(x: Any) -> Any:
    return F.rms_norm(x.float(), x.shape[-1:], eps=1e-5).to(x.dtype)


def rotate(x: Any) -> Any:
    left, right = x.chunk(2, -1)
    periods = 1e4 ** torch.linspace(0, 1, left.shape[-1], device=x.device)
    angle = torch.arange(x.shape[2], device=x.device)[:, None] / periods
    cos, sin = angle.cos().to(x.dtype), angle.sin().to(x.dtype)
    return torch.cat([left * cos - right * sin, left * sin + right * cos], -1)


# One compilation serves all layers, which keeps the run short.
@torch.compile
def run_layer(heads: int, x: Any, master: dict[str, Any]) -> Any:
    w = {name: weight.bfloat16() for name, weight in master.items()}
    h, shape = normalize(x), (*x.shape[:2], -1, x.shape[2] // heads)
    q, k, v = ((h @ w[name]).view(shape).transpose(1, 2) for name in ("query", "key", "value"))
    mixed = F.scaled_dot_product_attention(rotate(q), rotate(k), v, is_causal=True, enable_gqa=True)
    x = x + mixed.transpose(1, 2).flatten(2) @ w["out"]
    h = normalize(x)
    return x + (F.silu(h @ w["gate"]) * (h @ w["up"])) @ w["down"]


@torch.compile
def compute_loss(x: Any, head: Any, labels: Any) -> Any:
    return F.cross_entropy((normalize(x) @ head.bfloat16()).float().flatten(0, 1), labels.flatten())


@torch.compile(dynamic=True)
def update(weight: Any, gradient: Any, mean: Any, square: Any) -> None:
    mean.mul_(0.9).add_(gradient, alpha=0.1)
    square.mul_(0.95).add_(gradient * gradient, alpha=0.05)
    weight.sub_(3e-4 * mean / (square.sqrt() + 1e-8))


def make_step(heads: int, weights: dict[str, Any], tokens: Any) -> Callable[[], float]:
    def place(array: Any) -> Any:
        return torch.tensor(array, device=DEVICE, requires_grad=True)

    ids = torch.tensor(tokens, device=DEVICE, dtype=torch.int64)
    embed, head = place(weights.pop("embed")), place(weights.pop("head"))
    layers = [
        dict(zip(weights, map(place, row), strict=True))
        for row in zip(*weights.values(), strict=True)
    ]
    params = [embed, head, *(weight for layer in layers for weight in layer.values())]
    moments = [[torch.zeros(one.numel(), device=DEVICE) for _ in range(2)] for one in params]

    def step() -> float:
        x = F.embedding(ids[:, :-1], embed).bfloat16()
        for layer in layers:
            x = run_layer(heads, x, layer)
        loss = compute_loss(x, head, ids[:, 1:])
        gradients = torch.autograd.grad(loss, params)
        for weight, gradient, (mean, square) in zip(params, gradients, moments, strict=True):
            update(weight.data.view(-1).detach(), gradient.reshape(-1).detach(), mean, square)
        return float(loss.detach())

    return step


def get_peak_bytes() -> int | None:
    return int(torch.cuda.max_memory_allocated()) if DEVICE == "cuda" else None
