"""Says which arguments of a call are static or donated, by `jax.jit`'s conventions."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

from ._sharding import split_by_argument


class FunctionKeywords(TypedDict, total=False):
    """What `jit` takes for a function alone."""

    static_argnums: int | Iterable[int]
    static_argnames: str | Iterable[str]
    donate_argnums: int | Iterable[int]
    donate_argnames: str | Iterable[str]


@dataclass(frozen=True)
class Argument:
    name: str
    # None if it was passed by position.
    keyword: str | None
    # That of its parameter, however it was passed, if that has one.
    position: int | None
    value: Any
    is_static: bool
    is_donated: bool


class Parameters:
    def __init__(self, function: Callable[..., Any], given: FunctionKeywords) -> None:
        try:
            signature = inspect.signature(function)
        except ValueError:
            signature = inspect.signature(lambda *args, **kwargs: None)
        parameters = signature.parameters.values()
        self._positional = [
            one.name
            for one in parameters
            if one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD)
        ]
        kinds = {one.kind for one in parameters}

        def select(option: str, numbers: Any, names: Any) -> set[int | str]:
            numbers = [numbers] if isinstance(numbers, int) else list(numbers)
            names = [names] if isinstance(names, str) else list(names)
            count = len(self._positional)
            for number in numbers:
                if not -count <= number < count and inspect.Parameter.VAR_POSITIONAL not in kinds:
                    raise ValueError(
                        f"{option}_argnums has {number}, but the function is {signature}"
                    )
            for name in names:
                if name not in signature.parameters and inspect.Parameter.VAR_KEYWORD not in kinds:
                    raise ValueError(
                        f"{option}_argnames has {name!r}, but the function is {signature}"
                    )
            return {*numbers, *names}

        self._static = select(
            "static", given.get("static_argnums", ()), given.get("static_argnames", ())
        )
        self._donated = select(
            "donate", given.get("donate_argnums", ()), given.get("donate_argnames", ())
        )

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Argument]:
        """The positional arguments, and then the others by name."""
        names = self._positional
        arguments = []

        def add(name: str, keyword: str | None, position: int | None, value: Any) -> None:
            aliases = {name, position}
            if position is not None and keyword is None:
                aliases.add(position - len(args))
            is_static, is_donated = bool(aliases & self._static), bool(aliases & self._donated)
            if is_static and is_donated:
                raise ValueError(f"{name} cannot be both static and donated")
            if is_static:
                try:
                    hash(value)
                except TypeError as error:
                    raise TypeError(f"{name} is static, so it must be hashable: {error}") from None
            arguments.append(Argument(name, keyword, position, value, is_static, is_donated))

        for position, value in enumerate(args):
            add(
                names[position] if position < len(names) else f"args[{position}]",
                None,
                position,
                value,
            )
        for name in sorted(kwargs):
            add(name, name, names.index(name) if name in names else None, kwargs[name])
        return arguments

    @staticmethod
    def spread(in_shardings: Any, arguments: Sequence[Argument]) -> list[Any]:
        """The entry of `in_shardings` for each argument that is not static.

        An entry also reaches a positional parameter that is passed by its name, as long as
        none before it is left out.
        """
        dynamic = [one for one in arguments if not one.is_static]
        positions = {one.position for one in arguments}
        first_gap = next(i for i in range(len(arguments) + 1) if i not in positions)
        reached = sorted(
            one.position for one in dynamic if one.position is not None and one.position < first_gap
        )
        by_position = sum(one.keyword is None for one in dynamic)
        is_listed = isinstance(in_shardings, tuple | list)
        count = min(max(len(in_shardings), by_position), len(reached)) if is_listed else by_position
        entries: dict[int | None, Any] = dict(
            zip(reached[:count], split_by_argument(in_shardings, count), strict=True)
        )
        return [entries.get(one.position) for one in dynamic]
