"""Training steps of PyTorch models."""

import copy

import architectures
import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import shardopt
from shardopt import P

MESH = {"dp": 2, "tp": 2}


class Net(nn.Module):
    """It has a tied weight, a frozen one, one that is never used, and buffers that change."""

    def __init__(self):
        super().__init__()
        self.embed, self.norm = nn.Embedding(11, 8), nn.BatchNorm1d(8)
        self.frozen, self.unused = nn.Linear(8, 8).requires_grad_(False), nn.Linear(2, 2)
        self.head = nn.Linear(8, 11)
        self.head.weight = self.embed.weight

    def forward(self, ids):
        return self.head(self.norm(self.frozen(self.embed(ids)).tanh()))


def get_loss(model, ids):
    return nn.functional.cross_entropy(model(ids), ids.flip(0))


def make_pair(kind, **options):
    torch.manual_seed(0)
    models = [Net()]
    models.append(copy.deepcopy(models[0]))
    for model in models:
        matrices, vectors = ([one for one in model.parameters() if one.ndim == n] for n in (2, 1))
        yield (
            model,
            kind(
                [{"params": matrices}, {"params": vectors, "lr": 0.03, "weight_decay": 0}],
                lr=0.1,
                **options,
            ),
        )


def step_eagerly(model, optimizer, ids, clip=None, loss=get_loss):
    optimizer.zero_grad()
    (value := loss(model, ids)).backward()
    if clip:
        nn.utils.clip_grad_norm_(model.parameters(), clip)
    optimizer.step()
    return value.detach()


