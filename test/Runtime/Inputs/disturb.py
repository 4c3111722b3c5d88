"""disturb.py SIGNAL RANK|all FOLDER COMMAND...

Starts a run that would take hours, and once it is in its step, signals the process of one rank,
or the command. Checks that every process then ends, with a failure, and leaves nothing in FOLDER.
"""

import os
import pathlib
import shutil
import signal
import subprocess
import sys
import time

name, target, folder, *command = sys.argv[1:]
folder = pathlib.Path(folder)
shutil.rmtree(folder, ignore_errors=True)
folder.mkdir()
started = folder / "inputs"
run = subprocess.Popen([*command, f"--save-inputs={started}", f"--outputs={folder}/results"])
while not started.exists():
    assert run.poll() is None, "it ended before its step"
    time.sleep(0.05)
started.unlink()
time.sleep(1.5)

children = pathlib.Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text().split()
victim = run.pid
for child in children:
    environment = pathlib.Path(f"/proc/{child}/environ").read_bytes().split(b"\0")
    if f"OMPI_COMM_WORLD_RANK={target}".encode() in environment:
        victim = int(child)
assert (victim == run.pid) == (target == "all")
os.kill(victim, signal.Signals[name])

try:
    assert run.wait(timeout=60) != 0
finally:
    run.kill()


def is_running(process):
    try:
        return ") Z " not in pathlib.Path(f"/proc/{process}/stat").read_text()
    except OSError:
        return False


deadline = time.monotonic() + 10
while any(map(is_running, children)):
    assert time.monotonic() < deadline, "a rank is still running"
    time.sleep(0.05)
assert not list(folder.iterdir())
