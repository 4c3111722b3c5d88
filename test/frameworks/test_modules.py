"""PyTorch modules."""

import inspect

import pytest
import torch
from torch import nn

import shardopt
from shardopt import P

MESH = {"dp": 2, "tp": 2}


class Model(nn.Module):
    def __init__(self, words=37, width=16):
        super().__init__()
        self.embed = nn.Embedding(words, width)
        self.layers = nn.ModuleList(nn.Linear(width, width) for _ in range(2))
        self.head = nn.Linear(width, words, bias=False)
        self.head.weight = self.embed.weight
        self.register_buffer("shift", torch.randn(width), persistent=False)

    def forward(self, tokens, *, scale=1, mask=None):
        x = self.embed(tokens) + self.shift
        for layer in self.layers:
            x = layer(x).tanh()
        return {
            "logits": self.head(x * scale),
            "hidden": x if mask is None else x * mask,
            "no": None,
        }


@pytest.fixture(scope="module")
def model():
    torch.manual_seed(0)
    return Model().eval()


def test_runs_with_shardings_by_name_and_sees_new_weights(model):
    tokens, mask = torch.randint(37, (5, 3)), torch.randn(5, 3, 1) > 0
    shardings = {"head.weight": P("tp"), "layers.*.weight": P(None, "tp"), "shift": P("dp")}
    sharded = shardopt.jit(model, mesh=MESH, in_shardings=P("dp"), parameter_shardings=shardings)

    def check(expected=None):
        expected = expected or model(tokens, scale=2, mask=mask)
        torch.testing.assert_close(sharded(tokens, scale=2, mask=mask), expected)
        return expected

    check()
    specs = sharded.partition_specs(tokens, scale=2, mask=mask).parameter_specs
    assert specs["embed.weight"] == P("tp") and specs["layers.1.weight"] == P(None, "tp")
    # PyTorch keeps no record of such a change.
    model.layers[0].bias.data += 1
    before = check()

    sharded.place()
    model.shift += 1
    sent = sharded.counters.bytes_to_ranks
    for _ in range(3):
        check(before)
    # The tied weight counts once.
    weights = sum(one.nbytes for one in [*model.parameters(), *model.buffers()])
    assert sharded.counters.bytes_to_ranks == sent + weights + 3 * (tokens.nbytes + mask.nbytes)
    sharded.place()
    check()
    assert sharded.counters.compilations == 1


def test_keeps_results_on_the_ranks_in_bf16():
    layer = nn.Linear(8, 8, dtype=torch.bfloat16)
    x = torch.randn(8, 6, dtype=torch.bfloat16).T
    options = {"mesh": MESH, "in_shardings": P("dp"), "out_shardings": P("dp")}
    kept, last = shardopt.jit(layer, keep_results=True, **options), shardopt.jit(layer, **options)
    torch.testing.assert_close(last(kept(kept(x))), layer(layer(layer(x))), atol=0.03, rtol=0)
    assert kept.counters.bytes_from_ranks == 0


def test_reports_on_a_model_without_weights():
    with torch.device("meta"):
        large, tokens = Model(words=500_009, width=2**15), torch.zeros(8, 128, dtype=torch.long)
    shardings = {"embed.weight": P("tp")}
    sharded = shardopt.jit(large, mesh={"tp": 8}, parameter_shardings=shardings, cluster="h100")
    report = sharded.report(tokens)
    assert "`embed.weight`" in str(report) and report["peak_bytes"] < large.embed.weight.nbytes / 2
    assert {one["source"].rpartition(":")[0] for one in report["collectives"]} == {__file__}
    with pytest.raises(TypeError, match="a call needs values"):
        sharded.place()


def test_runs_a_model_of_transformers():
    from transformers import GPT2Config, GPT2LMHeadModel

    config = GPT2Config(n_layer=1, n_embd=32, n_head=4, vocab_size=101, use_cache=False)
    gpt2, tokens = GPT2LMHeadModel(config).eval(), torch.randint(101, (2, 8))
    sharded = shardopt.jit(gpt2, mesh={"tp": 4}, parameter_shardings={"lm_head.weight": P("tp")})
    torch.testing.assert_close(sharded(tokens).logits, gpt2(tokens).logits)


@pytest.mark.parametrize(
    ("shardings", "words"),
    [
        ({"layer.0.weigth": P()}, r"'layer.0.weigth'; the nearest are \['layers.0.weight'"),
        ({"head.weight": P("tp"), "embed.weight": P("dp")}, "different shardings"),
        ({"layers.0.*": P(None, "tp")}, "layers.0.bias.* has 2 dimensions"),
    ],
)
def test_refuses_a_wrong_sharding(model, shardings, words):
    with pytest.raises(ValueError, match=words):
        shardopt.jit(model, mesh=MESH, parameter_shardings=shardings)


def test_refuses_to_lose_a_change_of_a_buffer():
    with pytest.raises(shardopt.CompileError, match="changes running_mean in place"):
        shardopt.jit(nn.BatchNorm1d(3), devices=2)(torch.randn(4, 3))


class Factor(nn.Module):
    def forward(self, x):
        return torch.linalg.cholesky(x + 1)


class Bessel(nn.Module):
    def forward(self, x):
        return torch.special.bessel_y0(x + 1)


class Select(nn.Module):
    def forward(self, x):
        return x[x > 0]


class Draw(nn.Module):
    def forward(self, x):
        return nn.functional.dropout(x + 1)


