"""Compares a gallery of a million items with exact FAISS. Takes a folder of real crops, and a folder to fill (3 GB)."""

import pickle
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import faiss
import numpy as np

from benchmarks.crowd import Crowd
from benchmarks.harness import median_seconds, server
from curvelens.app.client import Client, Query, VectorItem
from curvelens.serving.galleries.storage.rows import Vectors
from curvelens.serving.service import Service
from curvelens.serving.settings import Settings

PEOPLE, SIZE, CAMERAS, STEP, QUERIES = 50_000, 1_000_000, 6, 10_000, 500
ROWS = np.arange(SIZE)
FILTERS = {
    "no filter": ({}, ROWS >= 0),
    "all cameras but one": ({"camera": {"$ne": 3}}, ROWS % CAMERAS != 3),
    "one camera": ({"camera": 3}, ROWS % CAMERAS == 3),
    "1% by time": ({"time": {"$gte": 500_000, "$lt": 510_000}}, ROWS // 10_000 == 50),
    "0.05% by time": ({"time": {"$lt": 500}}, ROWS < 500),
}


def steps(crowd: Crowd, people: Vectors) -> Iterator[tuple[int, list[int], Vectors]]:
    for start in range(0, SIZE, STEP):
        rng = np.random.default_rng([1, start])
        chosen = rng.integers(PEOPLE, size=STEP)
        yield start, chosen.tolist(), crowd.crops(people[chosen], rng)


def load(home: Path, crowd: Crowd, people: Vectors) -> None:
    with server(home) as running:
        client, started = running.client, time.perf_counter()
        client.galleries.create("crowd")
        for start, chosen, vectors in steps(crowd, people):
            items = [
                VectorItem(vector=vector, label=f"person {person}", metadata={"camera": row % CAMERAS, "time": row})
                for row, (person, vector) in enumerate(zip(chosen, vectors, strict=True), start)
            ]
            client.items.add_vectors("crowd", items)
        print(f"loaded over HTTP in {time.perf_counter() - started:.0f} s")
        while client.galleries.get("crowd").index.building:
            time.sleep(1)
        client.galleries.calibration("crowd")
        time.sleep(3)  # The server gives memory back in its next round of maintenance.
        memory = f"{running.megabytes():.0f} MB, after a peak of {running.peak_megabytes():.0f} MB"
        print(f"indexed after {time.perf_counter() - started:.0f} s, holding {memory}")


def recall(service: Service, exact: faiss.IndexFlat, queries: Vectors, name: str) -> float:
    where, passing = FILTERS[name]
    rows = np.flatnonzero(passing)
    truth = rows[faiss.knn(queries, exact.reconstruct_batch(rows), 10)[1]] if where else exact.search(queries, 10)[1]
    results = service.search.by_query("crowd", Query(vectors=list(queries), filter=where)).results
    found = [[hit.metadata["time"] for hit in each.hits] for each in results]
    return float(np.mean([np.isin(best, hits) for best, hits in zip(truth, found, strict=True)]))


def one_by_one(backend: Service | Client, queries: Vectors, where: dict[str, Any]) -> None:
    for query in queries:
        backend.search.by_query("crowd", Query(vectors=[query], filter=where))


def main(crops: Path, home: Path) -> None:
    if not (saved := home / "crowd.pickle").exists():
        with Service(Settings(home=home)) as service:
            saved.write_bytes(pickle.dumps(Crowd.like(service, crops)))
    crowd, rng = pickle.loads(saved.read_bytes()), np.random.default_rng(0)
    people = crowd.people(PEOPLE, rng)
    known, strangers = crowd.crops(people[:QUERIES], rng), crowd.crops(crowd.people(QUERIES, rng), rng)
    if not (home / "store" / "curvelens.sqlite").exists():
        load(home, crowd, people)
    exact = faiss.IndexFlatL2(people.shape[1])
    for _, _, vectors in steps(crowd, people):
        exact.add(vectors)

    started = time.perf_counter()
    with server(home) as running, Service(Settings(home=home)) as service:
        running.client.search.by_query("crowd", Query(vectors=[known[0]]))
        first_hits = time.perf_counter() - started
        print(f"restart: ready in {running.seconds_to_ready:.1f} s, first hits in {first_hits:.1f} s")
        print(service.galleries.get("crowd").index)
        for name, (where, _) in FILTERS.items():
            ours, over_http, theirs = median_seconds(
                partial(one_by_one, service, known[:200], where),
                partial(one_by_one, running.client, known[:200], where),
                lambda: [exact.search(each[None], 10) for each in known[:5]],
                rounds=1 if where else 9,
            )
            rates = 200 / ours, 200 / over_http, 5 / theirs
            print(
                f"{name}: recall@10 {recall(service, exact, known, name):.4f} for known people and "
                f"{recall(service, exact, strangers, name):.4f} for strangers; {rates[0]:.0f} queries/s "
                f"({rates[0] / rates[2]:.0f}×), over HTTP {rates[1]:.0f} ({rates[1] / rates[2]:.0f}×), "
                f"exact {rates[2]:.1f}"
            )
        print(f"the server holds {running.megabytes():.0f} MB, and held at most {running.peak_megabytes():.0f} MB")
        for name, queries in (("known people", known), ("strangers", strangers)):
            found = [each.found for each in service.search.by_query("crowd", Query(vectors=list(queries))).results]
            print(f"{name} matched: {np.mean(found):.1%}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
