"""Keeps a trace from changing the user's module."""

import contextlib
from collections.abc import Iterator
from typing import Any


@contextlib.contextmanager
def keeping_attributes(module: Any) -> Iterator[None]:
    """A cache that `forward` fills while it is traced would hold tensors without values."""
    tables = [vars(one) for one in module.modules()]
    held = [value for table in tables for value in table.values() if isinstance(value, dict | list)]
    saved: list[tuple[Any, Any]] = [(container, container.copy()) for container in (*tables, *held)]
    try:
        yield
    finally:
        for container, contents in saved:
            if isinstance(container, list):
                container[:] = contents
            else:
                # Only what changed is written, since some dicts are read-only.
                for key in container.keys() - contents.keys():
                    del container[key]
                for key, value in contents.items():
                    if container.get(key, container) is not value:
                        container[key] = value
