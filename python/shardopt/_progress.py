"""Shows that a slow compilation goes on."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    """What the compiler is doing, and how long it has worked."""

    activity: str
    seconds: float

    def __str__(self) -> str:
        return f"compiling for {self.seconds:.0f} s: {self.activity}"


Choice = Callable[[Progress], None] | bool | None


@contextmanager
def showing(choice: Choice) -> Iterator[Callable[[Progress], None]]:
    """Gives the callback that the option `progress` asks for."""
    if callable(choice):
        yield choice
        return
    if choice is None:
        choice = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
    width = 0

    def show(text: object) -> None:
        nonlocal width
        if choice:
            # A notebook knows no code that clears a line.
            print(f"\r{text!s:{width}}", end="" if text else "\r", file=sys.stderr, flush=True)
            width = len(str(text))

    try:
        yield show
    finally:
        if width:
            show("")
