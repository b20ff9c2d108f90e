"""A real server, real data, and a fair stopwatch. Memory is read from /proc, so these need Linux."""

import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from curvelens.app.client import Client

CURVELENS = str(Path(sys.executable).with_name("curvelens"))
PEERS = Path(__file__).with_name("peers")


def peer_python() -> Path:
    """Of the environment that `make bench` sets up for the peers."""
    return Path(os.environ.get("CURVELENS_PEERS", ".venv-peers"), "bin", "python").absolute()


def data_folder() -> Path:
    return Path(os.environ.get("CURVELENS_DATA") or sys.exit("Set CURVELENS_DATA: see docs/development.md."))


@dataclass(frozen=True)
class Server:
    url: str
    client: Client
    pid: int
    seconds_to_ready: float

    def peak_megabytes(self) -> float:
        return self.megabytes("VmHWM")

    def megabytes(self, measure: str = "VmRSS") -> float:
        return megabytes(self.pid, measure)


def family(pid: int) -> list[int]:
    """A process and all below it."""
    children = (child for file in Path(f"/proc/{pid}/task").glob("*/children") for child in file.read_text().split())
    return [pid, *(each for child in children for each in family(int(child)))]


def megabytes(pid: int, measure: str = "VmRSS") -> float:
    lines = (line for each in family(pid) for line in Path(f"/proc/{each}/status").read_text().splitlines())
    return sum(int(line.split()[1]) for line in lines if line.startswith(f"{measure}:")) * 1024 / 1e6


@contextmanager
def server(home: Path | None = None, *options: object) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as empty, Client(f"127.0.0.1:{port}") as client:
        started = time.perf_counter()
        command = [CURVELENS, "serve", "--port", str(port), "--home", str(home or empty), *map(str, options)]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            try:
                while not _listens(port):
                    if process.poll() is not None:
                        sys.exit("The server did not start.")
                    time.sleep(0.01)
                client.models()
                yield Server(f"http://127.0.0.1:{port}", client, process.pid, time.perf_counter() - started)
            finally:
                process.terminate()


def median_seconds(*rivals: Callable[[], object], rounds: int = 7) -> list[float]:
    """The rivals take turns, so that a slow moment of the machine falls on all. The first round warms up."""

    def seconds(work: Callable[[], object]) -> float:
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    turns = [list(map(seconds, rivals)) for _ in range(rounds + 1)]
    return [statistics.median(times) for times in zip(*turns[1:], strict=True)]


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
