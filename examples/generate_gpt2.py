"""Generates text with GPT-2 on four ranks, on which its weights and its KV cache stay.

pip install 'shardopt[jax]' huggingface_hub safetensors tokenizers
python generate_gpt2.py "The tallest mountain in the world is"
"""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from huggingface_hub import hf_hub_download
from jax.sharding import PartitionSpec as P
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import shardopt

MODEL = "openai-community/gpt2"
RANKS = 4


def load() -> tuple[dict[str, Any], dict[str, Any]]:
    """The configuration, and the weights by their names."""
    config = json.loads(Path(hf_hub_download(MODEL, "config.json")).read_text())
    weights = load_file(hf_hub_download(MODEL, "model.safetensors"))
    for layer in range(config["n_layer"]):
        # This is a stored causal mask.
        del weights[f"h.{layer}.attn.bias"]
        # With the heads as a dimension, a rank can have the queries, keys and values of its own.
        for name in f"h.{layer}.attn.c_attn.weight", f"h.{layer}.attn.c_attn.bias":
            weights[name] = weights[name].reshape(
                *weights[name].shape[:-1], 3, config["n_head"], -1
            )
    return config, weights


def normalize(x: Any, weights: Any, name: str) -> Any:
    x = x - x.mean(-1, keepdims=True)
    x = x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-5)
    return x * weights[f"{name}.weight"] + weights[f"{name}.bias"]


def project(x: Any, weights: Any, name: str) -> Any:
    return jnp.tensordot(x, weights[f"{name}.weight"], 1) + weights[f"{name}.bias"]


def extend(weights: Any, cache: Any, tokens: Any, start: Any) -> tuple[Any, Any]:
    """Adds `tokens` to the cache from position `start` on, and picks the next token."""
    positions = start + jnp.arange(len(tokens))
    x = weights["wte.weight"][tokens] + weights["wpe.weight"][positions]
    extended = []
    for layer, (keys, values) in enumerate(cache):
        at = f"h.{layer}"
        qkv = project(normalize(x, weights, f"{at}.ln_1"), weights, f"{at}.attn.c_attn")
        keys = jax.lax.dynamic_update_slice_in_dim(keys, qkv[:, 1], start, 0)
        values = jax.lax.dynamic_update_slice_in_dim(values, qkv[:, 2], start, 0)
        extended.append((keys, values))
        scores = jnp.einsum("qhd,khd->hqk", qkv[:, 0], keys) / keys.shape[-1] ** 0.5
        scores = jnp.where(jnp.arange(len(keys)) <= positions[:, None], scores, -1e30)
        mixed = jnp.einsum("hqk,khd->qhd", jax.nn.softmax(scores), values)
        x += project(mixed.reshape(x.shape), weights, f"{at}.attn.c_proj")
        hidden = project(normalize(x, weights, f"{at}.ln_2"), weights, f"{at}.mlp.c_fc")
        x += project(jax.nn.gelu(hidden), weights, f"{at}.mlp.c_proj")
    logits = weights["wte.weight"] @ normalize(x[-1], weights, "ln_f")
    return extended, logits.argmax(keepdims=True)


def generate(prompt: list[int], count: int) -> tuple[list[int], shardopt.Sharded]:
    """The next `count` tokens, and the function that made them."""
    config, weights = load()
    if not 0 < len(prompt) <= config["n_positions"] - count:
        sys.exit(f"the prompt must have from 1 to {config['n_positions'] - count} tokens")
    # The 50,257 words do not divide by four. The planner chooses for the other weights.
    specs = dict.fromkeys(weights) | {"wte.weight": P("tp")}
    step = shardopt.jit(
        extend,
        mesh={"tp": RANKS},
        in_shardings=(specs, P(None, "tp"), P(), P()),
        donate_argnames="cache",
    )
    weights = shardopt.place(weights)
    heads = config["n_head"]
    empty = np.zeros((len(prompt) + count, heads, config["n_embd"] // heads), np.float32)
    cache = [(empty, empty)] * config["n_layer"]

    tokens, start, made = np.array(prompt), 0, []
    for _ in range(count):
        cache, chosen = step(weights, cache, tokens, start)
        tokens, start = chosen, start + len(tokens)
        made.append(int(chosen[0]))
    return made, step


def main() -> None:
    parser = argparse.ArgumentParser(description="Generates text with GPT-2 on four ranks.")
    parser.add_argument("prompt", nargs="?", default="The tallest mountain in the world is")
    parser.add_argument("--tokens", type=int, default=20)
    options = parser.parse_args()
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokens, step = generate(tokenizer.encode(options.prompt).ids, options.tokens)
    print(options.prompt + tokenizer.decode(tokens))
    print(step.counters)


if __name__ == "__main__":
    main()
