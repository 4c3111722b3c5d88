"""What a program sends, multiplies and holds, as text, as data and as a page."""

import html
import json
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from ._compiler import Job


class Report:
    """`print` it, index it as its JSON, or end a notebook's cell with it."""

    def __init__(self, job: Job, options: Mapping[str, str] | None = None) -> None:
        self._job = job
        self._options = options or {}
        self.data: dict[str, Any] = json.loads(job.report(format="json", **self._options))

    def compare(self) -> "Report":
        """Adds the program's cost under six layouts, and a recommendation."""
        return Report(self._job, {**self._options, "compare": "true"})

    def sweep(self) -> "Report":
        """Adds how the layouts fare with other numbers of devices, and other links."""
        return Report(self._job, {**self._options, "sweep": "devices,bandwidth"})

    @cached_property
    def text(self) -> str:
        return self._job.report(format="text", **self._options)

    @cached_property
    def html(self) -> str:
        """A whole page, which loads nothing and runs no script."""
        return self._job.report(format="html", **self._options)

    def __getitem__(self, key: str) -> Any:
        return self.data[key]

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and the notebook's apart.
        style = "width: 100%; height: 40em; border: 0"
        return f'<iframe sandbox="" style="{style}" srcdoc="{html.escape(self.html)}"></iframe>'
