"""Every feature through the client and the command line, at one size and at ten times that.

python -m benchmarks.wide CELLS CROPS       the NIH cells, and Market-1501's bounding_box_test
"""

import io
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from benchmarks.bare import bare_seconds
from benchmarks.harness import CURVELENS, data_folder, server
from curvelens.app import loading
from curvelens.app.client import Client, ImageCaptions, ImageSearch, ImageSource, ItemPaging
from curvelens.models.images.sources import find_images
from curvelens.models.progress import no_progress

SIZES = (1_000, 10_000)
FILTER = '{"camera": {"$ne": 3}}'

Times = dict[str, dict[str, float]]


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    def once() -> float:
        began = time.perf_counter()
        work()
        return time.perf_counter() - began

    return statistics.median(once() for _ in range(repeats))


def linked(images: Sequence[Path], folder: Path, *, by_class: bool = False) -> list[Path]:
    links = [folder / (each.parent.name if by_class else "") / each.name for each in images]
    for link, image in zip(links, images, strict=True):
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(image)
    return links


def load(client: Client, gallery: str, crops: Sequence[Path]) -> None:
    sent = [ImageSource(f"folder/{each.name}", each.stat().st_size, each.read_bytes) for each in crops]
    entries = loading.from_upload(sent).entries
    loading.load(lambda images, captions: client.items.add(gallery, images, captions), entries, no_progress)


def at_one_size(cells: Sequence[Path], crops: Sequence[Path], query: Path, folder: Path) -> Times:
    times: Times = defaultdict(dict)
    cells, crops, home = (
        linked(cells, folder / "cells", by_class=True),
        linked(crops, folder / "crops"),
        folder / "home",
    )
    fields = list(find_images([data_folder() / "fields" / "iml" / "train"]))[: len(cells) // 200]
    photos = list(find_images([data_folder() / "grocery" / "enrol"]))[: len(cells) // 200]

    def timed(feature: str, called: Callable[[], object] | None, *command: object, repeats: int = 1) -> None:
        if called:
            times[feature]["client"] = seconds(called, repeats)
        if command:
            whole = [CURVELENS, *map(str, command), f"--home={home}"]
            times[feature]["command"] = seconds(lambda: subprocess.run(whole, check=True, stdout=subprocess.DEVNULL))

    with server(home) as running:
        client, archive = running.client, io.BytesIO()
        for name, model in (("a", "reid"), ("b", "reid"), ("things", "fewshot")):
            client.galleries.create(name, model)
        timed(
            "classify cells",
            lambda: client.classify("malaria", cells),
            "classify",
            "malaria",
            folder / "cells",
            "--csv",
        )
        times["classify cells"]["bare"] = bare_seconds("malaria", cells)
        timed("embed crops", lambda: client.embed("reid", crops), "embed", "reid", folder / "crops", "--json")
        times["embed crops"]["bare"] = times["load crops"]["bare"] = bare_seconds("reid", crops)
        timed("load crops", lambda: load(client, "a", crops), "gallery", "add", "b", folder / "crops")
        timed("load them again", lambda: load(client, "a", crops), "gallery", "add", "b", folder / "crops")
        timed("read 5 or 50 fields", lambda: client.diagnose(fields), "diagnose", *fields)
        timed("enrol 5 or 50 photos", lambda: client.items.add("things", photos, ImageCaptions(label="x")))
        timed(
            "few-shot classify",
            lambda: client.classes.classify("things", photos[:1]),
            "gallery",
            "classify",
            "things",
            photos[0],
            repeats=5,
        )
        timed("first search", lambda: client.search.by_images("a", [query]))
        timed("search", lambda: client.search.by_images("a", [query]), "gallery", "search", "a", query, repeats=21)
        filtered = ImageSearch(filter=FILTER)
        timed(
            "search with a filter",
            lambda: client.search.by_images("a", [query], filtered),
            "gallery",
            "search",
            "a",
            query,
            "--filter",
            FILTER,
            repeats=21,
        )
        last = ItemPaging(offset=len(crops) - 100)
        timed("the last page", lambda: client.items.page("a", last), "gallery", "list", "a", repeats=5)
        ids = iter([item.id for item in client.items.page("a").items])
        timed("delete one", lambda: client.items.delete("a", [next(ids)]), repeats=5)
        timed(
            "export", lambda: client.galleries.export_archive("a", archive), "gallery", "export", "b", folder / "b.zip"
        )
        timed(
            "import",
            lambda: client.galleries.import_archive("c", archive),
            "gallery",
            "import",
            folder / "b.zip",
            "d",
        )
        timed(
            "reembed on malaria", lambda: client.galleries.reembed("c", "malaria"), "gallery", "reembed", "d", "malaria"
        )
        timed("evaluate on cells", None, "evaluate", "malaria", "--data", folder / "cells")
        timed("backup", None, "backup", folder / "backup")
    with server(home) as running:
        times["start the server"]["command"] = running.seconds_to_ready
    return times


def searches_under_load(crops: Sequence[Path], query: Sequence[Path]) -> None:
    """In a gallery of 10,000, while as many more go into that same gallery."""
    with server() as running:
        (client := running.client).galleries.create("a")
        load(client, "a", crops[:10_000])

        def latencies(going: Callable[[int], bool]) -> list[float]:
            times = list[float]()
            while going(len(times)):
                times.append(seconds(lambda: client.search.by_images("a", [query[len(times) % len(query)]])))
                time.sleep(0.01)
            return times

        with tempfile.TemporaryDirectory() as folder:
            linked(crops[10_000:], Path(folder))
            idle = latencies(lambda done: done < 600)[20:]
            command = [CURVELENS, "gallery", "add", "a", folder, "--url", running.url]
            with subprocess.Popen(command, stdout=subprocess.DEVNULL) as loader:
                busy = latencies(lambda _: loader.poll() is None)
    for name, times in (("idle", idle), ("during a bulk load", busy)):
        print(
            "search, {}: p50 {:.1f} ms, p99 {:.1f} ms".format(name, *1000 * np.percentile(times, (50, 99))), len(times)
        )


def main(cell_folder: Path, crop_folder: Path) -> None:
    cells = list(find_images([cell_folder]))
    crops = [path for path in find_images([crop_folder]) if not path.name.startswith("-1")]
    results = []
    for size in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            results.append(at_one_size(cells[:: len(cells) // size][:size], crops[-size:], crops[0], Path(folder)))
    for feature, ways in results[0].items():
        print(
            f"{feature}: "
            + "; ".join(f"{way} " + ", ".join(f"{each[feature][way]:.3g}" for each in results) for way in ways)
        )
    searches_under_load(crops[::-1], crops[:200])


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve())
