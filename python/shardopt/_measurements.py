"""Reads measured times: tables of kernels and collectives, and what nccl-tests prints."""

import csv
import math
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

KINDS = ("all_reduce", "all_gather", "reduce_scatter", "all_to_all", "collective_permute")
_TESTS = dict(
    zip(("all_reduce", "all_gather", "reduce_scatter", "alltoall", "sendrecv"), KINDS, strict=True)
)
_RANK = re.compile(r"#\s*Rank\s+(\d+)(?:\s+Group\s+(\d+))?\b.*?\bon\s+(\S+)")
_TEST = re.compile(r"#\s*Collective test starting:\s*(\w+?)_perf")
_FAILURE = re.compile(r"#\s*Out of bounds values\s*:.*FAILED")
# What `mpirun --tag-output` and `srun --label` put before each line.
_LABEL = re.compile(r"^(\[\d+,\d+\]<std(out|err)>:|\s*\d+:)")
# NCCL's own log may break into a row.
_LOG = re.compile(r"[A-Za-z][\w.-]*:\d+:\d+ \[\d+\] NCCL INFO .*")
_LARGEST, _SMALLEST = 1e15, 1e-12


@dataclass(frozen=True)
class Product:
    type: str
    batch: float
    m: float
    n: float
    k: float
    seconds: float


@dataclass(frozen=True)
class Attention:
    """A causal forward pass in 16 bits."""

    batch: float
    sequence: float
    heads: float
    kv_heads: float
    head_dim: float
    seconds: float


@dataclass(frozen=True)
class Collective:
    """`bytes` is the larger of one device's operand and result."""

    kind: str
    devices: float
    nodes: float
    bytes: float
    seconds: float

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise ValueError(f"the kind is {self.kind!r}; expected one of {', '.join(KINDS)}")
        if self.devices < max(self.nodes, 2):
            raise ValueError("expected two devices or more, and one at least on each node")


Row = Product | Attention | Collective


