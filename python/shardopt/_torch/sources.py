"""Says which line and which module each op comes from."""

import os
import sys
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

import torch

from .._errors import Frame
from .._program import quote

FRAMEWORKS = tuple(
    f"{Path(file).parents[up]}{os.sep}" for file, up in ((torch.__file__, 0), (__file__, 1))
)


class Source(NamedTuple):
    frame: Frame | None
    module: str


class Sources:
    def __init__(self, model: Any) -> None:
        self._names = {id(module): name for name, module in model.named_modules() if name}
        self._outermost = sys._getframe(2)
        # By the number of the node that autograd made for the op.
        self._of_nodes: dict[int, Source] = {}
        self._aliases: dict[tuple[Source, str, str], str] = {}

    def find(self) -> Source:
        """An op of the backward pass has the source of the op that it is the gradient of."""
        if node := torch._C._current_autograd_node():
            return self._of_nodes.get(node._sequence_nr(), Source(None, ""))
        line, inner, name = None, None, ""
        frame: FrameType | None = sys._getframe(1)
        while frame and frame is not self._outermost and not (line and name):
            code = frame.f_code
            if not line and not code.co_filename.startswith(FRAMEWORKS):
                line = Frame(code.co_filename, frame.f_lineno)
            if not name and code.co_name == "forward":
                name, inner = (
                    self._names.get(id(frame.f_locals.get("self")), ""),
                    inner or Frame(code.co_filename, frame.f_lineno),
                )
            frame = frame.f_back
        source = Source(line or inner, name)
        self._of_nodes.setdefault(torch.autograd._get_sequence_nr() - 1, source)
        return source

    def locate(self, source: Source, op: str) -> str:
        phase = (
            "backward"
            if torch._C._current_autograd_node()
            else "forward"
            if torch.is_grad_enabled()
            else ""
        )
        return f"loc({self._aliases.setdefault((source, op, phase), f'#loc{len(self._aliases)}')})"

    def spell_aliases(self) -> list[str]:
        lines = []
        for ((frame, module), op, phase), alias in self._aliases.items():
            line = f"{quote(frame.filename)}:{frame.lineno}:0" if frame else "unknown"
            within = f"{quote('module ' + module)}({line})"
            named = f"{quote('%' + module)}({within})" if module else line
            # The importer reads phases and ops from a name stack, as JAX spells one.
            scope = {"backward": "transpose(jvp())/", "forward": "jvp()/", "": ""}[phase]
            lines.append(f"{alias} = loc({quote(f'jit()/{scope}{op}')}({named}))")
        return lines
