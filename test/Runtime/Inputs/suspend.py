"""suspend.py SECONDS FOLDER COMMAND...

Suspends a run that would take hours for that long, in its step. It must then go on until it is
interrupted.
"""

import pathlib
import shutil
import signal
import subprocess
import sys
import time

seconds, folder, *command = sys.argv[1:]
shutil.rmtree(folder, ignore_errors=True)
started = pathlib.Path(folder) / "inputs"
started.parent.mkdir()
run = subprocess.Popen([*command, f"--save-inputs={started}"])
while not started.exists():
    assert run.poll() is None, "it ended before its step"
    time.sleep(0.05)
for pause, number in (1, signal.SIGSTOP), (float(seconds), signal.SIGCONT), (1, signal.SIGINT):
    time.sleep(pause)
    run.send_signal(number)
assert run.wait(timeout=60) == 128 + signal.SIGINT
