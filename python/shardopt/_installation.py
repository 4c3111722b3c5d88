"""Finds the tools and the runtime, and names the system packages that they lack."""

import os
from collections.abc import Sequence
from pathlib import Path

from ._errors import SetupError


def find(name: str) -> Path:
    """`name`, as "bin/shard-opt", in the wheel or in the folder that SHARDOPT_HOME names."""
    path = Path(os.environ.get("SHARDOPT_HOME") or Path(__file__).parent / "native") / name
    if not path.is_file():
        raise SetupError(
            f"there is no {path}; install shardopt with pip, or set SHARDOPT_HOME to a build folder"
        )
    return path.absolute()


def require_packages(failure: str, packages: Sequence[str]) -> None:
    """Raises a `SetupError` if there are `packages` that would mend `failure`."""
    if packages:
        remedy = f"On Debian 12: sudo apt-get install {' '.join(packages)}"
        raise SetupError(f"{failure.strip()}\n{remedy}") from None
