"""Exports models through torch-mlir, and compares with PyTorch's results."""

import json
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import torch
from harness import Mismatch, compare
from torch import nn
from torch.nn import functional

sys.path.append(str(Path(__file__).parents[2] / "examples"))
from export_torch import export

warnings.simplefilter("ignore", FutureWarning)
WORDS, LENGTH, WIDTH = 37, 7, 16


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(WORDS, WIDTH)
        self.places = nn.Embedding(LENGTH, WIDTH)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                WIDTH, 4, 28, 0, activation, batch_first=True, norm_first=True
            )
            for activation in ("gelu", "relu")
        )
        self.head = nn.Linear(WIDTH, WORDS)

    def forward(self, tokens):
        x = self.words(tokens) + self.places(torch.arange(LENGTH))
        mask = nn.Transformer.generate_square_subsequent_mask(LENGTH, dtype=x.dtype)
        for layer in self.layers:
            x = layer(x, mask, is_causal=True)
        return self.head(x).log_softmax(-1)


class Convolutional(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2d(4, 6, 3, padding=1),
            nn.BatchNorm2d(6),
            nn.ReLU(),
            nn.MaxPool2d(3, 2, 1),
            nn.Conv2d(6, 6, 3, padding=2, dilation=2, groups=6),
            nn.SiLU(),
            nn.ConvTranspose2d(6, 4, 2, stride=2),
            nn.Conv2d(4, 6, 1, groups=2),
            nn.GroupNorm(3, 6),
            nn.AvgPool2d(2),
            nn.Upsample(scale_factor=2),
        )

    def forward(self, images):
        return self.features(images)


class Indexing(nn.Module):
    def forward(self, x):
        best = x.argmax(1, keepdim=True)
        return (
            best,
            x.gather(1, best),
            x[best[:, 0] % 5],
            x.flip(1).roll(2, 0),
            torch.cat([x[:, 1::2], x.tril() ** 3], 1),
            functional.pad(x, (2, 1), value=3),
            functional.pad(x[None], (2, 1), mode="reflect"),
            functional.cross_entropy(x, best[:, 0], reduction="none"),
            functional.rms_norm(x, [7]).clamp(-1, 1),
            (x > 0).any(0),
            (x * 9).long() // 4,
            x.cumsum(1),
            (x > 0).cumsum(0),
            *x.topk(3),
            *x.sort(0),
            x.index_put((torch.tensor([-1, 1]),), x[:2]),
            x.index_put((best[:, 0] % 5,), x, accumulate=True),
            x.scatter_add(1, best, x),
        )


MEGATRON = {"words.weight": "{tp}, {}", "head.weight": "{tp}, {}"} | {
    f"layers.{layer}.{name}": dims
    for layer in range(2)
    for name, dims in {
        "self_attn.out_proj.weight": "{}, {tp}",
        "linear1.weight": "{tp}, {}",
        "linear2.weight": "{}, {tp}",
    }.items()
}


def draw_tokens(dtype):
    return torch.randint(WORDS, (5, LENGTH))


def draw(*shape):
    return lambda dtype: torch.randn(shape, dtype=dtype)


MODELS = {
    "transformer": (Transformer, draw_tokens, ["{dp}, {}"], MEGATRON),
    "convolutional": (
        Convolutional,
        draw(3, 4, 9, 11),
        ["{dp}, {}, {tp}, {}"],
        {"features.7.weight": "{tp}, {}, {}, {}"},
    ),
    "indexing": (Indexing, draw(5, 7), ["{dp}, {tp}"], {}),
}


def run_counting(tools, text, x):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "stats.json"
        results = tools.run(text, [x.numpy()], ["--check", f"--stats={path}"])
        return results, json.loads(path.read_text())


def check_model(name, dtype, tools):
    make_model, draw_input, arguments, weights = MODELS[name]
    torch.manual_seed(0)
    model, x = make_model().to(dtype).eval(), draw_input(dtype)
    # Biases and scales start as zeros and ones, which would hide a fault.
    for parameter in model.parameters():
        parameter.data += torch.randn_like(parameter) / 8
    outputs = model(x)
    outputs = outputs if isinstance(outputs, tuple) else [outputs]
    expected = {f"result{i}": y.detach().numpy() for i, y in enumerate(outputs)}

    results, whole = run_counting(tools, export(model, [x]), x)
    compare(results, expected)
    text = export(model, [x], "dp = 2, tp = 2", arguments, weights)
    results, sharded = run_counting(tools, text, x)
    compare(results, expected)
    # Splitting only the batch of 5 would leave a device 3/5 of the products.
    if not sharded["collectives"] or sharded["matmul_flops"] > whole["matmul_flops"] / 2:
        raise Mismatch("the work is not split")


def list_checks(every_type):
    for name in MODELS:
        for dtype in [torch.float32, torch.float64][: 2 if every_type else 1]:
            yield f"{name} {dtype}", partial(check_model, name, dtype)
