"""What a case is: a JAX function, a mesh, and the shardings that its author pinned."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

Pin = Callable[..., jax.Array]


@dataclasses.dataclass(frozen=True)
class Tensor:
    """An argument. Integers are drawn from [0, bound); floats are normal, times `scale`."""

    shape: tuple[int, ...]
    spec: tuple[Any, ...] = ()
    bound: int | None = None
    scale: float = 1.0
    positive: bool = False

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        if self.bound is not None:
            return np.asarray(rng.integers(0, self.bound, self.shape), np.int32)
        values = rng.standard_normal(self.shape) * self.scale
        return np.asarray(np.abs(values) if self.positive else values, np.float32)


def weight(shape: tuple[int, ...], *spec: Any, fan_in: int | None = None) -> Tensor:
    return Tensor(shape, spec, scale=1 / math.sqrt(fan_in or shape[-2 if len(shape) > 1 else 0]))


def specs(tree: Any) -> Any:
    return jax.tree.map(lambda tensor: PartitionSpec(*tensor.spec), tree)


@dataclasses.dataclass(frozen=True)
class Case:
    """`function(pin, *args)`, where `pin(x, *spec)` constrains an intermediate's sharding.

    `state` lists the arguments that come back as results, and so must keep their sharding.
    """

    mesh: dict[str, int]
    function: Callable[..., Any]
    args: tuple[Any, ...]
    result_specs: Any
    state: tuple[int, ...] = ()

    @property
    def devices(self) -> int:
        return math.prod(self.mesh.values())

    def draw(self, seed: int, dtype: str = "float32") -> Any:
        rng = np.random.default_rng(seed)
        return jax.tree.map(lambda t, s: t.draw(rng).astype(s.dtype), self.args, self.shapes(dtype))

    def unsharded(self) -> Any:
        return lambda *args: self.function(lambda x, *_: x, *args)

    def shapes(self, dtype: str) -> Any:
        return jax.tree.map(
            lambda t: jax.ShapeDtypeStruct(t.shape, dtype if t.bound is None else "int32"),
            self.args,
        )

    def lower_bare(self, dtype: str) -> Any:
        """With no sharding at all; results alias the state that they replace."""
        step = jax.jit(self.unsharded(), donate_argnums=self.state, keep_unused=True)
        return step.lower(*self.shapes(dtype))

    def plan_for_xla(self, devices: list[Any], **options: Any) -> Any:
        """The step under our plan, with the same shardings as `lower` gives XLA."""
        # The other comparisons need only the tools.
        import shardopt

        grid = np.array(devices[: self.devices]).reshape(tuple(self.mesh.values()))

        def pin(x: jax.Array, *spec: Any) -> jax.Array:
            return jax.lax.with_sharding_constraint(x, PartitionSpec(*spec))

        return shardopt.jit(
            functools.partial(self.function, pin),
            backend="xla",
            mesh=Mesh(grid, tuple(self.mesh)),
            in_shardings=specs(self.args),
            out_shardings=self.result_specs,
            **options,
        )

    def lower(self, devices: list[Any], dtype: str, donate: bool = False) -> Any:
        grid = np.array(devices[: self.devices]).reshape(tuple(self.mesh.values()))
        mesh = Mesh(grid, tuple(self.mesh))

        def on_mesh(tree: Any) -> Any:
            return jax.tree.map(lambda spec: NamedSharding(mesh, spec), tree)

        def pin(x: jax.Array, *spec: Any) -> jax.Array:
            return jax.lax.with_sharding_constraint(x, on_mesh(PartitionSpec(*spec)))

        def step(*args: Any) -> Any:
            return self.function(pin, *args)

        return jax.jit(
            step,
            in_shardings=on_mesh(specs(self.args)),
            out_shardings=on_mesh(self.result_specs),
            donate_argnums=self.state if donate else (),
            keep_unused=True,
        ).lower(*self.shapes(dtype))