@pytest.mark.parametrize(
    ("module", "words"),
    [
        (Factor, "cholesky"),
        (Bessel, "bessel_y0"),
        (Draw, "random"),
        (Select, "depends on the data"),
    ],
)
def test_points_at_the_unsupported_line(module, words):
    with pytest.raises(shardopt.CompileError, match=words) as caught:
        shardopt.jit(module(), devices=2)(torch.eye(4))
    line = inspect.getsourcelines(module.forward)[1] + 1
    assert (caught.value.filename, caught.value.lineno) == (__file__, line)


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function
        self.register_buffer("calls", torch.zeros(()))
        self.table, self.tables = None, {}

    def forward(self, x):
        return self.function(self, x)


def test_computes_on_bytes_as_pytorch_does():
    def compute(_, x):
        steps = torch.arange(3, dtype=x.dtype)
        ordered = x.sort().values, x.max(), (x > 5).sort().values
        return x / 255, x.sum(), x // 3, x % 7, x * x + steps, x.data * 2, *ordered

    sharded = shardopt.jit(Apply(compute), mesh={"dp": 2}, in_shardings=P("dp"))
    for dtype in torch.uint8, torch.int8:
        x = torch.tensor([[1, 200, 255], [128, 3, 7]]).to(dtype)
        torch.testing.assert_close(sharded(x), compute(None, x))


def test_leaves_the_caches_of_a_module_as_they_were():
    def scale(self, x):
        if self.table is None:
            self.table = self.tables["cos"] = torch.arange(4.0).cos()
        return x * self.table

    module, x = Apply(scale), torch.randn(2, 4)
    y = shardopt.jit(module, devices=2)(x)
    assert module.table is None and not module.tables
    torch.testing.assert_close(y, module(x))


def test_refuses_to_lose_an_assignment_to_a_buffer():
    def count(self, x):
        self.calls = self.calls + 1
        return x * self.calls

    module = Apply(count)
    with pytest.raises(shardopt.CompileError, match="assigns to calls"):
        shardopt.jit(module, devices=2)(torch.ones(2))
    assert module.calls == 0


def test_follows_autocast():
    layer, x = nn.Linear(4, 4), torch.randn(2, 4)
    sharded = shardopt.jit(layer, devices=2)
    assert sharded(x).dtype == torch.float32
    with torch.autocast("cpu"):
        torch.testing.assert_close(sharded(x), layer(x), atol=0.03, rtol=0)


class Rotary(nn.Module):
    """Rotates pairs of features as complex numbers."""

    def __init__(self):
        super().__init__()
        self.turns = torch.polar(torch.ones(8, 2), torch.randn(8, 2))
        self.register_buffer("more", self.turns * self.turns)

    def forward(self, x, given):
        pairs = torch.view_as_complex(x.float().reshape(*x.shape[:-1], -1, 2))
        turns = (
            self.turns[1:7] * self.more[:6].conj() * given * torch.polar(x[0, :, :2], x[1, :, 2:])
        )
        return torch.view_as_real(pairs * turns.view(1, 6, 2)).flatten(2).type_as(x)


def test_complex_numbers_become_pairs():
    rotary, arguments = Rotary(), (torch.randn(4, 6, 4), torch.randn(6, 2, dtype=torch.complex64))
    sharded = shardopt.jit(rotary, mesh={"x": 2}, in_shardings=(P("x"), P("x")))
    torch.testing.assert_close(sharded(*arguments), rotary(*arguments))


def test_weights_of_8_bits():
    class Quantized(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("weight", torch.randn(8, 8).to(torch.float8_e4m3fn))

        def forward(self, x):
            return (x @ self.weight.float()).to(torch.float8_e5m2)

    module, x = Quantized(), torch.randn(4, 8)
    have = shardopt.jit(module, mesh={"x": 2}, in_shardings=(P("x"),))(x)
    torch.testing.assert_close(have.float(), module(x).float())


def test_a_split_sequence_stays_split_through_linear_layers():
    layers = nn.Sequential(nn.Linear(8, 32), nn.GELU(), nn.Linear(32, 8))
    x, spec = torch.randn(2, 64, 8), P(None, "x")
    sharded = shardopt.jit(
        layers, mesh={"x": 4}, in_shardings=(spec,), out_shardings=spec, plan="propagate"
    )
    torch.testing.assert_close(sharded(x), layers(x))
    assert not sharded.last_step()["collectives"]


@pytest.mark.parametrize("batch", [1, 8])
def test_attention_split_by_head_sends_nothing(batch):
    attend = Apply(lambda _, x: nn.functional.scaled_dot_product_attention(x, x, x, is_causal=True))
    specs = dict.fromkeys(["in_shardings", "out_shardings"], P(None, "tp"))
    x = torch.empty(batch, 32, 512, 128, dtype=torch.bfloat16, device="meta")
    report = shardopt.jit(attend, mesh={"tp": 8}, cluster="h100", **specs).report(x)
    assert report["attention"] and not report["collectives"]


def test_writes_through_views():
    def write(_, x):
        y = x.clone()
        row = y[1]
        y.T[::2].mul_(2)
        y.diagonal().add_(row[:3])
        y[:, -1].unsqueeze_(0).clamp_(min=0)
        y[y > 1] = 1
        return y, row, torch.add(x, 1, out=torch.empty(0)), x.scatter(-1, x.argmax(1, True), 1.0)

    x = torch.randn(3, 4)
    torch.testing.assert_close(
        shardopt.jit(Apply(write), mesh={"x": 2}, in_shardings=P("x"))(x), write(None, x)
    )


def test_gives_placements_for_dtensor(model):
    from torch.distributed.tensor import Replicate, Shard

    sharded = shardopt.jit(model, mesh=MESH, parameter_shardings={"head.weight": P(None, "tp")})
    assert sharded.partition_specs(torch.ones(4, 3, dtype=torch.long)).placements[
        "embed.weight"
    ] == (Replicate(), Shard(1))
