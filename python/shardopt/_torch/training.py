"""A whole training step of a PyTorch module, as one program."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import torch
from torch.utils import _pytree as pytree

from .._array import Array, defer, hold
from .._checkpoint import Checkpoint, Contents, Stateful
from .._options import Options
from .dtypes import to_arrays, to_numpy, to_numpy_type, to_torch
from .optimizers import ALL_MOMENTS, Group, apply_widely, find_update
from .program import TorchSharded
from .tracer import Tracer
from .weights import Weights

# No parameter can have these names, since those have no part that is empty.
_COEFFICIENTS, _KEY = ".coefficients", ".key"


def _name_moment(parameter: str, key: str) -> str:
    return f"{parameter}:{key}"


class TrainStep(TorchSharded, Stateful):
    """What `train_step` gives.

    Calling it on a batch updates the state on the ranks, and gives the loss.
    """

    def __init__(
        self,
        model: Any,
        optimizer: Any,
        loss: Callable[..., Any],
        options: Options,
        parameter_shardings: Mapping[str, Any],
        max_grad_norm: float | None,
    ) -> None:
        super().__init__(Weights(model, parameter_shardings, options.mesh), options)
        if max_grad_norm is not None and not max_grad_norm > 0:
            raise ValueError(f"max_grad_norm is {max_grad_norm!r}; expected a positive number")
        self._optimizer, self._update, self._loss = optimizer, find_update(optimizer), loss
        self.max_grad_norm = max_grad_norm
        # For each parameter, how often it has been updated.
        self._steps: dict[str, int] = {}
        self._seed, self._num_calls = torch.initial_seed() % 2**32, 0
        self._names = {id(value): name for name, value in model.named_parameters()}
        self._list_parameters()

    def __call__(self, /, *batch: Any, **keywords: Any) -> Any:
        self._weights.hold(replaces=False)
        result = super().__call__(*batch, **keywords)
        self._num_calls += 1
        # A scheduler warns unless it sees that the optimizer has stepped.
        self._optimizer._opt_called = True
        return result

    def sync(self) -> None:
        """Copies the weights, the buffers and the optimizer's state from the ranks into their
        objects.
        """
        self._weights.write_back()
        for name, parameter, group in self._list_parameters():
            update = self._update(group)
            if self._steps[name] and update.moments:
                state = {
                    key: to_torch(self._get_moment(name, parameter, key)._fetch())
                    for key in update.moments
                }
                if update.counts_steps:
                    state["step"] = torch.tensor(float(self._steps[name]))
                self._optimizer.state[parameter] = state

    def _list_parameters(self) -> list[tuple[str, Any, Group]]:
        """Those of the optimizer, frozen ones too."""
        found = []
        for group in self._optimizer.param_groups:
            for parameter in group["params"]:
                name, state = (
                    self._names.get(id(parameter)),
                    self._optimizer.state.get(parameter, {}),
                )
                if name is None or parameter.is_complex():
                    raise ValueError(
                        "the optimizer has a parameter that is complex, or is not the model's"
                    )
                self._steps.setdefault(
                    name, int(state.get("step", state.get("momentum_buffer") is not None))
                )
                found.append((name, parameter, group))
        return found

    def _list_trained(self) -> list[tuple[str, Any, Group]]:
        return [one for one in self._list_parameters() if one[1].requires_grad]

    def _get_moment(self, name: str, parameter: Any, key: str) -> Array:
        full = _name_moment(name, key)
        if full not in self._state:
            given = self._optimizer.state.get(parameter, {}).get(key)
            dtype = to_numpy_type(parameter.dtype, name)
            self._state[full] = (
                defer(tuple(parameter.shape), dtype, lambda _, run: run.fill(0))
                if given is None
                else hold(to_numpy(given).copy())
            )
        moment: Array = self._state[full]
        return moment

    def _list_state(self) -> dict[str, Any]:
        moments, rows = dict[str, Array](), []
        for name, parameter, group in self._list_trained():
            update = self._update(group)
            # Each has its own row, since one that gets no gradient misses the step.
            rows.append(
                [*update.get_coefficients(group, self._steps[name] + 1), self.max_grad_norm or 0]
            )
            moments |= {
                _name_moment(name, key): self._get_moment(name, parameter, key)
                for key in update.moments
            }
        is_double = any(value.dtype == torch.float64 for value in self._module.parameters())
        coefficients = [list(map(float, row)) for row in rows]
        return (
            self._weights.get()
            | moments
            | {
                _COEFFICIENTS: torch.tensor(
                    coefficients, dtype=torch.float64 if is_double else torch.float32, device="cpu"
                ),
                _KEY: torch.tensor(
                    [self._seed, self._num_calls % 2**32], dtype=torch.uint32, device="cpu"
                ),
            }
        )

    def _describe_settings(self) -> Hashable:
        updates = tuple(
            (name, *vars(self._update(group)).values()) for name, _, group in self._list_trained()
        )
        return updates, self.max_grad_norm is None

    def _run(self, tracer: Tracer, state: dict[str, Any], args: Any, kwargs: Any) -> Any:
        tracer.key, trained = state[_KEY], self._list_trained()
        with torch.enable_grad():
            weights = [state[name].requires_grad_() for name, _, _ in trained]
            result = self._loss(self._module, *args, **kwargs)
            loss = result[0] if isinstance(result, tuple) and result else result
            if not isinstance(loss, torch.Tensor) or loss.numel() != 1 or not loss.requires_grad:
                raise ValueError(
                    "loss must give one number that depends on a parameter of the optimizer, "
                    "or a tuple that begins with it"
                )
            with torch.autocast("cpu", enabled=False):
                gradients = torch.autograd.grad(loss, weights, allow_unused=True)

        rows = [row.unbind() for row in state[_COEFFICIENTS].unbind()]
        if self.max_grad_norm is not None:
            wide = (one.to(rows[0][-1].dtype) for one in gradients if one is not None)
            share = (rows[0][-1] / (sum((one * one).sum() for one in wide) ** 0.5 + 1e-6)).clamp(
                max=1
            )
            gradients = tuple(None if one is None else one * share for one in gradients)
        for (name, _, group), weight, gradient, row in zip(
            trained, weights, gradients, rows, strict=True
        ):
            if gradient is not None:
                update = self._update(group)
                moments = [state[_name_moment(name, key)] for key in update.moments]
                apply_widely(update, weight, gradient, moments, row[:-1])
        return result

    def _keep(self, updates: dict[str, Array]) -> None:
        super()._keep(updates)
        for name in self._steps.keys() & updates.keys():
            self._steps[name] += 1

    def _list_contents(self) -> Contents:
        self._list_state()
        groups = [
            {key: value for key, value in group.items() if key not in ("params", "param_names")}
            for group in self._optimizer.param_groups
        ]
        values = {
            "optimizer": type(self._optimizer).__name__,
            "steps": self._steps,
            "seed": self._seed,
            "calls": self._num_calls,
            "groups": pytree.tree_map_only(torch.Tensor, float, groups),
        }
        return Contents(
            to_arrays(self._weights.list_saved()),
            self._state,
            values,
            self._weights.describe_files(),
        )

    def _restore(self, checkpoint: Checkpoint) -> None:
        held, values, groups = (
            self._weights.read(checkpoint),
            checkpoint.values,
            self._optimizer.param_groups,
        )
        if "optimizer" in values:
            have, want = (
                (values["optimizer"], len(values["groups"])),
                (type(self._optimizer).__name__, len(groups)),
            )
            if have != want:
                raise ValueError(
                    f"{checkpoint.folder} has the optimizer and the number of groups {have}, "
                    f"not {want}"
                )
            self._state = {
                full: checkpoint.open(
                    full, tuple(parameter.shape), to_numpy_type(parameter.dtype, name)
                )
                for name, parameter, _ in self._list_parameters()
                for full in (_name_moment(name, key) for key in ALL_MOMENTS)
                if full in checkpoint
            }
            self._steps, self._seed, self._num_calls = (
                dict(values["steps"]),
                values["seed"],
                values["calls"],
            )
            for group, saved in zip(groups, values["groups"], strict=True):
                group.update(
                    {
                        key: tuple(one) if isinstance(one, list) else one
                        for key, one in saved.items()
                    }
                )
        self._weights.held = held
