"""Fails unless a function's report agrees with what a run of it counts."""

import json
import subprocess
import sys
from collections import Counter


def read_json(*command):
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def summarize(figures):
    calls = Counter()
    for call in figures["collectives"]:
        calls[call["kind"], tuple(call["group"]), call["bytes"]] += call["count"]
    return calls, figures["matmul_flops"], figures["peak_bytes"]


program, *entries = sys.argv[1:]
for entry in entries:
    report_flag = f"--spmd-report=format=json entry={entry}"
    plan_flag = "--spmd-pipeline=cluster=host"
    report = read_json("shard-opt", program, plan_flag, report_flag, "-o", "/dev/null")
    counters = read_json("shard-run", program, f"--entry={entry}", "--stats=-")
    assert report["collectives"], f"@{entry} sends nothing"
    assert summarize(report) == summarize(counters), (entry, report, counters)
