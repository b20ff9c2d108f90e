"""Times a million vectors in curvelens, pgvector, LanceDB and hnswlib. Takes the folder that `million` has filled."""

import json
import pickle
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import faiss
import numpy as np

from benchmarks import million
from benchmarks.harness import PEERS, megabytes, peer_python, server
from curvelens.app.client import Client, Query
from curvelens.serving.service import Service
from curvelens.serving.settings import Settings
from tests.postgres import Postgres

FILTERS, QUERIES, ROUNDS = ("no filter", "one camera"), 200, 2
POSTGRES = ("shared_buffers=4GB", "maintenance_work_mem=4GB", "max_wal_size=8GB")

Trial = Callable[[str], dict[str, float]]


def write_crowd(home: Path) -> None:
    """Save the gallery's vectors for the peers, with the queries and exact search's answers."""
    crowd, rng = pickle.loads((home / "crowd.pickle").read_bytes()), np.random.default_rng(0)
    people = crowd.people(million.PEOPLE, rng)
    queries = crowd.crops(people[-QUERIES:], rng)
    vectors = np.lib.format.open_memmap(home / "vectors.npy", "w+", np.float32, (million.SIZE, people.shape[1]))
    for start, _, some in million.steps(crowd, people):
        vectors[start : start + len(some)] = some
    passing = {name: np.flatnonzero(million.FILTERS[name][1]) for name in FILTERS}
    truth = {name: rows[faiss.knn(queries, vectors[rows], 10)[1]] for name, rows in passing.items()}
    np.savez(home / "truth.npz", queries=queries, **truth)


@contextmanager
def peer(name: str, home: Path, database: str) -> Iterator[tuple[Trial, int]]:
    command = [peer_python(), PEERS / "indexes.py", name, home, database]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def trial(where: str) -> dict[str, float]:
            print(where, file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        if process.stdout.readline() != "ready\n":
            sys.exit(f"{name} did not start.")
        yield trial, process.pid


def ours(backend: Service | Client, home: Path, name: str) -> dict[str, float]:
    asked, where = dict(np.load(home / "truth.npz")), million.FILTERS[name][0]
    started = time.perf_counter()
    answers = [backend.search.by_query("crowd", Query(vectors=[each], filter=where)) for each in asked["queries"]]
    rate = len(answers) / (time.perf_counter() - started)
    found = [[hit.metadata["time"] for hit in each.results[0].hits] for each in answers]
    return {"rate": rate, "recall": float(np.mean(list(map(np.isin, asked[name], found, strict=True))))}


def main(home: Path) -> None:
    if not (home / "truth.npz").exists():
        write_crowd(home)
    with ExitStack() as stack:
        database = stack.enter_context(Postgres(home / "postgres", *POSTGRES)).url()
        peers = {name: stack.enter_context(peer(name, home, database)) for name in ("pgvector", "lancedb", "hnswlib")}
        running, service = stack.enter_context(server(home)), stack.enter_context(Service(Settings(home=home)))
        trials = {
            "curvelens in process": partial(ours, service, home),
            "over HTTP": partial(ours, running.client, home),
        }
        trials |= {name: trial for name, (trial, _) in peers.items()}
        for where in FILTERS:
            rivals = {name: trial for name, trial in trials.items() if name != "hnswlib" or where == "no filter"}
            _, *rounds = ({name: trial(where) for name, trial in rivals.items()} for _ in range(1 + ROUNDS))
            for name in rivals:
                low, *_, high = rates = sorted(each[name]["rate"] for each in rounds)
                rate, last = statistics.median(rates), rounds[-1][name]
                print(f"{where}, {name}: {rate:.0f} ({low:.0f} to {high:.0f}) a second, recall {last['recall']:.3f}")
        print(f"memory: the server {running.megabytes():.0f} MB, hnswlib {megabytes(peers['hnswlib'][1]):.0f} MB")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
