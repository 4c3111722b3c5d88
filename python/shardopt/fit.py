"""Fits a cluster file to measured times: `python -m shardopt.fit FILE... -o cluster.json`.

The formulas are those of lib/Cost, for a cluster of equal nodes.
"""

import argparse
import itertools
import json
import math
import statistics
import sys
from collections.abc import Callable, Sequence
from dataclasses import astuple
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._measurements import Attention, Collective, Measurements, Product, Row

Figures = dict[str, Any]
Times = NDArray[np.float64]
# A figure to fit: where it stands, its first guess, and its least and greatest value.
Unknown = tuple[Figures, str, float, float, float]

_WIDTHS = {"f64": 8, "f32": 4, "f16": 2, "bf16": 2, "f8": 1}
# NCCL's protocol for small messages: the share of a hop's time, and the bytes for each byte.
_LOW_LATENCY_HOPS, _LOW_LATENCY_BYTES = 0.3, 2
# Headers take the rest of a link. Runs with a ring forced would fit a tree that is useless.
_MOST_BANDWIDTH_SHARE, _LEAST_TREE_SHARE = 0.93, 0.4
# A fit that is this many times too slow for the largest call started from other hardware.
_TOO_SLOW = 1.5
# A time that is this many times further off than the median is a mistake, such as in its unit.
_OUTLIER = 30
# Attention skips the blocks of this many rows and columns that its mask covers.
_BLOCK = 128


class _Outlier(Exception):
    def __init__(self, row: Row, factor: float) -> None:
        self.row, self.factor = row, factor


def _get_columns(rows: Sequence[Any], skip: int = 0) -> Times:
    return np.array([astuple(row)[skip:-1] for row in rows], float).T


def _count_work(rows: Sequence[Product]) -> tuple[Times, Times]:
    """The FLOPs and the bytes of each."""
    batch, m, n, k = _get_columns(rows, skip=1)
    return 2 * batch * m * n * k, batch * (m * k + k * n + m * n) * _WIDTHS[rows[0].type]


def _price_products(device: Figures, rows: Sequence[Product]) -> Callable[[], Times]:
    flops, size = _count_work(rows)
    return lambda: (
        device["launch_seconds"]
        + np.maximum(flops / device["flops"][rows[0].type], size / device["memory_bandwidth"])
    )


def _price_attention(device: Figures, rows: Sequence[Attention]) -> Callable[[], Times]:
    batch, length, heads, kv_heads, width = _get_columns(rows)
    flops = 2 * batch * heads * width * length * (length + np.minimum(length, _BLOCK))
    size = batch * length * (4 * width * (heads + kv_heads) + 8 * heads)
    kernel = device["attention"]
    return lambda: (
        kernel["launch_seconds"] + flops / kernel["bf16"] + size / device["memory_bandwidth"]
    )


def price_collective(links: Sequence[Figures], row: Collective) -> float:
    size, reduces = row.devices, row.kind == "all_reduce"
    per_node = math.ceil(size / row.nodes)
    levels = [
        (link, inside, joined)
        for link, inside, joined in ((links[0], 1, per_node), (links[-1], per_node, size))
        if joined > inside
    ]

    def get_bandwidth(link: Figures) -> float:
        return float(link["bandwidth"] * link.get("bandwidth_share", 1))

    def get_transfer(link: Figures, inside: float, joined: float) -> float:
        if row.kind == "all_to_all":
            return row.bytes * (1 - inside / joined) / get_bandwidth(link)
        ring = row.bytes * (1 + reduces) * (size - 1) / size / (get_bandwidth(link) * inside)
        switch = link.get("switch_rate") if reduces else None
        return min(ring, row.bytes / (switch * inside)) if switch else ring

    top, inside, _ = levels[-1]
    if row.kind == "collective_permute":
        hops, transfer = top.get("hop_latency", 0), row.bytes / get_bandwidth(top)
    else:
        hops = sum((size / i - size / j) * link.get("hop_latency", 0) for link, i, j in levels)
        hops, transfer = hops * (1 + reduces), max(get_transfer(*level) for level in levels)
    seconds = min(hops + transfer, _LOW_LATENCY_HOPS * hops + _LOW_LATENCY_BYTES * transfer)
    if reduces and "tree_share" in top:
        nodes = math.ceil(size / inside)
        hops = math.ceil(math.log2(nodes)) * top.get("hop_latency", 0)
        transfer = min(nodes - 1, 2) * row.bytes / (get_bandwidth(top) * inside * top["tree_share"])
        for level in levels[:-1]:
            hops += (inside - 1) * level[0].get("hop_latency", 0)
            transfer = max(transfer, get_transfer(*level))
        seconds = min(seconds, (math.sqrt(2 * _LOW_LATENCY_HOPS * hops) + math.sqrt(transfer)) ** 2)
    return float(top["latency"] + seconds)


