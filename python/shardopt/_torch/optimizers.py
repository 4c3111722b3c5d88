"""The updates of `torch.optim`, with each number that may change between steps as an argument."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import torch

Group = Mapping[str, Any]
ALL_MOMENTS = "exp_avg", "exp_avg_sq", "max_exp_avg_sq", "momentum_buffer"


class Update(ABC):
    """For one group of parameters. Two that are equal give the same program."""

    # The keys of a parameter's state, as `torch.optim` has them.
    moments: tuple[str, ...]
    counts_steps = False

    def __init__(self, group: Group) -> None:
        self.maximizes, self.decays = bool(group["maximize"]), bool(group["weight_decay"])

    @abstractmethod
    def get_coefficients(self, group: Group, step: int) -> list[float]:
        """For the step of this number, from 1."""

    @abstractmethod
    def apply(
        self, weight: Any, gradient: Any, moments: Sequence[Any], coefficients: Sequence[Any]
    ) -> None: ...


class _Sgd(Update):
    def __init__(self, group: Group) -> None:
        super().__init__(group)
        self.moments = ("momentum_buffer",) if group["momentum"] else ()
        self.is_nesterov = bool(group["nesterov"])

    def get_coefficients(self, group: Group, step: int) -> list[float]:
        return [
            group["lr"],
            group["weight_decay"],
            group["momentum"],
            1 - group["dampening"] * (step > 1),
        ]

    def apply(
        self, weight: Any, gradient: Any, moments: Sequence[Any], coefficients: Sequence[Any]
    ) -> None:
        rate, decay, momentum, share = coefficients
        if self.decays:
            gradient = gradient + decay * weight
        for velocity in moments:
            velocity.mul_(momentum).add_(share * gradient)
            gradient = gradient + momentum * velocity if self.is_nesterov else velocity
        weight.sub_(rate * gradient)


class _Adam(Update):
    counts_steps = True

    def __init__(self, group: Group) -> None:
        super().__init__(group)
        self.moments = ALL_MOMENTS[: 2 + group["amsgrad"]]
        self.is_decoupled = bool(group["decoupled_weight_decay"])

    def get_coefficients(self, group: Group, step: int) -> list[float]:
        rate, first, second = map(float, (group["lr"], *group["betas"]))
        decay = 1 - rate * group["weight_decay"] if self.is_decoupled else group["weight_decay"]
        return [
            rate / (1 - first**step),
            decay,
            1 - first,
            second,
            1 - second,
            (1 - second**step) ** -0.5,
            group["eps"],
        ]

    def apply(
        self, weight: Any, gradient: Any, moments: Sequence[Any], coefficients: Sequence[Any]
    ) -> None:
        rate, decay, mean_share, kept, square_share, correction, epsilon = coefficients
        if self.decays and self.is_decoupled:
            weight.mul_(decay)
        elif self.decays:
            gradient = gradient + decay * weight
        mean, square, *greatest = moments
        mean.add_(mean_share * (gradient - mean))
        square.mul_(kept).add_(square_share * gradient * gradient)
        for one in greatest:
            square = one.copy_(torch.maximum(one, square))
        weight.sub_(rate * mean / (square.sqrt() * correction + epsilon))


def apply_widely(
    update: Update, weight: Any, gradient: Any, moments: Sequence[Any], coefficients: Sequence[Any]
) -> None:
    """In bf16, a coefficient such as 0.999 would be 1."""
    dtype = torch.promote_types(weight.dtype, torch.float32)
    wide, gradient = (
        [one.detach().to(dtype, copy=True) for one in (weight, *moments)],
        gradient.to(dtype),
    )
    update.apply(wide[0], -gradient if update.maximizes else gradient, wide[1:], coefficients)
    for target, value in zip((weight, *moments), wide, strict=True):
        target.detach().copy_(value)


def find_update(optimizer: Any) -> type[Update]:
    # A subclass with a step of its own computes something else.
    step = (
        inspect.unwrap(type(optimizer).step)
        if isinstance(optimizer, torch.optim.Optimizer)
        else None
    )
    for kind, update in (torch.optim.SGD, _Sgd), (torch.optim.Adam, _Adam):
        if step is inspect.unwrap(kind.step):
            return update
    raise TypeError(
        f"the optimizer is a {type(optimizer).__name__}; expected torch.optim's SGD, Adam or AdamW"
    )
