"""How soon the command line and the server answer, and how much memory the server holds."""

import statistics
import subprocess

from benchmarks.harness import CURVELENS, data_folder, median_seconds, server
from curvelens.models.images.sources import find_images


def main() -> None:
    (to_help,) = median_seconds(lambda: subprocess.run([CURVELENS, "--help"], check=True, capture_output=True))
    print(f"curvelens --help: {to_help:.2f} s")
    starts = []
    for _ in range(5):
        with server() as running:
            starts.append(running.seconds_to_ready)
    print(f"serve to ready: {statistics.median(starts):.2f} s")

    cells = list(find_images([data_folder() / "cells"]))
    with server() as running:
        for copies in (1, 10):
            (seconds,) = median_seconds(lambda job=copies * cells: running.client.classify("malaria", job), rounds=3)
            count = copies * len(cells)
            print(f"{count:,} cells by the client: {count / seconds:,.0f} a second, {running.peak_megabytes():.0f} MB")


if __name__ == "__main__":
    main()
