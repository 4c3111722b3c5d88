"""`python -m shardopt.fit` finds the figures that times were made from."""

import itertools
import json
import re
import subprocess
import sys

import numpy as np
import pytest

import shardopt
from shardopt import P
from shardopt.fit import read_cluster

SIZES = [2**power for power in range(10, 32, 3)]


def fit(*arguments):
    command = [sys.executable, "-m", "shardopt.fit", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def time_gather(nodes, size):
    """On a ring, at 200 GB/s within a node and at 160 GB/s out of one."""
    return (20e-6 if nodes == 1 else 90e-6) + size * (1 - 1 / (8 * nodes)) / (
        200e9 if nodes == 1 else 160e9
    )


def write_nccl_tests(nodes):
    lines = [
        "# nThread 1 nGpus 1 minBytes 0 maxBytes 2147483648 step: 8(factor)",
        "# Using devices",
    ]
    lines += [
        f"#  Rank {rank:2} Group  0 Pid 4711 on node-{rank // 8} device {rank % 8} [0x1b] H100"
        for rank in range(8 * nodes)
    ]
    lines += [
        "NCCL version 2.27.3+cuda12.9",
        "#                                       out-of-place                in-place",
        "#  size  count  type  redop  root  time  algbw  busbw #wrong  time  algbw  busbw #wrong",
        "#   (B)  (elements)                (us) (GB/s) (GB/s)         (us) (GB/s) (GB/s)",
    ]
    for size in (0, *SIZES):
        figures = f"{1e6 * time_gather(nodes, size):.2f} 1.0 1.0 0"
        lines.append(f"  {size} {size // 32} float none -1 {figures} {figures}")
    return "\n".join([*lines, "# Avg bus bandwidth : 1.0", ""])


@pytest.mark.parametrize("encoding, newline", [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_nccl_tests_give_a_cluster_that_prices_them(tmp_path, encoding, newline):
    log, cluster = tmp_path / "all_gather.txt", tmp_path / "cluster.json"
    log.write_text(write_nccl_tests(1) + write_nccl_tests(2), encoding, newline=newline)
    assert fit(log, "-o", cluster).returncode == 0
    for nodes, size in itertools.product((1, 2), (2**16, 2**28)):
        gather = shardopt.jit(
            lambda x: x,
            mesh={"x": 8 * nodes},
            in_shardings=P("x"),
            out_shardings=P(),
            cluster=cluster,
        )
        report = gather.report(np.broadcast_to(np.float32(0), size // 4))
        assert report["communication_seconds"] == pytest.approx(time_gather(nodes, size), rel=0.05)


@pytest.mark.parametrize(
    "pattern, replacement",
    [
        (r"(?m)^", "[1,0]<stdout>:"),
        (r"(?m)^", " 0: "),
        (r"none -1", "none -1node-0:4711:4711 [0] NCCL INFO Launch mode Parallel\n"),
        (r" none ", "      "),
        # A second group, on the same nodes, makes the same calls.
        (r"(?m)^(#  Rank )(..)( Group  )0(.*)", r"\g<0>\n\g<1>99\g<3>1\4"),
    ],
)
def test_logs_as_clusters_write_them(tmp_path, pattern, replacement):
    plain, other = tmp_path / "all_gather.txt", tmp_path / "allgather.log"
    plain.write_text(write_nccl_tests(2))
    other.write_text(re.sub(pattern, replacement, write_nccl_tests(2)))
    assert json.loads(fit(other).stdout) == json.loads(fit(plain).stdout)


def test_what_is_not_measured_stays(tmp_path):
    sizes = (256, 1024, 2048, 4096)
    products = [f"BF16,1,{n},{n},{n},{4e-6 + 2 * n**3 / 600e12}" for n in sizes]
    (tmp_path / "gemm.csv").write_text("\n".join(["type,batch,m,n,k,seconds", *products]))
    pairs = [f"all_reduce,2,1,{size},{1e-5 + size / 250e9}" for size in SIZES]
    (tmp_path / "pair.csv").write_text("\n".join(["kind,devices,nodes,bytes,seconds", *pairs]))
    cluster, base = json.loads(fit(*tmp_path.iterdir()).stdout), read_cluster("h100")
    assert cluster["device"]["flops"]["bf16"] == pytest.approx(600e12, rel=0.05)
    assert cluster["device"]["memory_bandwidth"] == base["device"]["memory_bandwidth"]
    assert cluster["links"][0]["devices"] == base["links"][0]["devices"]


@pytest.mark.parametrize("delimiter", ",;\t")
def test_products(tmp_path, delimiter):
    rows = ["type,batch,m,n,k,seconds"]
    for m, n, k in itertools.product((1, 256, 8192), (128, 4096), (512, 16384)):
        seconds = 5e-6 + max(2 * m * n * k / 400e12, 2 * (m * n + n * k + m * k) / 2e12)
        rows.append(f"bf16,1,{m},{n},{k},{seconds}")
    (tmp_path / "gemm.csv").write_text("\n".join(rows).replace(",", delimiter))
    device = json.loads(fit(tmp_path / "gemm.csv").stdout)["device"]
    found = device["launch_seconds"], device["flops"]["bf16"], device["memory_bandwidth"]
    assert found == pytest.approx((5e-6, 400e12, 2e12), rel=0.03)


@pytest.mark.parametrize(
    "text, message",
    [
        (write_nccl_tests(1), "times.txt:15: nothing says which test this is"),
        ("a,b\n1,2", "times.txt:1: expected nccl-tests' output, or the columns"),
        ("type,batch,m,n,k,seconds\nbf16,1,1,1,1,nan", "times.txt:2: seconds is 'nan'"),
        ("kind,devices,nodes,bytes,seconds\nall_reduce,1,1,8,1", "expected two devices or more"),
        ("type,batch,m,n,k,seconds\nint3,1,1,1,1,1", "no product has one of the types"),
        ("type,batch,m,n,k,seconds\nbf16,1,1e200,1,1,1", "times.txt:2: m is '1e200'"),
        ("kind,devices,nodes,bytes,seconds\nall_reduce,2,0.5,8,1", "expected a whole number"),
        ("type;batch;m;n;k;seconds\nbf16;1;1;1;1;0,5", "with no comma in it"),
        ("# Rank 0 on a\n# Out of bounds values : 4 FAILED", "times.txt:2: this run gave wrong"),
        (
            "type,batch,m,n,k,seconds" + 4 * "\nf32,1,99,99,99,1e-5" + "\nf32,1,99,99,99,1e-2",
            "times.txt:6: this time is off by a factor of 1000",
        ),
        ("type,batch,m,n,k,seconds\n", "has no measurements"),
    ],
)
def test_bad_input_leaves_no_file(tmp_path, text, message):
    (tmp_path / "times.txt").write_text(text)
    done = fit(tmp_path / "times.txt", "-o", tmp_path / "cluster.json")
    assert done.returncode == 1 and message in done.stderr
    assert not (tmp_path / "cluster.json").exists()
