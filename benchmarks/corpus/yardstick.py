"""One fixed formula that prices any partitioned program, ours or a peer's.

time = matmul FLOPs / rate + sum over collectives of (latency + bytes on the wire / bandwidth)

The figures are round numbers for H100 nodes of eight. Nothing overlaps, and elementwise work is
free, so peak memory is compared beside it.
"""

from typing import Any

from shardopt import fit
from shardopt._measurements import Collective

FLOPS = 800e12
NODE = 8
NODE_BANDWIDTH, NODE_LATENCY = 400e9, 10e-6
NIC_BANDWIDTH, NIC_LATENCY = 50e9, 20e-6


def wire_bytes(collective: dict[str, Any]) -> float:
    """What one device sends in one call, by the best flat algorithm."""
    size = len(collective["group"])
    share = (size - 1) / size
    factor = {"all_reduce": 2 * share, "collective_permute": 1.0}.get(collective["kind"], share)
    return float(factor * collective["bytes"])


def seconds(collective: dict[str, Any]) -> float:
    group, sent = collective["group"], wire_bytes(collective)
    neighbours: int = sum(device // NODE == group[0] // NODE for device in group)
    if neighbours == len(group):
        return NODE_LATENCY + sent / NODE_BANDWIDTH
    if collective["kind"] == "collective_permute":
        return NIC_LATENCY + sent / NIC_BANDWIDTH
    if collective["kind"] == "all_to_all":
        leaving: float = collective["bytes"] * (1 - neighbours / len(group))
        return NIC_LATENCY + leaving / NIC_BANDWIDTH
    # Rings leave a node through the card of every member that it holds.
    return NIC_LATENCY + sent / min(NODE_BANDWIDTH, NIC_BANDWIDTH * neighbours)


def price(report: dict[str, Any]) -> dict[str, float]:
    collectives = report["collectives"]
    communication = sum(c["count"] * seconds(c) for c in collectives)
    return {
        "communication": communication,
        "step": communication + report["matmul_flops"] / FLOPS,
        "memory": report["peak_bytes"],
    }


def price_by_preset(report: dict[str, Any]) -> dict[str, float]:
    """The same, with the preset `h100`'s fitted links and rate in place of the round numbers."""
    cluster, communication = fit.read_cluster("h100"), 0.0
    for call in report["collectives"]:
        nodes = len({device // NODE for device in call["group"]})
        row = Collective(call["kind"], len(call["group"]), nodes, call["bytes"], seconds=0)
        communication += call["count"] * fit.price_collective(cluster["links"], row)
    return {
        "communication": communication,
        "step": communication + report["matmul_flops"] / cluster["device"]["flops"]["bf16"],
        "memory": report["peak_bytes"],
    }
