"""curvelens beside LitServe, BentoML and plain FastAPI. Takes a folder of person crops.

Each peer is tried with each of its settings, and goes on with its best. Those whose turn it is not are stopped.
"""

import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import httpx

from benchmarks.bare import bare_seconds
from benchmarks.harness import CURVELENS, PEERS, data_folder, family, megabytes, peer_python
from benchmarks.load import Load, wrk
from curvelens.models.bundle.catalogue import BUILT_IN
from curvelens.models.hardware import available_cores
from curvelens.models.images.sources import find_images
from tests.processes import free_port

CORES, ROUNDS, SECONDS = available_cores(), 3, 2
NO_TELEMETRY = {"ORT_DISABLE_TELEMETRY": "1", "BENTOML_DO_NOT_TRACK": "True"}
SETTINGS = {
    "FastAPI": [("on_fastapi", {"WORKERS": CORES, "BATCH": 1})],
    "FastAPI, blocking its loop": [("on_fastapi", {"WORKERS": CORES, "BATCH": 1, "INLINE": 1})],
    "LitServe": [
        ("on_litserve", {"WORKERS": workers, "BATCH": batch}) for workers, batch in ((CORES, 1), (CORES, 16), (1, 16))
    ],
    "BentoML": [("on_bentoml", {"WORKERS": CORES, "BATCH": batch}) for batch in (1, 16)],
}


@dataclass(frozen=True)
class Rival:
    url: str
    pid: int
    settings: dict[str, int]

    def load(self, images: Sequence[Path], connections: int, seconds: int) -> Load:
        signal_all(self.pid, signal.SIGCONT)
        load = wrk(self.url, images, connections, seconds)
        time.sleep(0.3)  # It finishes the requests that wrk left behind.
        signal_all(self.pid, signal.SIGSTOP)
        return load


def signal_all(pid: int, number: int) -> None:
    for each in family(pid):
        with suppress(ProcessLookupError):
            os.kill(each, number)


@contextmanager
def started(command: list[str], route: str, port: int, settings: dict, images: Sequence[Path]) -> Iterator[Rival]:
    environment = os.environ | NO_TELEMETRY | {name: str(value) for name, value in (settings | {"PORT": port}).items()}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=environment, cwd=PEERS, **quiet) as process:
        try:
            while not _answers(url := f"http://127.0.0.1:{port}{route}", images[0]):
                if process.poll() is not None:
                    sys.exit(f"{command} did not start.")
                time.sleep(0.2)
            (rival := Rival(url, process.pid, settings)).load(images, 8, 2)
            yield rival
        finally:
            signal_all(process.pid, signal.SIGKILL)


def compare(model: str, route: str, graph: str, images: Sequence[Path], connections: Sequence[int]) -> None:
    with ExitStack() as stack:
        port, home = free_port(), stack.enter_context(tempfile.TemporaryDirectory())
        command = [CURVELENS, "serve", f"--port={port}", f"--home={home}"]
        candidates = {
            "curvelens": [stack.enter_context(started(command, f"/v1/models/{model}/{route}", port, {}, images))]
        }
        many = [CURVELENS, "serve", f"--port={(port := free_port())}", f"--home={home}", f"--workers={CORES}"]
        candidates["curvelens, a worker for each core"] = [
            stack.enter_context(started(many, f"/v1/models/{model}/{route}", port, {}, images))
        ]
        for name, tried in SETTINGS.items():
            candidates[name] = [
                stack.enter_context(
                    started(
                        [peer_python(), f"{script}.py"],
                        "/predict",
                        free_port(),
                        each | {"GRAPH": BUILT_IN / model / graph},
                        images,
                    )
                )
                for script, each in tried
            ]
        for count in connections:
            best = {
                name: max(own, key=lambda each: each.load(images, count, 1).rate) if own[1:] else own[0]
                for name, own in candidates.items()
            }
            rounds = [{name: each.load(images, count, SECONDS) for name, each in best.items()} for _ in range(ROUNDS)]
            print(f"\n{model} {route}, the peers on {graph}, {count} connections")
            for name, rival in best.items():
                rates, *rest = zip(*(each[name] for each in rounds), strict=True)
                p50, p99, failures = map(statistics.median, rest)
                print(
                    f"  {name}: {statistics.median(rates):,.0f}/s ({min(rates):,.0f} to {max(rates):,.0f}), "
                    f"p50 {p50:.2f} ms, p99 {p99:.1f} ms, {megabytes(rival.pid):.0f} MB, "
                    f"batch {rival.settings.get('BATCH', 32)}" + f", {failures:.0f} failures a second" * bool(failures)
                )
    ceiling = len(images) / min(bare_seconds(model, images) for _ in range(3))
    print(f"  bare decoding and int8 ONNX Runtime: {ceiling:,.0f}/s")


def _answers(url: str, image: Path) -> bool:
    try:
        return httpx.post(url, files={"images": (image.name, image.read_bytes())}, trust_env=False).is_success
    except httpx.TransportError:
        return False


def main(crops: Path) -> None:
    compare("malaria", "classify", "encoder.int8.onnx", list(find_images([data_folder() / "cells"])), (32, 1))
    for graph in ("encoder.onnx", "encoder.int8.onnx"):
        compare("reid", "embed", graph, list(islice(find_images([crops]), 1000)), (32,))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
