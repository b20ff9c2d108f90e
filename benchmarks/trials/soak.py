"""Mixed reads and writes from four callers, while the server's memory is watched.

python -m benchmarks.trials.soak [MINUTES]
"""

import random
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import httpx

from benchmarks.harness import server
from benchmarks.trials.writes import Ledger
from curvelens.app.client import Client, ImageSearch
from tests.people import crop
from tests.pictures import cell, field

_SECONDS_BETWEEN_CALLS = 0.1


def caller(ledger: Ledger, url: str, until: float) -> int:
    with Client(url) as client:
        client.galleries.create(name := ledger.gallery, "malaria")
        reads = {
            lambda: client.classify("malaria", [cell(each) for each in range(ledger.rng.randint(1, 16))]): 10,
            lambda: client.embed("reid", [crop(ledger.rng.randrange(50))]): 10,
            lambda: client.search.by_images(name, [cell()], ImageSearch(filter={"label": {"$ne": "x"}})): 10,
            lambda: client.items.page(name): 3,
            lambda: client.classify("malaria", [b"no image"]): 1,
            lambda: client.diagnose([field(2)]): 0.3,
        }
        while time.monotonic() < until:
            ledger.write(client)
            ledger.rng.choices(list(reads), list(reads.values()))[0]()
            time.sleep(_SECONDS_BETWEEN_CALLS)
        ledger.check(client)
    return 2 * ledger.confirmed


def main(minutes: float = 20) -> None:
    with server() as running, ThreadPoolExecutor() as pool:
        until, memory = time.monotonic() + 60 * minutes, []
        callers = [
            pool.submit(caller, Ledger(f"g{each}", random.Random(each)), running.url, until) for each in range(4)
        ]
        while time.monotonic() < until:
            time.sleep(2)
            memory.append(running.megabytes())
        requests = sum(each.result() for each in callers)
        failures = httpx.get(f"{running.url}/metrics", trust_env=False).text.count('status="5')
    tenths = [statistics.median(memory[at * len(memory) // 10 : (at + 1) * len(memory) // 10]) for at in range(10)]
    print(
        f"{requests:,} requests, {failures} kinds of 5xx; MB in each tenth of the run:",
        *(f"{each:.0f}" for each in tenths),
    )


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
