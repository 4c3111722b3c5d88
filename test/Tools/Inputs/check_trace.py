"""check_trace.py TRACE RANKS [MICROSECONDS]: each rank's spans tile one step, of at least that."""

import json
import math
import pathlib
import sys

events = json.loads(pathlib.Path(sys.argv[1]).read_text())["traceEvents"]
ends = []
for rank in range(int(sys.argv[2])):
    spans = [event for event in events if event["ph"] == "X" and event["tid"] == rank]
    assert {"compute", "communication"} <= {span["cat"] for span in spans}
    now = 0
    for span in spans:
        assert math.isclose(span["ts"], now, abs_tol=1e-3) and span["dur"] > 0
        now = span["ts"] + span["dur"]
    ends.append(now)
assert max(ends) - min(ends) < 1e-2
assert ends[0] >= float(sys.argv[3] if sys.argv[3:] else 0)
