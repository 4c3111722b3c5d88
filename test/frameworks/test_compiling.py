"""The process that compiles, its cache and its progress."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import shardopt
from shardopt import _server


def scale(factor, **options):
    result = shardopt.jit(lambda x: x @ x * factor, devices=2, **options)(np.eye(4))
    np.testing.assert_array_equal(result, factor * np.eye(4))


def get_server_ids():
    return [server._process.pid for server in _server._idle]


def test_keeps_one_compiler_running_through_errors():
    scale(2)
    before = get_server_ids()
    with pytest.raises(shardopt.CompileError):
        scale(3, memory_budget=1)
    scale(4)
    assert before and get_server_ids() == before


def test_replaces_a_compiler_that_has_died():
    scale(2)
    for server in _server._idle:
        server._process.kill()
        server._process.wait()
    scale(3)


def test_threads_get_their_own_answers():
    def count_flops(size):
        return shardopt.jit(lambda x: x @ x, devices=1).report(np.eye(size))["matmul_flops"]

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(count_flops, range(2, 10))) == [2 * n**3 for n in range(2, 10)]


def test_a_second_start_compiles_nothing(python, tmp_path):
    script = """
import numpy as np, shardopt
print(shardopt.jit(lambda x: x @ x + 1, devices=2)(np.eye(2)).sum())
"""

    def start():
        assert python(script, SPMD_CACHE=str(tmp_path / "cache")) == "6.0\n"
        return {path: path.stat().st_ino for path in tmp_path.glob("cache/llvmcache-*")}

    first = start()
    assert len(first) == 1 and start() == first


@pytest.fixture
def slowed(monkeypatch):
    """Suspends the compiler for over two seconds, once it has taken a request."""
    ask = _server._Server.ask

    def ask_slowly(server, request, tell):
        # Reading the cluster file blocks until it is written.
        path = Path(request["folder"], "slow.json")
        os.mkfifo(path)
        cluster = (Path(shardopt.__file__).parent / "clusters/host.json").read_text()

        def write():
            with path.open("w") as pipe:
                time.sleep(2.1)
                pipe.write(cluster)

        threading.Thread(target=write, daemon=True).start()
        passes = request["passes"].replace("cluster=host", "cluster=slow.json")
        return ask(server, request | {"passes": passes}, tell)

    monkeypatch.setattr(_server._Server, "ask", ask_slowly)


def test_reports_progress_only_when_slow(request):
    events = []
    scale(2, progress=events.append)
    assert all(event.seconds >= 2 for event in events)
    request.getfixturevalue("slowed")
    scale(3, progress=events.append)
    assert events and all(event.seconds >= 2 and event.activity for event in events)


@pytest.mark.parametrize("progress", [True, None])
def test_prints_progress_if_asked(slowed, capsys, progress):
    scale(2, progress=progress)
    assert ("compiling for" in capsys.readouterr().err) == bool(progress)


def test_an_interruption_ends_the_compiler(slowed, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    _server.warm_up()
    server = _server._idle[-1]
    with pytest.raises(KeyboardInterrupt):
        scale(2, progress=interrupt)
    assert server._process.returncode == -signal.SIGKILL
    monkeypatch.undo()
    scale(3)
