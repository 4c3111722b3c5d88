"""keys.py OLD NEW [KEY...]: NEW has every key of OLD, and the same values under each KEY."""

import json
import sys
from pathlib import Path


def list_keys(value, path=""):
    if isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from list_keys(item, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from list_keys(item, path)


old, new = (json.loads(Path(name).read_text()) for name in sys.argv[1:3])
missing = set(list_keys(old)) - set(list_keys(new))
assert not missing, missing
for key in sys.argv[3:]:
    assert old[key] == new[key], (key, old[key], new[key])