@pytest.mark.filterwarnings("error:.*lr_scheduler")
@pytest.mark.parametrize(
    ("kind", "options", "clip"),
    [
        (torch.optim.SGD, {}, 0.1),
        (torch.optim.SGD, {"momentum": 0.9, "dampening": 0.2, "weight_decay": 0.1}, None),
        (torch.optim.SGD, {"momentum": 0.9, "nesterov": True, "maximize": True}, 100),
        (torch.optim.Adam, {"weight_decay": 0.1, "amsgrad": True, "betas": (0.5, 0.6)}, None),
        (torch.optim.AdamW, {"weight_decay": 0.1}, 0.5),
    ],
)
def test_follows_the_optimizer_and_its_scheduler(kind, options, clip):
    (model, ours), (twin, theirs) = make_pair(kind, **options)
    batches = torch.randint(11, (5, 12))
    # The step takes up the state that the optimizer has already.
    for pair in (model, ours), (twin, theirs):
        step_eagerly(*pair, batches[0], clip)
    schedulers = [torch.optim.lr_scheduler.ExponentialLR(one, 0.7) for one in (ours, theirs)]
    step = shardopt.train_step(
        model,
        ours,
        get_loss,
        mesh=MESH,
        in_shardings=P("dp"),
        max_grad_norm=clip,
        parameter_shardings={"embed.weight": P("tp")},
    )
    for ids in batches[1:]:
        sent = step.counters.bytes_to_ranks
        torch.testing.assert_close(step(ids), step_eagerly(twin, theirs, ids, clip))
        for scheduler in schedulers:
            scheduler.step()
    assert step.counters.compilations == 1
    assert step.counters.bytes_to_ranks - sent < 400 and step.counters.bytes_from_ranks == 4 * 4
    step.sync()
    torch.testing.assert_close(model.state_dict(), twin.state_dict(), atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(
        ours.state_dict()["state"], theirs.state_dict()["state"], atol=1e-4, rtol=1e-4
    )


def test_autocast_keeps_master_weights():
    def narrow_loss(model, ids):
        with torch.autocast("cpu", torch.bfloat16):
            return get_loss(model, ids)

    (model, ours), (twin, theirs) = make_pair(torch.optim.SGD)
    step, ids = shardopt.train_step(model, ours, narrow_loss, devices=2), torch.randint(11, (16,))
    for _ in range(3):
        torch.testing.assert_close(
            step(ids), step_eagerly(twin, theirs, ids, loss=narrow_loss), atol=0.05, rtol=0.02
        )
    assert "xbf16>, tensor<8x8xbf16>" in step.to_mlir(ids)
    step.sync()
    assert model.embed.weight.dtype == torch.float32


def test_dropout_differs_between_steps_and_not_between_meshes():
    def draw_masks(**options):
        torch.manual_seed(0)
        model = nn.ParameterDict({"w": nn.Parameter(torch.ones(64, 64))})

        def drop(model):
            # A checkpoint draws its mask again in the backward pass.
            first = checkpoint(nn.functional.dropout, model["w"], 0.25, use_reentrant=False)
            second = nn.functional.dropout(model["w"], 0.25)
            return first.sum(), first != 0, second != 0

        step = shardopt.train_step(
            model, torch.optim.SGD(model.parameters(), lr=0.03), drop, **options
        )
        masks = torch.stack([mask for _ in range(2) for mask in step()[1:]]).float()
        step.sync()
        # The backward pass had the masks of the forward pass.
        torch.testing.assert_close(model["w"], 1 - 0.04 * (masks[0] + masks[2]))
        return masks

    masks = draw_masks(devices=1)
    assert torch.equal(masks, draw_masks(mesh=MESH, parameter_shardings={"w": P("tp", "dp")}))
    assert (masks.mean((1, 2)) - 0.75).abs().max() < 0.03
    assert (torch.corrcoef(masks.flatten(1)) - torch.eye(4)).abs().max() < 0.06


@pytest.mark.parametrize("options", [{"microbatches": 2}, {"stages": 2, "microbatches": 2}])
def test_gets_micro_batches_and_stages(options):
    model = architectures.build("llama", num_hidden_layers=4).train()
    twin, batch = copy.deepcopy(model), architectures.draw_batch("llama")
    ours, theirs = (torch.optim.SGD(one.parameters(), lr=0.5) for one in (model, twin))
    step = shardopt.train_step(model, ours, architectures.get_loss, devices=4, **options)
    for _ in range(2):
        torch.testing.assert_close(
            step(batch), step_eagerly(twin, theirs, batch, loss=architectures.get_loss)
        )
    assert ("2 pipeline stages" if "stages" in options else "2 micro-batches") in str(
        step.report(batch)
    )


@pytest.mark.parametrize("kind", ["llama", "phi", "cohere"])
def test_fuses_eager_attention_with_grouped_heads_in_every_layer(kind):
    with torch.device("meta"):
        model = architectures.build(kind, num_hidden_layers=4, attn_implementation="eager")
        ids = torch.zeros(4, 64, dtype=torch.long)
    optimizer = torch.optim.AdamW(model.parameters())
    step = shardopt.train_step(model, optimizer, lambda m, x: m(x, labels=x).loss, devices=1)
    assert sum(row["count"] for row in step.report(ids)["attention"]) == 2 * 4


def test_reports_on_the_meta_device_with_the_models_lines():
    with torch.device("meta"):
        model = architectures.build(
            "mixtral", hidden_size=1024, intermediate_size=4096, head_dim=256, sliding_window=None
        )
        ids = torch.zeros(8, 512, dtype=torch.long)
    step = shardopt.train_step(
        model,
        torch.optim.AdamW(model.parameters()),
        lambda m, x: m(x, labels=x).loss,
        mesh={"x": 4},
        in_shardings=P("x"),
        cluster="h100",
        parameter_shardings={"*.experts.*": P("x")},
    )
    report = step.report(ids)
    assert report["attention"] and "expert parallel over 4" in str(report)
    assert "the sort" not in str(report) and "model.layers.1.mlp.experts" in str(report)
    assert any("modeling_mixtral.py" in row["source"] for row in report["compute"])
    products = [row["module"] for row in report["compute"] if row["op"] == "matmul"]
    assert [one for one in products if "q_proj" in one] == ["model.layers.0.self_attn.q_proj"]
    assert " in `model.layers.0." in str(report)
    assert {row["phase"] for row in report["collectives"]} == {"forward", "backward"}


def test_refuses_what_it_would_get_wrong():
    model = Net()
    with pytest.raises(TypeError, match="RMSprop; expected"):
        shardopt.train_step(model, torch.optim.RMSprop(model.parameters()), get_loss, devices=2)
    with pytest.raises(ValueError, match="is not the model's"):
        shardopt.train_step(model, torch.optim.SGD(Net().parameters()), get_loss, devices=2)
    with pytest.raises(ValueError, match="loss must give one number"):
        shardopt.train_step(model, torch.optim.SGD(model.parameters()), Net.__call__, devices=2)(
            torch.arange(4)
        )
    with pytest.warns(UserWarning, match="trains nothing"):
        shardopt.jit(nn.Linear(2, 2), devices=2)(torch.ones(2))


def test_trains_recurrent_layers_and_bags():
    torch.manual_seed(0)
    model = nn.ModuleList([nn.EmbeddingBag(9, 4), nn.LSTM(4, 4)])
    twin, ids = copy.deepcopy(model), torch.randint(9, (7,))

    def loss(model, ids):
        return model[1](model[0](ids, torch.tensor([0, 2, 2, 5])))[0].sum()

    ours, theirs = (torch.optim.SGD(one.parameters(), lr=0.5) for one in (model, twin))
    step = shardopt.train_step(
        model, ours, loss, mesh=MESH, parameter_shardings={"0.weight": P("tp")}
    )
    for _ in range(2):
        torch.testing.assert_close(step(ids), step_eagerly(twin, theirs, ids, loss=loss))
