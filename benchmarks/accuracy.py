"""Holds a cluster's modelled times against tables of measured kernels and collectives.

It reads what `python -m shardopt.fit` reads, and has shard-opt price a program for each row.
"""

import argparse
import json
import statistics
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from shardopt._measurements import Attention, Collective, Measurements, Product
from tools import BIN

NODE = 8
LEAST_BYTES_IN_A_NODE = 2**20


def tensor(element: str, *sizes: float) -> str:
    return f"tensor<{''.join(f'{size:.0f}x' for size in sizes)}{element}>"


def write_product(row: Product) -> str:
    a, b, c = (
        tensor(row.type, row.batch, *sizes)
        for sizes in ((row.m, row.k), (row.k, row.n), (row.m, row.n))
    )
    return f"""func.func @main(%a: {a}, %b: {b}) -> {c} {{
      %c = stablehlo.dot_general %a, %b, batching_dims = [0] x [0], contracting_dims = [2] x [1]
          : ({a}, {b}) -> {c}
      return %c : {c} }}"""


def write_attention(row: Attention) -> str:
    queries = row.batch, row.kv_heads, row.heads / row.kv_heads, row.sequence
    q, rows = tensor("bf16", *queries, row.head_dim), tensor("f32", *queries)
    k = tensor("bf16", row.batch, row.kv_heads, row.sequence, row.head_dim)
    maps = ", ".join(
        f"affine_map<(b, h, g, q, k, d, e) -> (b, h, {', '.join(dims)})>"
        for dims in ("gqd", "kd", "ke", "gqe", "gq", "gq")
    )
    return f"""func.func @main(%q: {q}, %k: {k}, %v: {k}) -> {q} {{
      %out:3 = spmd.attention %q, %k, %v maps [{maps}] {{scale = 1.0, min_distance = 0}}
          : ({q}, {k}, {k}) -> ({q}, {rows}, {rows})
      return %out#0 : {q} }}"""


def write_collective(row: Collective) -> str:
    """A per-device program, since a planner may find a cheaper way than the one call."""
    size, inside = int(row.devices), int(row.devices / row.nodes)
    count = max(int(row.bytes) // 2 // size, 1)
    whole, part = tensor("bf16", size, count), tensor("bf16", 1, count)
    given = {"all_gather": part, "all_to_all": tensor("bf16", 1, size * count)}.get(row.kind, whole)
    result = part if row.kind == "reduce_scatter" else whole
    named = (("node", row.nodes), ("inside", inside))
    axes = f"{{{', '.join(name for name, members in named if members > 1)}}}"
    call = {
        "all_reduce": f"sum %a @m {axes} : {whole}",
        "all_gather": f"%a @m [{axes}, {{}}] : {part} -> {whole}",
        "reduce_scatter": f"sum %a @m [{axes}, {{}}] : {whole} -> {part}",
        "all_to_all": f"""%a into %empty @m [<count = {size}, from = {axes}, to = {{}}>,
            <count = {size * count}, from = {{}}, to = {axes}>] : {given} -> {whole}""",
    }[row.kind]
    layout = "spmd.sharding = #spmd.sharding<@m, [{}, {}]>, spmd.global"
    return f"""spmd.mesh @m = <node = {row.nodes:.0f}, other = {NODE // inside}, inside = {inside}>
      func.func @main(%a: {given} {{{layout} = {given}}}) -> ({result} {{{layout} = {result}}})
          attributes {{spmd.per_device = 1}} {{
        %empty = tensor.empty() : {whole}
        %b = spmd.{row.kind} {call}
        return %b : {result} }}"""


def price(program: str, cluster: str, key: str) -> float:
    options = f"format=json advice=off cluster='{cluster}' memory-budget=1000TB"
    command = [f"{BIN}/shard-opt", f"--spmd-report={options}", "-o", "/dev/null"]
    return float(json.loads(subprocess.check_output(command, input=program, text=True))[key])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--cluster", default="h100", help="a preset or a file")
    parser.add_argument("--hardware", help="take the rows whose column `hardware` says this")
    parser.add_argument("--skip", action="append", default=[], help="a `source` to leave out")
    parser.add_argument("--stride", type=int, default=1, help="take only every Nth product")
    options = parser.parse_args()
    measured = Measurements(options.hardware, frozenset(options.skip))
    for path in options.files:
        measured.read(path)

    def compare(title: str, cases: list[tuple[str, float]], key: str) -> None:
        with ThreadPoolExecutor(2) as pool:
            ratios = [*pool.map(lambda case: price(case[0], options.cluster, key) / case[1], cases)]
        if ratios:
            error = statistics.median(abs(ratio - 1) for ratio in ratios)
            print(
                f"{title}: {len(ratios)} times, a median error of {error:.0%},",
                f"modelled / measured from {min(ratios):.2f} to {max(ratios):.2f}",
            )

    products = [row for row in measured.products if row.type == "bf16"][:: options.stride]
    compare("products", [(write_product(row), row.seconds) for row in products], "compute_seconds")
    cases = [(write_attention(row), row.seconds) for row in measured.attention]
    compare("attention", cases, "compute_seconds")
    calls = [row for row in measured.collectives if row.kind != "collective_permute"]
    for title, rows in {
        "in a node": [c for c in calls if c.nodes == 1 and c.bytes >= LEAST_BYTES_IN_A_NODE],
        "across nodes": [c for c in calls if c.nodes > 1],
    }.items():
        cases = [(write_collective(row), row.seconds) for row in rows]
        compare(f"collectives {title}", cases, "communication_seconds")


if __name__ == "__main__":
    main()
