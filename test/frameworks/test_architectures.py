"""A sample of `architectures.py` and of `aten_samples.py`, and generation."""

import architectures
import aten_samples
import pytest
import torch

import shardopt
from shardopt import P


@pytest.mark.parametrize(
    "name", ["gpt2", "gemma2", "mixtral", "deepseek_v3", "gpt_oss", "t5", "resnet"]
)
def test_a_model_agrees_with_pytorch(name):
    for check in architectures.list_checks(name):
        check(name)


@pytest.mark.parametrize("name", aten_samples.NAMES)
def test_an_op_agrees_with_pytorch(name):
    aten_samples.check(name)


@pytest.mark.parametrize(
    "options",
    [{"do_sample": True, "top_k": 20, "temperature": 0.8}, {"num_beams": 2}, {"max_length": 80}],
)
def test_generates_as_the_model_does(options):
    model, ids = architectures.build("llama", initializer_range=0.3), torch.randint(3, 96, (2, 5))
    options = (
        {"min_new_tokens": 4} | ({} if "max_length" in options else {"max_new_tokens": 6}) | options
    )
    results = []
    for runner in shardopt.jit(model, devices=2), model:
        torch.manual_seed(1)
        results.append(runner.generate(ids, **options))
    torch.testing.assert_close(*results)


def test_the_cache_stays_split_and_prompts_share_programs():
    model = architectures.build("llama", initializer_range=0.3)
    pins = {"*.[qkv]_proj.weight": P("tp"), "*.o_proj.weight": P(None, "tp")}
    sharded = shardopt.jit(
        model, mesh={"tp": 2}, parameter_shardings=pins, plan="propagate"
    ).place()
    for length in 3, 9, 17:
        ids, counters = torch.randint(3, 96, (1, length)), sharded.counters
        sent, fetched = counters.bytes_to_ranks, counters.bytes_from_ranks
        options = {"max_new_tokens": 8, "min_new_tokens": 8}
        torch.testing.assert_close(sharded.generate(ids, **options), model.generate(ids, **options))
    assert counters.compilations == 2 and counters.bytes_from_ranks - fetched == 8 * 96 * 4
    assert counters.bytes_to_ranks - sent < 4000
    assert {row["kind"] for row in sharded.last_step()["collectives"]} == {"all_reduce"}
