"""One compiled program, and the arrays that go in and out of it."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._array import Array
from ._compiler import Job
from ._runtime import Counters, Session
from ._state import can_tie


class Executable:
    def __init__(self, job: Job, counters: Counters) -> None:
        self.job = job
        self._token = object()
        with job.compile() as (library, self.shardings):
            self.session = Session(library, job.options, counters)
        counters.compilations += 1

    def find_missing_ties(self, values: Sequence[Any]) -> dict[int, int]:
        """The arguments that are earlier results of this program, and would have to move."""
        program, ties = self.job.program, self.job.annotations.ties
        missing: dict[int, int] = {}
        for index, value in enumerate(values):
            if index in ties or not isinstance(value, Array) or not value._origin:
                continue
            token, result = value._origin
            if (
                token is self._token
                and not value.is_donated
                and not value._find(self.session, index)
                and result not in [*ties.values(), *missing.values()]
                and can_tie(program.arguments[index], program.results[result])
            ):
                missing[index] = result
        return missing

    def run(
        self, values: Sequence[Any], to_host: Callable[[Any, np.dtype[Any]], NDArray[Any]]
    ) -> list[Array]:
        program, session = self.job.program, self.session
        pairs = list(zip(program.arguments, [*values, *program.constants], strict=True))
        arrays = [(tensor, value) for tensor, value in pairs if isinstance(value, Array)]
        uses = Counter(id(array) for _, array in arrays)
        for tensor, array in arrays:
            array._check_value(tensor.name)
            if tensor.is_donated and uses[id(array)] > 1:
                raise ValueError(f"{tensor.name} is donated, so it cannot be another argument too")

        # Nothing tells whether any other value has changed, so it is sent every time.
        arguments = [
            value._serve(session, index, self.shardings[index])
            if isinstance(value, Array)
            else session.split(index, to_host(value, tensor.dtype))
            for index, (tensor, value) in enumerate(pairs)
        ]
        for tensor, array in arrays:
            if tensor.is_donated:
                array.delete()

        results = []
        for index, shards in enumerate(session.run(arguments)):
            tensor = program.results[index]
            result = Array(tensor.shape, tensor.dtype, tensor.weak_type)
            result._copies.append((self.shardings[len(pairs) + index], shards))
            result._origin = self._token, index
            results.append(result)
        return results
