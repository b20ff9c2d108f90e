"""SIGKILL at random moments of mixed writes, half of them with one worker and half with two.

python -m benchmarks.trials.kills [COUNT]
"""

import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from benchmarks.trials.writes import Ledger
from curvelens.app.client import Client
from curvelens.models.errors import ServerError
from tests.processes import curvelens, free_port, running


def write_until_killed(ledger: Ledger, url: str) -> None:
    with Client(url) as client, suppress(ServerError):
        while True:
            ledger.write(client)


def main(kills: int = 200) -> None:
    rng, ledgers = random.Random(0), [Ledger(f"g{each}", random.Random(each)) for each in range(3)]
    with tempfile.TemporaryDirectory() as home, ThreadPoolExecutor() as pool:
        for done in range(kills + 1):
            options = ("--port", port := free_port(), "--home", home, "--workers", 1 + done % 2)
            with running("serve", *options, port=port, start_new_session=True, stderr=subprocess.DEVNULL) as server:
                with Client(server.url) as client:
                    for ledger in ledgers:
                        if not done:
                            client.galleries.create(ledger.gallery, "malaria")
                        ledger.check(client)
                if done < kills:
                    writers = [pool.submit(write_until_killed, ledger, server.url) for ledger in ledgers]
                    time.sleep(rng.uniform(0.02, 0.5))
                    os.killpg(server.process.pid, signal.SIGKILL)
                    for writer in writers:
                        writer.result()
        curvelens("doctor", "--home", home)
    print(f"{kills} kills, {sum(each.confirmed for each in ledgers):,} confirmed writes: none lost, none back")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
