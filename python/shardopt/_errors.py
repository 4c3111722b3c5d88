"""The exceptions, and the line of the user's code that one is about."""

import linecache
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple


class Error(Exception):
    """The base of this package's own exceptions."""


class SetupError(Error):
    """Something is not installed."""


class RunError(Error):
    """The runtime refused a program, or a rank failed."""


class DonatedError(Error):
    """An array was used after a call that it was donated to."""


class Frame(NamedTuple):
    filename: str
    lineno: int

    def is_users(self) -> bool:
        path = Path(self.filename)
        is_installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
        return not is_installed and not path.is_relative_to(Path(__file__).parent)


class CompileError(Error):
    """A program was refused. `filename` and `lineno` say where, if that is known."""

    def __init__(self, message: str, frames: Sequence[Frame] = (), diagnostics: str = "") -> None:
        """`frames` is a call stack, from the innermost out."""
        frame = next(filter(Frame.is_users, frames), frames[0] if frames else None)
        self.filename = frame.filename if frame else None
        self.lineno = frame.lineno if frame else None
        self.diagnostics = diagnostics
        """All that the compiler printed."""
        if frame:
            message += f'\n  File "{frame.filename}", line {frame.lineno}'
            if source := linecache.getline(*frame).strip():
                message += f"\n    {source}"
        super().__init__(message)
