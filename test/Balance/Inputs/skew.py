"""Checks the counters on stdin. Usage: skew.py LEAST MOST [SPEED...].

The busiest rank's lookups, over those that its speed is due, must lie in that range.
"""

import json
import sys

import numpy as np

lookups = np.array(json.load(sys.stdin)["lookups"])
least, most, *speeds = map(float, sys.argv[1:])
speeds = np.resize(speeds or 1, len(lookups))
skew = (lookups / lookups.sum() / (speeds / speeds.sum())).max()
assert least <= skew <= most, (skew, lookups)
print("lookups:", lookups.sum())
