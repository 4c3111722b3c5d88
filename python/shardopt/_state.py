"""Chooses annotations under which what lies on the ranks can stay where it is.

Left alone, the planner may give the new weights another sharding than the old ones had,
and each step of a loop would then begin by moving them.
"""

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from typing import Any

from ._options import Options
from ._program import Annotations, Program, Tensor
from ._sharding import Mesh, Sharding, count_devices

# What the planner calls the axis of its stages.
_STAGE_AXIS = "stage"


def can_tie(argument: Tensor, result: Tensor) -> bool:
    pins_agree = None in (argument.pin, result.pin) or argument.pin == result.pin
    return pins_agree and (argument.shape, argument.dtype) == (result.shape, result.dtype)


def find_ties(program: Program) -> dict[int, int]:
    """Pairs `params['w']` with `result[0]['w']`, and what else is donated with its like."""
    by_ending: dict[tuple[Any, ...], list[int]] = defaultdict(list)
    for index, result in enumerate(program.results):
        for start in range(len(result.path) + 1):
            by_ending[result.shape, result.path[start:]].append(index)

    ties: dict[int, int] = {}
    taken: set[int] = set()
    for is_donated, by_path in (True, True), (True, False), (False, True):
        for index, argument in enumerate(program.arguments):
            if index in ties or argument.is_donated != is_donated or by_path and not argument.path:
                continue
            for candidate in by_ending[argument.shape, argument.path if by_path else ()]:
                if candidate not in taken and can_tie(argument, program.results[candidate]):
                    ties[index] = candidate
                    taken.add(candidate)
                    break
    return ties


def _count_stages(mesh: Mesh) -> int:
    """Of a mesh that the planner chose."""
    return dict(mesh).get(_STAGE_AXIS, 1)


def _allows(options: Options, mesh: Mesh) -> bool:
    """Whether the planner could have chosen `mesh` under the options about stages."""
    if options.stages != "auto":
        return options.stages in (1, _count_stages(mesh))
    return options.interleave in ("auto", 1) or _count_stages(mesh) > 1


def annotate(
    program: Program,
    options: Options,
    ties: Mapping[int, int],
    held: Sequence[Sharding | None],
    own_meshes: Container[Mesh],
) -> Annotations:
    """Adds to the user's annotations that arguments stay as the ranks have `held` them.

    `own_meshes` are those of the same function's programs for other shapes.
    """
    usable = {
        index: sharding
        for index, sharding in enumerate(held)
        if sharding and count_devices(sharding.mesh) == options.devices
    }
    meshes = (one.mesh for one in usable.values() if one.is_split and _allows(options, one.mesh))
    mesh, stage_axis = options.mesh or next(meshes, ()), options.stage_axis
    # Another function that takes a pipeline's state may have no layers at all.
    needs_stages = options.stages != "auto" or options.interleave not in ("auto", 1)
    may_have_stages = not options.mesh and options.stages != 1 and _count_stages(mesh) > 1
    if may_have_stages and (needs_stages or mesh in own_meshes):
        stage_axis = _STAGE_AXIS
    pins = [argument.pin for argument in program.arguments]
    for index, sharding in usable.items():
        follows_result = index in ties and program.results[ties[index]].pin is not None
        is_on_mesh = sharding.mesh == mesh or not sharding.is_split
        if pins[index] is None and is_on_mesh and not follows_result:
            pins[index] = sharding.dims
    return Annotations(
        mesh, pins, ties, copies_results=options.backend == "cuda", stage_axis=stage_axis
    )