def _price_collectives(links: Sequence[Figures], rows: Sequence[Collective]) -> Callable[[], Times]:
    return lambda: np.array([price_collective(links, row) for row in rows])


def _solve(
    title: str, rows: Sequence[Any], price: Callable[[], Times], unknowns: Sequence[Unknown]
) -> None:
    """Minimizes the squares of the relative errors, by steps of one or two figures at a time."""
    measured = np.array([row.seconds for row in rows])
    # Long calls on whole nodes make up a step, and short ones are noisy.
    weights = measured**0.25 * [
        getattr(row, "devices", 1) / getattr(row, "nodes", 1) for row in rows
    ]

    def try_out(values: Sequence[float]) -> float:
        for (owner, key, _, least, most), value in zip(unknowns, values, strict=True):
            owner[key] = float(f"{min(max(value, least), most):.3g}")
        return float(np.sum(weights * np.log(price() / measured) ** 2))

    def get_current() -> list[float]:
        return [owner[key] for owner, key, *_ in unknowns]

    error = try_out([guess for _, _, guess, _, _ in unknowns])
    best = get_current()
    moves = [
        move
        for move in itertools.product((0, 1, -1), repeat=len(unknowns))
        if 0 < np.count_nonzero(move) <= 2
    ]
    for factor in (2, 1.4, 1.15, 1.05, 1.02, 1.01):
        previous = math.inf
        while error < previous:
            previous = error
            for move in moves:
                trial = try_out([x * factor**way for x, way in zip(best, move, strict=True)])
                if trial < error:
                    error, best = trial, get_current()
    try_out(best)
    logs = np.log(price() / measured)
    distances = np.exp(np.abs(logs - np.median(logs)))
    if distances.max() > _OUTLIER:
        raise _Outlier(rows[distances.argmax()], distances.max())
    errors = np.abs(price() / measured - 1)
    print(
        f"{title}: {len(rows)} times, with a median error of {statistics.median(errors):.0%}",
        f"and a worst of {errors.max():.0%}",
        file=sys.stderr,
    )


def _fit_device(device: Figures, measured: Measurements) -> None:
    by_type: dict[str, list[Product]] = {}
    for row in measured.products:
        by_type.setdefault(row.type, []).append(row)
    if by_type and by_type.keys().isdisjoint(_WIDTHS):
        place = measured.places[measured.products[0]]
        raise ValueError(f"{place}: no product has one of the types {', '.join(_WIDTHS)}")
    is_first = True
    for name, rows in sorted(by_type.items(), key=lambda item: -len(item[1])):
        if name not in _WIDTHS:
            print(
                f"{name} products: left out, as only {', '.join(_WIDTHS)} are fitted",
                file=sys.stderr,
            )
            continue
        (flops, size), seconds = _count_work(rows), np.array([row.seconds for row in rows])
        best, bandwidth = max(flops / seconds), device["memory_bandwidth"]
        figures: list[Unknown] = [(device["flops"], name, best, 1, best)]
        # The type with the most rows settles what all have in common.
        if is_first:
            figures.append((device, "launch_seconds", 3e-6, 1e-9, 1))
            # Only a row that waits for memory, and for longer than for its launch, shows its rate.
            if np.any((size / bandwidth > flops / best) & (seconds > 2 * seconds.min())):
                figures.append((device, "memory_bandwidth", bandwidth, 1, math.inf))
        _solve(f"{name} products", rows, _price_products(device, rows), figures)
        is_first = False
    if rows_of_attention := measured.attention:
        kernel = device.setdefault("attention", {})
        unknowns: list[Unknown] = [
            (kernel, "bf16", device["flops"].get("bf16", device["flops"]["f32"]), 1, math.inf),
            (kernel, "launch_seconds", 1e-5, 1e-9, 1),
        ]
        _solve(
            "attention", rows_of_attention, _price_attention(device, rows_of_attention), unknowns
        )


