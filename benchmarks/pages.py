"""Seconds from a click until the page has settled, with 10,000 items in a gallery. Takes a folder of person crops."""

import shutil
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from itertools import islice
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from benchmarks.harness import data_folder
from benchmarks.wide import load
from curvelens.app.client import Client, ImageCaptions, VectorItem
from curvelens.models.images.sources import find_images
from tests.browsing import settle
from tests.people import clustered
from tests.processes import answers, free_port, running, wait_until

# The script's state is watched inside the page, so that no run is missed between two looks.
_WATCH = """() => {
  const app = document.querySelector('[data-testid=stApp]');
  window.clickedAt = window.settledAt = 0;
  document.addEventListener('pointerup', () => window.clickedAt = performance.now(), {once: true, capture: true});
  new MutationObserver(() => window.settledAt = app.dataset.testScriptState == 'notRunning' ? performance.now() : 0)
    .observe(app, {attributeFilter: ['data-test-script-state']});
}"""


def fill(client: Client, crops: list[Path]) -> Path:
    client.galleries.create("people")
    load(client, "people", crops)
    size, photo = (
        client.galleries.create("things", "fewshot").dimensions,
        next(find_images([data_folder() / "grocery"])),
    )
    client.items.add("things", [photo], ImageCaptions(label="class 0"))
    vectors = enumerate(clustered(100, 100, dimensions=size))
    client.items.add_vectors("things", [VectorItem(vector=each, label=f"class {row // 100}") for row, each in vectors])
    client.slides.create_example()
    return photo


def seconds(page: Page, click: Callable[[], None]) -> float:
    settle(page)
    page.wait_for_timeout(300)
    page.evaluate(_WATCH)
    click()
    page.wait_for_timeout(700)
    settle(page)
    return page.evaluate("Math.max(0, window.settledAt - window.clickedAt)") / 1000


def main(folder: Path) -> None:
    crops = list(islice((path for path in find_images([folder]) if path.name[:2] not in ("-1", "00")), 10_000))
    port, ui_port, times = free_port(), free_port(), defaultdict(list)
    with (
        tempfile.TemporaryDirectory() as home,
        running(
            "up",
            "--port",
            port,
            "--ui-port",
            ui_port,
            "--no-browser",
            "--home",
            home,
            port=port,
            stderr=subprocess.DEVNULL,
        ) as up,
        Client(up.url) as client,
        sync_playwright() as playwright,
    ):
        queries = {"People": crops[0], "Classes": fill(client, crops)}
        wait_until(lambda: answers(f"http://127.0.0.1:{ui_port}/_stcore/health"))
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_viewport_size({"width": 1440, "height": 1200})
        page.goto(f"http://127.0.0.1:{ui_port}")
        for _ in range(4):
            for name in ("Cells", "People", "Classes", "Labs", "Models", "Smears"):
                times[name].append(seconds(page, page.get_by_test_id("stTopNavLink").filter(has_text=name).first.click))
                for view in (
                    page.get_by_test_id("stButtonGroup").first.get_by_role("radio").all()[::-1]
                    if name in queries
                    else ()
                ):
                    times[f"{name}: {view.inner_text()}"].append(seconds(page, view.click))
    for name, (first, *later) in times.items():
        print(f"{name}: {statistics.median(later):.2f} s, and {first:.2f} s the first time")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
