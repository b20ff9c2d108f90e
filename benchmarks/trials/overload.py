"""Ten times the requests that a server can answer, from callers that ignore `Retry-After`.

python -m benchmarks.trials.overload [SECONDS]
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor

import httpx

from benchmarks.harness import data_folder, server
from benchmarks.load import wrk
from curvelens.models.images.sources import find_images
from curvelens.serving.settings import Settings


def main(seconds: int = 120) -> None:
    photos = list(find_images([data_folder() / "grocery" / "query"]))
    with server() as running, ThreadPoolExecutor() as pool, httpx.Client(trust_env=False) as http:
        running.client.embed("fewshot", photos[:8])
        peak, before = wrk(url := f"{running.url}/v1/models/fewshot/embed", photos, 8, 8).rate, running.megabytes()
        # A refusal takes half a second, so each connection past the server's limit asks twice a second.
        flood, slowest = pool.submit(wrk, url, photos, Settings().max_requests + round(5 * peak), seconds), 0.0
        while not flood.done():
            slowest = max(
                slowest, http.get(f"{running.url}/v2/health/ready").raise_for_status().elapsed.total_seconds()
            )
            time.sleep(0.2)
        load, most = flood.result(), running.peak_megabytes()
    print(
        f"offered {(load.rate + load.failures) / peak:.1f}× the peak of {peak:.0f}/s, and kept {load.rate / peak:.0%}"
    )
    print(f"the slowest health check took {slowest:.2f} s; {before:.0f} MB before, {most:.0f} MB at most")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