def _fit_links(links: list[Figures], collectives: Sequence[Collective], hop: float | None) -> None:
    within = [row for row in collectives if row.nodes == 1]
    across = [row for row in collectives if row.nodes > 1]
    if across and len(links) == 1:
        raise ValueError("the base has one kind of link; give it another, for between nodes")
    if within and len(links) > 1:
        size = int(max(math.ceil(row.devices / row.nodes) for row in collectives))
        # Runs within one node may have left some of its devices out.
        if size != (known := links[0].get("devices", 0)) and (across or size > known):
            print(f"a node is taken to have {size} devices, as in the runs", file=sys.stderr)
            links[0]["devices"] = size
    for title, link, rows in (("in a node", links[0], within), ("across nodes", links[-1], across)):
        if not rows:
            continue
        link.pop("measured", None)
        # More devices must not cost less.
        least = links[0]["latency"] if rows is across else 0
        unknowns: list[Unknown] = [
            (link, "latency", 1e-5, max(least, 1e-9), 1),
            (link, "hop_latency", 1e-5 if rows is across else 1e-6, 1e-9, 1),
            (link, "bandwidth_share", 0.8, 1e-6, _MOST_BANDWIDTH_SHARE),
        ]
        if hop and rows is across:
            unknowns[1] = (link, "hop_latency", hop, hop, hop)
        reduces = any(row.kind == "all_reduce" for row in rows)
        if reduces and rows is across:
            unknowns.append((link, "tree_share", 0.7, _LEAST_TREE_SHARE, 1))
        elif reduces and "switch_rate" in link:
            unknowns.append((link, "switch_rate", link["switch_rate"], 1, math.inf))
        price = _price_collectives(links, rows)
        _solve(f"collectives {title}", rows, price, unknowns)
        largest = max(range(len(rows)), key=lambda i: rows[i].bytes)
        if price()[largest] > _TOO_SLOW * rows[largest].seconds:
            raise ValueError(
                f"collectives {title} ran faster than the base's `bandwidth` allows; "
                "give --base a cluster with your links"
            )
    links[-1]["latency"] = max(links[-1]["latency"], links[0]["latency"])


def read_cluster(name: str) -> Figures:
    preset = resources.files(__package__) / "clusters" / f"{Path(name).name.lower()}.json"
    source = preset if preset.is_file() and Path(name).name == name else Path(name)
    try:
        cluster: Figures = json.loads(source.read_text("utf-8-sig"))
        device, links = cluster["device"], cluster["links"]
        figures = [device["flops"]["f32"], device["memory_bandwidth"], links[0]["bandwidth"]]
        if min(figures) > 0 and min(link["latency"] for link in links) >= 0:
            return cluster
    except (ValueError, LookupError, TypeError):
        pass
    raise ValueError(f"{name} is not a cluster file; shard-opt can say what is wrong with it")


def main() -> None:
    parser = argparse.ArgumentParser("python -m shardopt.fit", description=__doc__.split(":")[0])
    parser.add_argument("files", nargs="+", type=Path, help="nccl-tests' output, or CSV tables")
    parser.add_argument("-o", "--output", type=Path, help="the default is standard output")
    parser.add_argument("--base", default="h100", help="the preset or file with all other figures")
    parser.add_argument("--hardware", help="take the rows whose column `hardware` says this")
    parser.add_argument(
        "--skip", action="append", default=[], help="leave out the rows whose `source` is this"
    )
    parser.add_argument(
        "--network-hop", type=float, help="the seconds of a hop between nodes, if they are known"
    )
    options = parser.parse_args()
    if options.network_hop is not None and not 0 < options.network_hop < 1:
        parser.error("--network-hop must be between 0 and 1")
    try:
        cluster = read_cluster(options.base)
        measured = Measurements(options.hardware, frozenset(options.skip))
        for path in options.files:
            measured.read(path)
        _fit_device(cluster["device"], measured)
        _fit_links(cluster["links"], measured.collectives, options.network_hop)
        text = json.dumps(cluster, indent=2) + "\n"
        if options.output:
            options.output.write_text(text, "utf-8")
        else:
            sys.stdout.write(text)
    except _Outlier as error:
        sys.exit(
            f"shardopt.fit: error: {measured.places[error.row]}: this time is off by a factor of "
            f"{error.factor:.0f} from what the others suggest; check its unit, or remove it"
        )
    except (OSError, ValueError) as error:
        sys.exit(f"shardopt.fit: error: {error}")


if __name__ == "__main__":
    main()
