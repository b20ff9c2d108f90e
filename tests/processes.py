"""Real curvelens processes."""

import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from types import SimpleNamespace

import httpx

COMMAND = [sys.executable, "-m", "curvelens.app"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def curvelens(*arguments, fails=False):
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)], stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=600
    )
    assert bool(done.returncode) == fails, done.stderr
    assert "Traceback" not in done.stderr
    return done


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


def answers(url):
    try:
        return httpx.get(url, trust_env=False).is_success
    except httpx.TransportError:
        return False


@contextmanager
def running(*arguments, port, **options):
    url = f"http://127.0.0.1:{port}"
    with subprocess.Popen([*COMMAND, *map(str, arguments)], **options) as process:
        try:
            wait_until(lambda: process.poll() is not None or answers(f"{url}/v2/health/ready"))
            assert process.poll() is None
            yield SimpleNamespace(url=url, process=process)
        finally:
            process.terminate()
