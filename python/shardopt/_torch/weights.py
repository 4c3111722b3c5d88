"""The parameters and buffers of a module, where the program is to take them from."""

import copy
import difflib
import fnmatch
import functools
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from .._array import Array, hold
from .._checkpoint import Checkpoint
from .._sharding import Dims, Mesh, read_spec
from .dtypes import to_numpy, to_numpy_type, to_torch
from .pretrained import Opener, find_converted


class Weights:
    """A tied weight is one tensor, under the first of its names."""

    def __init__(self, module: Any, shardings: Mapping[str, Any], mesh: Mesh) -> None:
        self.module, self._shardings, self._mesh = module, dict(shardings), mesh
        # These stand in for the module's own.
        self.held: dict[str, Any] = {}
        # A wrong name is found now, and not at the first call.
        self.find_pins()

    def list_own(self) -> tuple[dict[str, Any], dict[str, str]]:
        """The module's tensors, and for each name the first one of the same tensor."""
        tensors, firsts, names = {}, {}, dict[int, str]()
        for named in self.module.named_parameters, self.module.named_buffers:
            for name, value in named(remove_duplicate=False):
                firsts[name] = names.setdefault(id(value), name)
                tensors[firsts[name]] = value
        return tensors, firsts

    def get(self) -> dict[str, Any]:
        return {name: self.held.get(name, value) for name, value in self.list_own()[0].items()}

    def find_pins(self) -> dict[str, Dims | None]:
        tensors, firsts = self.list_own()
        pins: dict[str, tuple[str, Dims | None]] = {}
        for pattern, spec in self._shardings.items():
            names = [pattern] if pattern in firsts else fnmatch.filter(firsts, pattern)
            if not names:
                near = difflib.get_close_matches(pattern, firsts, cutoff=0)
                raise ValueError(
                    f"no parameter or buffer matches {pattern!r}; the nearest are {near}"
                )
            for name in names:
                pin = read_spec(spec, self._mesh, name, tensors[firsts[name]].ndim)
                earlier, its_pin = pins.setdefault(firsts[name], (pattern, pin))
                if its_pin != pin:
                    raise ValueError(f"{earlier!r} and {pattern!r} give {name} different shardings")
        return {name: pin for name, (_, pin) in pins.items()}

    def hold(self, replaces: bool) -> None:
        """Copies the module's tensors into arrays.

        One that has no values leaves what was loaded.
        """
        for name, value in self.list_own()[0].items():
            if name not in self.held or (replaces and not value.is_meta):
                # The ranks have a complex tensor as pairs, which an array could not tell from
                # reals.
                self.held[name] = (
                    value.detach().clone()
                    if value.is_complex()
                    else hold(np.array(to_numpy(value), order="C"))
                )

    def write_back(self) -> None:
        """The tensors stay the same objects, which an optimizer refers to."""
        for name, own in self.list_own()[0].items():
            if not isinstance(held := self.held.get(name), Array):
                continue
            value = to_torch(held._fetch())
            if not own.is_meta:
                own.detach().copy_(value)
            else:
                is_parameter = isinstance(own, torch.nn.Parameter)
                torch.utils.swap_tensors(
                    own, torch.nn.Parameter(value, own.requires_grad) if is_parameter else value
                )

    def list_saved(self) -> dict[str, Any]:
        persistent = self.module.state_dict(keep_vars=True)
        return {name: value for name, value in self.get().items() if name in persistent}

    def describe_files(self) -> dict[str, str]:
        """What `from_pretrained` needs beside the weights."""
        configs: dict[str, Any] = {
            f"{name}.json": getattr(self.module, name, None)
            for name in ("config", "generation_config")
        }
        files = {
            name: one.to_json_string()
            for name, one in configs.items()
            if hasattr(one, "to_json_string")
        }
        if "config.json" in files:
            files["config.json"] = json.dumps(
                {"architectures": [type(self.module).__name__]} | json.loads(files["config.json"]),
                indent=2,
            )
        return files

    def read(self, checkpoint: Checkpoint) -> dict[str, Any]:
        """What `held` is to be. Nothing is read from the files yet."""
        tensors, firsts = self.list_own()
        openers: dict[str, Opener] = (
            find_converted(self.module, checkpoint)
            if hasattr(self.module, "base_model_prefix")
            else {}
        )
        openers |= {
            name: functools.partial(checkpoint.open, name, None)
            for name in firsts
            if name in checkpoint
        }
        stored = {
            first: openers[name] for name, first in reversed(firsts.items()) if name in openers
        }
        held = {}
        for name in self.list_saved():
            own, dtype = tensors[name], to_numpy_type(tensors[name].dtype, name)
            held[name] = stored[name](dtype) if name in stored else checkpoint.open(name)
            if held[name].shape != own.shape:
                raise ValueError(
                    f"{name} has the shape {held[name].shape} in {checkpoint.folder}; expected "
                    f"{tuple(own.shape)}"
                )
            if own.is_complex():
                held[name] = to_torch(held[name]._fetch())
        return held | self._compute_buffers(
            [name for name, own in tensors.items() if own.is_meta and name not in held]
        )

    def _compute_buffers(self, names: list[str]) -> dict[str, Any]:
        """No file has a buffer that is not persistent, such as the frequencies of a rotary
        embedding.
        """
        buffers = {}
        for name in names:
            path, _, key = name.rpartition(".")
            owner = copy.copy(self.module.get_submodule(path))
            # It cannot take this value by chance, so it tells whether the model has set the buffer.
            unset = {
                own: torch.full_like(value, 113, device="cpu")
                for own, value in owner._buffers.items()
                if value is not None
            }
            owner._buffers = {own: value.clone() for own, value in unset.items()}
            getattr(self.module, "_init_weights", lambda _: None)(owner)
            if torch.equal(owner._buffers[key], unset[key]):
                raise ValueError(
                    f"{name} is a meta buffer that no checkpoint holds; assign it a real tensor "
                    "first"
                )
            buffers[name] = hold(to_numpy(owner._buffers[key]))
        return buffers
