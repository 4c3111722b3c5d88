"""Holds tiny models of `transformers` against PyTorch: forward, three AdamW steps, and generation.

python architectures.py [--shard=I/N] [MODEL_TYPE...]
"""

import copy
import sys
import time

import torch
import transformers

import shardopt

MESH, WORDS = {"dp": 2, "tp": 2}, 96
CAUSAL = """llama mistral qwen2 qwen3 gemma gemma2 gemma3_text phi phi3 gpt2 gpt_neox gptj opt bloom
falcon olmo2
starcoder2 granite cohere stablelm smollm3 glm4 mixtral qwen2_moe qwen3_moe olmoe deepseek_v3
gpt_oss llama4_text""".split()
OTHERS = {
    "bert": "MaskedLM",
    "roberta": "MaskedLM",
    "distilbert": "MaskedLM",
    "electra": "MaskedLM",
    "t5": "Seq2SeqLM",
    "bart": "Seq2SeqLM",
    "vit": "ImageClassification",
    "resnet": "ImageClassification",
    "convnext": "ImageClassification",
}
# Each configuration takes those that it has.
SIZES = {
    "vocab_size": WORDS,
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "intermediate_size": 48,
    "intermediate_size_mlp": 48,
    "moe_intermediate_size": 16,
    "shared_expert_intermediate_size": 16,
    "ffn_dim": 48,
    "hidden_dim": 48,
    "word_embed_proj_dim": 32,
    "embedding_size": 32,
    "num_local_experts": 4,
    "num_experts": 4,
    "n_routed_experts": 4,
    "num_experts_per_tok": 2,
    "n_group": 2,
    "topk_group": 1,
    "first_k_dense_replace": 1,
    "kv_lora_rank": 16,
    "q_lora_rank": 16,
    "qk_rope_head_dim": 8,
    "qk_nope_head_dim": 8,
    "v_head_dim": 8,
    "rotary_dim": 4,
    "d_ff": 48,
    "d_kv": 8,
    "num_decoder_layers": 2,
    "decoder_layers": 2,
    "decoder_attention_heads": 4,
    "encoder_ffn_dim": 48,
    "decoder_ffn_dim": 48,
    "image_size": 32,
    "patch_size": 8,
    "attention_chunk_size": 6,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "decoder_start_token_id": 0,
}
SPECIAL = {
    "deepseek_v3": {"num_key_value_heads": 4},
    "resnet": {"hidden_sizes": [8, 16], "depths": [1, 1], "embedding_size": 8},
    "convnext": {
        "hidden_sizes": [8, 16],
        "depths": [1, 1],
        "num_stages": 2,
        "patch_size": 4,
        "out_features": None,
        "out_indices": None,
    },
    "t5": {"decoder_start_token_id": 0},
}


def build(name, **more):
    usual = transformers.AutoConfig.for_model(name)
    sizes = {
        key: size
        for key, size in SIZES.items()
        if hasattr(usual, key) and not isinstance(getattr(type(usual), key, None), property)
    }
    if getattr(usual, "sliding_window", None):
        sizes["sliding_window"] = 5
    drops = {
        key: 0.0 for key, one in vars(usual).items() if "drop" in key and isinstance(one, float)
    }
    config = transformers.AutoConfig.for_model(
        name, **sizes | drops | SPECIAL.get(name, {}) | {"use_cache": False} | more
    )
    torch.manual_seed(0)
    return (
        getattr(transformers, f"AutoModelFor{OTHERS.get(name, 'CausalLM')}")
        .from_config(config)
        .eval()
    )


def draw_batch(name):
    if OTHERS.get(name) == "ImageClassification":
        return {"pixel_values": torch.randn(4, 3, 32, 32), "labels": torch.randint(2, (4,))}
    ids = torch.randint(3, WORDS, (4, 8))
    mask = (torch.arange(8) < torch.tensor([8, 6, 8, 5])[:, None]).long()
    return {"input_ids": ids, "attention_mask": mask, "labels": ids.masked_fill(mask == 0, -100)}


def get_loss(model, batch):
    return model(**batch).loss


def check_forward(name):
    model, batch = build(name), draw_batch(name)
    sharded = shardopt.jit(model, mesh=MESH)
    torch.testing.assert_close(sharded(**batch).logits, model(**batch).logits, atol=1e-4, rtol=1e-3)


def check_training(name):
    model = build(name).train()
    twin = copy.deepcopy(model)
    # With the usual epsilon, a gradient that is only rounding noise would take a full step.
    ours, theirs = (torch.optim.AdamW(one.parameters(), lr=1e-2, eps=1e-4) for one in (model, twin))
    step = shardopt.train_step(model, ours, get_loss, mesh=MESH, in_shardings=shardopt.P("dp"))
    for _ in range(3):
        batch = draw_batch(name)
        want = get_loss(twin, batch)
        want.backward()
        theirs.step()
        theirs.zero_grad()
        torch.testing.assert_close(step(batch), want, atol=1e-4, rtol=1e-3)
    step.sync()
    torch.testing.assert_close(model.state_dict(), twin.state_dict(), atol=1e-3, rtol=1e-3)
    assert step.counters.compilations == 1


def check_generation(name):
    # Larger weights make the tokens depend on the context.
    model, batch = build(name, initializer_range=0.3), draw_batch(name)
    options = {
        "attention_mask": batch["attention_mask"].flip(1),
        "max_new_tokens": 8,
        "do_sample": False,
    }
    sharded = shardopt.jit(model, mesh=MESH)
    have = sharded.generate(batch["input_ids"], **options)
    torch.testing.assert_close(have, model.generate(batch["input_ids"], use_cache=True, **options))
    assert sharded.counters.compilations == 2


def list_checks(name):
    return [check_forward, check_training] + [check_generation] * (name not in OTHERS)


if __name__ == "__main__":
    names, failures = sys.argv[1:], 0
    first, stride = (
        map(int, names.pop(0)[8:].split("/"))
        if names and names[0].startswith("--shard=")
        else (0, 1)
    )
    for name in (names or [*CAUSAL, *OTHERS])[first::stride]:
        for check in list_checks(name):
            start, outcome = time.monotonic(), "agrees"
            try:
                check(name)
            except Exception as error:
                failures += 1
                outcome = f"FAILS: {type(error).__name__}: {' '.join(str(error).split())[:400]}"
            print(
                f"{name:12} {check.__name__[6:]:10} {time.monotonic() - start:5.1f} s  {outcome}",
                flush=True,
            )
    sys.exit(failures != 0)
