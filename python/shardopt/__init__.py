"""Runs JAX functions and PyTorch modules sharded across devices.

step = shardopt.jit(f, devices=4)
y = step(x, w)
print(step.report(x, w))
"""

from ._array import Array
from ._entry import attention, calibrate, jit, load, place, save, train_step
from ._errors import CompileError, DonatedError, Error, RunError, SetupError
from ._progress import Progress
from ._report import Report
from ._runtime import Counters
from ._sharded import Sharded
from ._sharding import P

__all__ = [
    "Array",
    "CompileError",
    "Counters",
    "DonatedError",
    "Error",
    "P",
    "Progress",
    "Report",
    "RunError",
    "SetupError",
    "Sharded",
    "attention",
    "calibrate",
    "jit",
    "load",
    "place",
    "save",
    "train_step",
]
