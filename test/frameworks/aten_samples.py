"""Holds ops and their gradients against PyTorch, on its own `OpInfo` samples.

python aten_samples.py [--shard=I/N] [NAME...]
"""

import sys
import warnings

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

import shardopt

# Between them, they reach every lowering but those that draw random numbers.
NAMES = (
    """abs acos acosh add addmm all amax amin any arange argmax argmin as_strided asin asinh atan
    atan2 atanh baddbmm
bitwise_and bitwise_left_shift bitwise_not bitwise_or bitwise_right_shift bitwise_xor bmm cat ceil
clamp clamp_max
clamp_min clone constant_pad_nd cos cosh cumprod cumsum diagonal digamma div dot eq erf erfc erfinv
exp exp2 expand expm1
fill flip floor floor_divide fmod full_like gather ge gt histc index_add index_copy index_put
index_select isnan le lgamma
linalg.solve_triangular log log10 log1p log2 log_softmax logical_and logical_not logical_or
logical_xor logsumexp lt masked_fill matmul max
maximum mean min minimum mm mul mv ne neg new_ones nextafter permute pow prod reciprocal remainder
repeat roll round rsqrt
scatter scatter_add scatter_reduce select select_scatter sigmoid sign signbit sin sinh slice
slice_scatter softmax sort
split split_with_sizes sqrt squeeze stack sub sum t take_along_dim tan tanh topk transpose tril
trunc unbind unfold
unsqueeze var var_mean view where zeros_like __getitem__""".split()
    + [
        f"nn.functional.{name}"
        for name in """adaptive_avg_pool2d avg_pool2d avg_pool3d batch_norm conv1d conv2d conv3d
        conv_transpose2d cross_entropy
    embedding embedding_bag gelu group_norm layer_norm linear max_pool2d max_pool3d mse_loss pad
    relu rms_norm
    scaled_dot_product_attention silu softplus""".split()
    ]
)
MOST_SAMPLES = 10


class Samples(torch.nn.Module):
    """All the samples of an op are one program, since compiling takes the time."""

    def __init__(self, info, samples):
        super().__init__()
        self.info = info
        leaves, self.structure = tree_flatten(
            [(one.input, one.args, one.kwargs) for one in samples]
        )
        # The shape of what a mask picks has to be known.
        self.places = [
            i
            for i, one in enumerate(leaves)
            if torch.is_tensor(one)
            and (one.dtype != torch.bool or info.name not in ("__getitem__", "index_put"))
        ]
        self.leaves = leaves

    def forward(self, *tensors):
        given = dict(zip(self.places, tensors, strict=True))
        results = []
        with torch.enable_grad():
            leaves = [
                given[i].detach().clone().requires_grad_(one.requires_grad) if i in given else one
                for i, one in enumerate(self.leaves)
            ]
            for sample in tree_unflatten(leaves, self.structure):
                outputs = tree_leaves(self.info.op(sample[0], *sample[1], **sample[2]))
                results += [one.detach() for one in outputs]
                inputs = [
                    one for one in tree_leaves(sample) if getattr(one, "requires_grad", False)
                ]
                if (
                    outputs := [one for one in outputs if one.requires_grad]
                ) and self.info.name not in NO_GRADIENT:
                    loss = sum(
                        (one * torch.arange(one.numel()).view(one.shape).cos()).sum()
                        for one in outputs
                    )
                    results += torch.autograd.grad(loss, inputs, materialize_grads=True)
        return results


# Their gradients are not defined, or are not supported.
NO_GRADIENT = {"digamma", "floor_divide", "nextafter", "histc"}


def is_comparable(sample):
    """Leaves out what is random or sparse, and what changes its arguments by its data."""
    options = sample.kwargs
    # An argument is only its own elements, so nothing can be read past them.
    return not (
        options.get("storage_offset")
        or getattr(sample.input, "_base", None) is not None
        and sample.input.storage_offset()
        or options.get("dropout_p")
        or options.get("sparse")
        or options.get("max_norm")
        or options.get("scale_grad_by_freq")
    )


def check(name):
    for info in (one for one in op_db if one.name == name):
        supported = info.supported_dtypes("cpu")
        # Integers tie, and `topk` may order those in any way.
        for dtype in [one for one in (torch.float32, torch.int64) if one in supported][
            : 1 + ("." not in name and name != "topk")
        ]:
            torch.manual_seed(0)
            drawn = info.sample_inputs(
                "cpu", dtype, requires_grad=dtype.is_floating_point and info.supports_autograd
            )
            samples = list(filter(is_comparable, drawn))
            if not samples:
                continue
            module = Samples(info, samples[:: -(-len(samples) // MOST_SAMPLES) or 1]).eval()
            tensors = [module.leaves[i].detach() for i in module.places]
            have = shardopt.jit(module, mesh={"x": 2}, plan="propagate")(*tensors)
            torch.testing.assert_close(
                have,
                module(*tensors),
                atol=2e-4,
                rtol=1e-3,
                equal_nan=True,
                msg=lambda text, what=(info.variant_test_name, dtype): f"{what}: {text}",
            )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    names, failures = sys.argv[1:], 0
    first, stride = (
        map(int, names.pop(0)[8:].split("/"))
        if names and names[0].startswith("--shard=")
        else (0, 1)
    )
    for name in (names := (names or NAMES)[first::stride]):
        try:
            check(name)
        except Exception as error:
            failures += 1
            print(
                f"{name} FAILS: {type(error).__name__}: {' '.join(str(error).split())[:400]}",
                flush=True,
            )
    print(f"{len(names) - failures} of {len(names)} ops agree")
    sys.exit(failures != 0)
