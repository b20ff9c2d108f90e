"""Time and memory for 16 MP phone photos, through the API."""

import io
import time
from functools import partial
from itertools import cycle, islice

from PIL import Image, ImageOps

from benchmarks.harness import data_folder, median_seconds, server
from curvelens.models.images.sources import images_in


def open_upright(content: bytes) -> None:
    ImageOps.exif_transpose(Image.open(io.BytesIO(content)), in_place=True)


def main() -> None:
    photos = images_in(data_folder() / "fields" / "nih" / "dev")
    with server() as running:
        for content in (photo.read_bytes() for photo in photos):
            ours, pillow = median_seconds(partial(running.client.diagnose, [content]), partial(open_upright, content))
            print(f"one field: {1000 * ours:.0f} ms, against {1000 * pillow:.0f} ms to open it: {ours / pillow:.2f}×")

    for count in (50, 500):
        for route in ("smears", "slides"):
            with server() as running:
                read = running.client.diagnose if route == "smears" else running.client.slides.create
                started = time.perf_counter()
                read(islice(cycle(photos), count))
                seconds = time.perf_counter() - started
                print(f"{count} fields to /v1/{route}: {seconds:.1f} s, {running.peak_megabytes():.0f} MB")

    with server() as running:
        slide = running.client.slides.create(images_in(data_folder() / "fields" / "iml" / "train")[:50])
        decide = partial(running.client.slides.decide, slide.id, slide.results[0].id, 0, "healthy")
        decision, report = median_seconds(decide, partial(running.client.slide_files.report, slide.id), rounds=3)
        print(f"on a slide of 50 distinct fields: a decision takes {1000 * decision:.0f} ms, the report {report:.1f} s")


if __name__ == "__main__":
    main()
