"""Exports a PyTorch module through torch-mlir, with shardings.

    text = export(model, [tokens], mesh="dp = 2, tp = 4",
                  arguments=["{dp}, {}"],
                  weights={"embed.weight": "{tp}, {}"})

torch-mlir holds weights as constants whose names say only their shape, so a
weight is found by its bytes. Weights that are equal get the same sharding.
"""

import re
from collections.abc import Mapping, Sequence

import torch
from torch_mlir import fx


def format_sharding(dims: str) -> str:
    return f"#spmd.sharding<@mesh, [{dims}]>"


def shard_argument(text: str, index: int, dims: str) -> str:
    attribute = f" {{spmd.sharding = {format_sharding(dims)}}}"
    return re.sub(rf"%arg{index}: tensor<[^>]*>", rf"\g<0>{attribute}", text, count=1)


def shard_weight(text: str, name: str, weight: torch.Tensor, dims: str) -> str:
    # A blob is four bytes of alignment, then the elements.
    data = weight.contiguous().view(torch.uint8).numpy().tobytes().hex().upper()
    blobs = re.finditer(r'^ *(\S+): "0x\w{8}(\w*)"', text, re.MULTILINE)
    shape = "".join(f"{size}x" for size in weight.shape)
    attribute = f"{{spmd.sharding = [{format_sharding(dims)}]}}"
    found = 0
    for key in [blob[1] for blob in blobs if blob[2] == data]:
        constant = rf"dense_resource<{re.escape(key)}> : tensor<{shape}[a-z]"
        text, count = re.subn(rf"(?<=constant )(?={constant})", f"{attribute} ", text)
        found += count
    if not found:
        raise ValueError(f"no unsharded constant of the program holds '{name}'")
    return text


def export(
    model: torch.nn.Module,
    inputs: Sequence[torch.Tensor],
    mesh: str = "",
    arguments: Sequence[str] = (),
    weights: Mapping[str, str] | None = None,
) -> str:
    """The text of `model`, with the axes of each dimension of some tensors."""
    text = str(fx.export_and_import(model, *inputs, output_type="linalg-on-tensors"))
    if mesh:
        text = text.replace("module {", f"module {{\n  spmd.mesh @mesh = <{mesh}>", 1)
    for index, dims in enumerate(arguments):
        text = shard_argument(text, index, dims)
    state = model.state_dict()
    for name, dims in (weights or {}).items():
        text = shard_weight(text, name, state[name], dims)
    return text
