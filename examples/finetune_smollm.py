"""Fine-tunes SmolLM2 on four ranks, saves it, resumes on two, and generates with it.

pip install 'shardopt[torch]' transformers
python finetune_smollm.py checkpoint
"""

import argparse
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

import shardopt

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = [
    "config.json",
    "generation_config.json",
    "model.safetensors",
    "tokenizer.json",
    "tokenizer_config.json",
]
TEXTS = [
    "A mesh arranges the devices as a grid, and gives each of its axes a name.",
    "A sharding says which axes of the mesh split each dimension of a tensor.",
    "An all-gather gives each device the whole of a tensor that was split.",
    "A pipeline gives each stage some layers, and passes micro-batches along.",
]


def make_optimizer(model: Any) -> Any:
    return torch.optim.AdamW(model.parameters(), lr=1e-4)


def get_loss(model: Any, batch: Any) -> Any:
    labels = batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)
    return model(**batch, labels=labels, use_cache=False).loss


def build(folder: str | Path) -> Any:
    """A model with no weights. They go from the files straight to the ranks."""
    with torch.device("meta"):
        return AutoModelForCausalLM.from_config(
            AutoConfig.from_pretrained(folder), dtype=torch.float32
        )


def train(source: str | Path, target: Path, batch: Any, devices: int, steps: int) -> list[float]:
    model = build(source)
    step = shardopt.train_step(
        model, make_optimizer(model), get_loss, devices=devices, max_grad_norm=1.0
    )
    shardopt.load(source, step)
    losses = [step(batch).item() for _ in range(steps)]
    shardopt.save(step, target)
    return losses


def finetune(checkpoint: Path, steps: int) -> tuple[list[float], Any]:
    """The losses of twice `steps` steps, and the tokenizer."""
    pretrained = snapshot_download(MODEL, allow_patterns=FILES)
    tokenizer = AutoTokenizer.from_pretrained(pretrained)
    batch = tokenizer(TEXTS, padding=True, return_tensors="pt")
    losses = train(pretrained, checkpoint, batch, 4, steps)
    return losses + train(checkpoint, checkpoint, batch, 2, steps), tokenizer


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path, help="a folder to write")
    folder = parser.parse_args().checkpoint
    losses, tokenizer = finetune(folder, steps=4)
    print("losses:", *(f"{loss:.3f}" for loss in losses))
    tuned = shardopt.load(folder, shardopt.jit(build(folder).eval(), devices=2))
    print(
        tokenizer.decode(
            tuned.generate(**tokenizer("A sharding says", return_tensors="pt"), max_new_tokens=12)[
                0
            ]
        )
    )