def _read_number(text: str, name: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    is_time = "time" in name or name == "seconds"
    if not _SMALLEST <= number <= _LARGEST or not (is_time or number.is_integer()):
        kind = "number" if is_time else "whole number"
        hint = ", with no comma in it" if "," in text else ""
        raise ValueError(f"{name} is {text!r}; expected a {kind} above zero and up to 1e15{hint}")
    return number


def _undo_interruptions(lines: list[str]) -> Iterator[tuple[int, str]]:
    """Numbers the lines, and leaves out the launcher's labels and NCCL's log."""
    begun = ""
    for number, line in enumerate(lines, 1):
        line, is_cut = _LOG.subn("", _LABEL.sub("", line))
        if is_cut:
            begun += line
        else:
            yield number, begun + line
            begun = ""


def _read_nccl_row(kind: str, hosts: list[str], columns: list[str], words: list[str]) -> Collective:
    # A test that reduces nothing may leave that column blank.
    if columns[3:4] == ["redop"] and not "".join(words[3:4]).isalpha():
        columns = columns[:3] + columns[4:]
    if len(words) < len(columns):
        raise ValueError(f"expected {len(columns)} columns, not {len(words)}")
    name = next(name for name in columns if name.endswith("time"))
    time = words[columns.index(name)]
    size = _read_number(words[0], "size")
    return Collective(kind, len(hosts), len(set(hosts)), size, _read_number(time, name) / 1e6)


def _read_nccl_tests(path: Path, lines: list[str]) -> Iterator[tuple[int, Row]]:
    """A file may hold several runs. Each lists its ranks, then its columns, then its sizes."""
    named = [
        kind
        for test, kind in _TESTS.items()
        if re.search(f"{test}|{kind}".replace("_", "[-_]?"), path.name)
    ]
    kind = named[0] if len(named) == 1 else None
    hosts: dict[int, str] = {}
    columns: list[str] = []
    for number, line in _undo_interruptions(lines):
        words = line.lstrip("# ").split()
        try:
            if test := _TEST.search(line):
                kind = _TESTS.get(test[1], test[1])
                if kind not in KINDS:
                    print(f"{path}:{number}: {kind} is left out: no plan uses it", file=sys.stderr)
            elif _FAILURE.search(line):
                raise ValueError("this run gave wrong values, so its times mean nothing")
            elif rank := _RANK.search(line):
                if columns:
                    hosts, columns = {}, []
                # With NCCL_TESTS_SPLIT, each group makes the same calls among its own ranks.
                if int(rank[2] or 0) == 0:
                    hosts[int(rank[1])] = rank[3]
            elif words[:2] == ["size", "count"] and {"time", "cputime"} & set(words):
                columns = words
            elif columns and len(words) > 2 and words[0].isdigit() and words[1].isdigit():
                if kind is None:
                    raise ValueError(
                        "nothing says which test this is; name the file like all_reduce.txt"
                    )
                if kind in KINDS and int(words[0]):
                    yield number, _read_nccl_row(kind, [*hosts.values()], columns, words)
        except ValueError as error:
            raise ValueError(f"{path}:{number}: {error}") from None


@dataclass
class Measurements:
    """All that has been read. `hardware` and `skipped` choose among the rows of tables."""

    hardware: str | None = None
    skipped: frozenset[str] = frozenset()
    products: list[Product] = field(default_factory=list)
    attention: list[Attention] = field(default_factory=list)
    collectives: list[Collective] = field(default_factory=list)
    # The file and line of each row.
    places: dict[Row, str] = field(default_factory=dict)
    _seen: set[str] = field(default_factory=set)

    def read(self, path: Path) -> None:
        try:
            lines = path.read_text("utf-8-sig").splitlines()
        except UnicodeError:
            raise ValueError(f"{path} is not text in UTF-8") from None
        before = len(self)
        if any(map(_RANK.search, lines)):
            for number, row in _read_nccl_tests(path, lines):
                self._keep(row, f"{path}:{number}")
        else:
            self._read_table(path, lines)
        if len(self) == before:
            chosen = f" for the hardware {self.hardware!r}" if self.hardware else ""
            raise ValueError(f"{path} has no measurements{chosen}")

    def __len__(self) -> int:
        return len(self.products) + len(self.attention) + len(self.collectives)

    def _read_table(self, path: Path, lines: list[str]) -> None:
        reader = csv.reader(lines, delimiter=max(",;\t", key=next(filter(None, lines), "").count))
        rows = ([cell.strip() for cell in row] for row in reader if any(map(str.strip, row)))
        layouts: dict[type[Row], list[str]] = {
            kind: [one.name for one in fields(kind)] for kind in (Product, Attention, Collective)
        }
        try:
            header = [name.lower() for name in next(rows, [])]
            kinds = [kind for kind, names in layouts.items() if set(names) <= set(header)]
            if len(kinds) != 1 or len(set(header)) != len(header):
                expected = "; or ".join(",".join(names) for names in layouts.values())
                raise ValueError(f"expected nccl-tests' output, or the columns {expected}")
            for cells in rows:
                if len(cells) != len(header):
                    raise ValueError(f"expected {len(header)} cells, not {len(cells)}")
                if row := self._read_row(kinds[0], dict(zip(header, cells, strict=True))):
                    self._keep(row, f"{path}:{reader.line_num}")
        except (ValueError, csv.Error) as error:
            raise ValueError(f"{path}:{max(reader.line_num, 1)}: {error}") from None

    def _read_row(self, kind: type[Row], cells: Mapping[str, str]) -> Row | None:
        """None if the options leave it out."""
        hardware = cells.get("hardware", self.hardware or "").lower()
        if cells.get("source") in self.skipped or hardware != (self.hardware or hardware).lower():
            return None
        self._seen |= {hardware} - {""}
        if len(self._seen) > 1:
            raise ValueError(f"{' and '.join(sorted(self._seen))} are mixed; give --hardware")
        values: list[Any] = [
            cells[one.name].lower() if one.type is str else _read_number(cells[one.name], one.name)
            for one in fields(kind)
        ]
        return kind(*values)

    def _keep(self, row: Row, place: str) -> None:
        self.places[row] = place
        match row:
            case Product():
                self.products.append(row)
            case Attention():
                self.attention.append(row)
            case Collective():
                self.collectives.append(row)
