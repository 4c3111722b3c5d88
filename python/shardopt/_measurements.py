"""Reads measured times: tables of kernels and collectives, and what nccl-tests prints."""

import csv
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path

KINDS = ("all_reduce", "all_gather", "reduce_scatter", "all_to_all", "collective_permute")
_TESTS = dict(
    zip(("all_reduce", "all_gather", "reduce_scatter", "alltoall", "sendrecv"), KINDS, strict=True)
)
_RANK = re.compile(r"#\s*Rank\s+(\d+)\b.*?\bon\s+(\S+)")
_TEST = re.compile(r"#\s*Collective test starting:\s*(\w+?)_perf")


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


def _read_number(text: str, name: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not 0 < number < math.inf:
        raise ValueError(f"{name} is {text!r}; expected a number above zero")
    return number


def _read_nccl_tests(path: Path, lines: list[str]) -> Iterator[Collective]:
    """A file may hold several runs. Each lists its ranks, then its columns, then its sizes."""
    named = [kind for test, kind in _TESTS.items() if re.search(f"{test}|{kind}", path.name)]
    kind = named[0] if len(named) == 1 else None
    hosts: dict[int, str] = {}
    columns: list[str] = []
    for number, line in enumerate(lines, 1):
        words = line.lstrip("# ").split()
        if test := _TEST.search(line):
            kind = _TESTS.get(test[1], test[1])
        elif rank := _RANK.search(line):
            if columns:
                hosts, columns = {}, []
            hosts[int(rank[1])] = rank[2]
        elif words[:2] == ["size", "count"] and "time" in words:
            columns = words
        elif columns and len(words) > 2 and words[0].isdigit() and words[1].isdigit():
            try:
                if kind is None:
                    raise ValueError(
                        "nothing says which test this is; name the file like all_reduce.txt"
                    )
                if len(words) < len(columns):
                    raise ValueError(f"expected {len(columns)} columns, not {len(words)}")
                if int(words[0]):
                    seconds = _read_number(words[columns.index("time")], "time") / 1e6
                    nodes = len(set(hosts.values()))
                    yield Collective(kind, len(hosts), nodes, int(words[0]), seconds)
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
    _seen: set[str] = field(default_factory=set)

    def read(self, path: Path) -> None:
        try:
            lines = path.read_text("utf-8-sig").splitlines()
        except UnicodeError:
            raise ValueError(f"{path} is not text in UTF-8") from None
        before = len(self)
        if any(map(_RANK.search, lines)):
            self.collectives += _read_nccl_tests(path, lines)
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
        header = [name.lower() for name in next(rows, [])]
        layouts = {
            kind: [one.name for one in fields(kind)] for kind in (Product, Attention, Collective)
        }
        kinds = [kind for kind, names in layouts.items() if set(names) <= set(header)]
        if len(kinds) != 1 or len(set(header)) != len(header):
            expected = "; or ".join(",".join(names) for names in layouts.values())
            raise ValueError(f"{path}:1: expected nccl-tests' output, or the columns {expected}")
        for cells in rows:
            try:
                if len(cells) != len(header):
                    raise ValueError(f"expected {len(header)} cells, not {len(cells)}")
                self._add(kinds[0], dict(zip(header, cells, strict=True)))
            except ValueError as error:
                raise ValueError(f"{path}:{reader.line_num}: {error}") from None

    def _add(self, kind: type, row: Mapping[str, str]) -> None:
        hardware = row.get("hardware", self.hardware or "").lower()
        if row.get("source") in self.skipped or hardware != (self.hardware or hardware).lower():
            return
        self._seen |= {hardware} - {""}
        if len(self._seen) > 1:
            raise ValueError(f"{' and '.join(sorted(self._seen))} are mixed; give --hardware")
        values = {
            one.name: row[one.name] if one.type is str else _read_number(row[one.name], one.name)
            for one in fields(kind)
        }
        match kind(**values):
            case Product() as product:
                self.products.append(product)
            case Attention() as attention:
                self.attention.append(attention)
            case collective:
                self.collectives.append(collective)
