"""The examples do real work, and the manual's code runs."""

import re
import subprocess

import jax
import numpy as np
import pytest
import train_transformer

from shardopt import _installation


def test_training_follows_unsharded_jax():
    step = train_transformer.shard()
    have = list(train_transformer.train(step))
    want = list(train_transformer.train(jax.jit(train_transformer.update)))
    assert len(have) == 50 and want[-1] < want[0] / 10
    np.testing.assert_allclose(have, want, rtol=1e-3)
    # Only the losses left their places, and both axes were in use.
    counters = step.counters
    assert (counters.bytes_from_ranks, counters.bytes_copied_within_ranks) == (50 * 4, 50 * 4)
    groups = [collective["group"] for collective in step.last_step()["collectives"]]
    assert [0, 1] in groups and [0, 2] in groups


@pytest.mark.torch
def test_gpt2_generates_what_transformers_does():
    import generate_gpt2
    import torch
    from transformers import AutoTokenizer, GPT2LMHeadModel

    text = "The tallest mountain in the world is"
    prompt = AutoTokenizer.from_pretrained(generate_gpt2.MODEL)(text).input_ids
    model = GPT2LMHeadModel.from_pretrained(generate_gpt2.MODEL)
    want = model.generate(torch.tensor([prompt]), max_new_tokens=20, do_sample=False)
    have, step = generate_gpt2.generate(prompt, 20)
    assert len(have) == 20 and prompt + have == want[0].tolist()

    # The weights and the empty cache went in once, and only tokens came out.
    weights, cache = 4 * model.num_parameters(), 4 * 12 * 2 * (len(prompt) + 20) * 768
    counters = step.counters
    assert counters.bytes_to_ranks == weights + cache + 4 * (len(prompt) + 20)
    assert (counters.bytes_from_ranks, counters.bytes_copied_within_ranks) == (20 * 4, 20 * 4)
    assert counters.compilations == 2 and step.last_step()["peak_bytes"] < 0.35 * weights


@pytest.mark.torch
def test_fine_tuning_follows_pytorch(tmp_path):
    import finetune_smollm as example
    import torch
    from transformers import AutoModelForCausalLM

    losses, tokenizer = example.finetune(tmp_path, steps=2)
    model = AutoModelForCausalLM.from_pretrained(example.MODEL, dtype=torch.float32)
    optimizer, batch = (
        example.make_optimizer(model),
        tokenizer(example.TEXTS, padding=True, return_tensors="pt"),
    )
    for loss in losses:
        optimizer.zero_grad()
        (want := example.get_loss(model, batch)).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        assert loss == pytest.approx(want.item(), rel=2e-3)
    assert losses[-1] < 0.7 * losses[0]


def list_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/experts.md",
        "docs/pipelines.md",
        "docs/python.md",
        pytest.param("docs/pytorch.md", marks=pytest.mark.torch),
        "docs/checkpoints.md",
    ],
)
def test_the_python_of_a_page_runs(page, root, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = list_blocks(root / page, "python")
    assert blocks
    exec("\n".join(blocks), {})


def test_the_page_on_xla_runs(root, python):
    assert "It fits" in python("\n".join(list_blocks(root / "docs/xla.md", "python")))


@pytest.mark.torch
def test_the_page_on_importing_runs(root, tmp_path, python):
    import torch_checks

    def run_tool(command):
        tool, *arguments = command.split()
        subprocess.run([_installation.find(f"bin/{tool}"), *arguments], cwd=tmp_path, check=True)

    from_jax, from_torch = list_blocks(root / "docs/importing.md", "python")
    python(from_jax)
    run_tool(list_blocks(root / "docs/importing.md", "sh")[0])
    names = {"model": torch_checks.Transformer(), "tokens": torch_checks.draw_tokens(None)}
    exec(from_torch, names)
    (tmp_path / "model.mlir").write_text(names["text"])
    run_tool("shard-run model.mlir --check")
