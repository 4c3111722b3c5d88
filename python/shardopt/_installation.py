"""Finds the tools and the runtime, and names the system packages that they lack."""

import os
from pathlib import Path

from ._errors import SetupError

# What the dynamic linker, the tools or the runtime say, and the packages that mend it.
_REMEDIES = {
    "libMLIR": "libmlir-22",
    "libLLVM": "libllvm22",
    "cannot load OpenBLAS": "libopenblas0-pthread",
    "OpenBLAS is the serial build": "libopenblas0-pthread",
    "needs a C compiler": "gcc libc6-dev",
    "cannot find crti.o": "libc6-dev",
    "cannot load MPI": "openmpi-bin",
    "has no MPI support": "libopenmpi-dev openmpi-bin",
}


def find(name: str) -> Path:
    """`name`, as "bin/shard-opt", in the wheel or in the folder that SHARDOPT_HOME names."""
    path = Path(os.environ.get("SHARDOPT_HOME") or Path(__file__).parent / "native") / name
    if not path.is_file():
        raise SetupError(
            f"there is no {path}; install shardopt with pip, or set SHARDOPT_HOME to a build folder"
        )
    return path.absolute()


def check_for_missing_packages(failure: str) -> None:
    """Raises a `SetupError` if that is what the message `failure` amounts to."""
    for words, packages in _REMEDIES.items():
        if words in failure:
            raise SetupError(
                f"{failure.strip()}\nOn Debian 12: sudo apt-get install {packages}"
            ) from None
