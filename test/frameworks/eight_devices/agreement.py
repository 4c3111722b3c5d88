import jax
import numpy as np
from jax.sharding import Mesh

MESH = Mesh(np.array(jax.devices()).reshape(2, 4), ("x", "y"))
# Arithmetic is slow on it, so that small shapes get the plans that large ones would.
SLOW = {
    "device": {"flops": {"f32": 1e7}, "memory_bandwidth": 1e8, "memory": 1e10},
    "links": [{"bandwidth": 1e8, "latency": 1e-8}],
}


def assert_agrees(have, want, tolerance=2e-5):
    assert jax.tree.structure(have) == jax.tree.structure(want)
    for ours, theirs in zip(jax.tree.leaves(have), jax.tree.leaves(want), strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        ours, theirs = np.asarray(ours).astype("c16"), np.asarray(theirs).astype("c16")
        np.testing.assert_allclose(
            ours, theirs, rtol=tolerance, atol=tolerance * np.nanmax(abs(theirs))
        )


def list_kinds(function, *arguments):
    return sorted(row["kind"] for row in function.report(*arguments)["collectives"])
