"""Finds a model's tensors in a checkpoint that `transformers` wrote under other names, or in
pieces.
"""

import bisect
import functools
import itertools
import math
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._array import Array, defer
from .._checkpoint import Checkpoint

Opener = Callable[[np.dtype[Any]], Array]


def _join(parts: Sequence[Array], dim: int, is_new: bool) -> Array:
    """Stacks or concatenates arrays that are still to be read."""
    first = parts[0].shape
    shape = (
        *first[:dim],
        len(parts) if is_new else sum(one.shape[dim] for one in parts),
        *first[dim + (not is_new) :],
    )
    if len({(one.shape[:dim], one.shape[dim + (not is_new) :]) for one in parts}) > 1:
        raise ValueError(f"tensors of the shapes {[one.shape for one in parts]} cannot be joined")
    bounds = [0, *itertools.accumulate(math.prod(one.shape[dim:]) for one in parts)]

    def read(start: int, run: NDArray[Any]) -> None:
        while len(run):
            row, within = divmod(start, bounds[-1])
            i = bisect.bisect_right(bounds, within) - 1
            count, reader = min(len(run), bounds[i + 1] - within), parts[i]._reader
            assert reader
            reader(row * (bounds[i + 1] - bounds[i]) + within - bounds[i], run[:count])
            start, run = start + count, run[count:]

    return defer(shape, parts[0].dtype, read)


def _convert(
    checkpoint: Checkpoint, converter: Any, sources: Mapping[str, list[str]], dtype: np.dtype[Any]
) -> Array:
    groups = [
        [checkpoint.open(name, dtype=dtype) for name in sources[pattern]]
        for pattern in converter.source_patterns
    ]
    for step in converter.operations:
        kind = type(step).__name__
        if kind not in ("MergeModulelist", "Concatenate") or not all(groups):
            raise ValueError(
                f"{checkpoint.folder} has {converter.source_patterns}, which need the "
                f"conversion {kind} or lack a part; "
                "open it with from_pretrained, and write it with shardopt.save"
            )
        stacks = kind == "MergeModulelist"
        groups = [
            [_join(one, step.dim, stacks)] for one in (groups if stacks else [sum(groups, [])])
        ]
    return groups[0][0]


def find_converted(model: Any, checkpoint: Checkpoint) -> dict[str, Opener]:
    """By the names that the model has for them."""
    from transformers.conversion_mapping import get_model_conversion_mapping
    from transformers.core_model_loading import WeightConverter, WeightRenaming, rename_source_key

    steps, own = get_model_conversion_mapping(model), model.state_dict()
    renamings, converters = (
        [one for one in steps if isinstance(one, kind)]
        for kind in (WeightRenaming, WeightConverter)
    )
    openers: dict[str, Opener] = {}
    pieces: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    # Expert 10 comes after expert 9.
    for stored in sorted(
        checkpoint, key=lambda name: re.sub(r"\d+", lambda number: number[0].zfill(9), name)
    ):
        name, pattern = rename_source_key(
            stored, renamings, converters, model.base_model_prefix, own
        )
        if pattern is None:
            openers[name] = functools.partial(checkpoint.open, stored, None)
        else:
            pieces[name][pattern].append(stored)
            converter = next(one for one in converters if pattern in one.source_patterns)
            openers[name] = functools.partial(_convert, checkpoint, converter, pieces[name])
    return openers
