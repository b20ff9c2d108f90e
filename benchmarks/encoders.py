"""The `reid` and `fewshot` models against PyTorch on one thread, and phone photos through a real server."""

import io

import numpy as np
import timm
import torch
from PIL import Image

from benchmarks.harness import data_folder, median_seconds, server
from curvelens.app.client import Client, ImageCaptions, ImageSource, VectorItem
from curvelens.models.images.decode import load_pixels
from curvelens.models.images.sources import find_images
from curvelens.models.nets.colour import FixedColour
from curvelens.serving.service import Service
from curvelens.serving.settings import Settings
from curvelens.training.engine.device import prepare_device

PEERS = {
    "reid": ("resnet50", {}, (256, 128), (64, 128), 32),
    "fewshot": ("vit_small_patch14_dinov2", {"img_size": 224}, (224, 224), (348, 348), 8),
}


def photos(size: tuple[int, int], count: int) -> list[ImageSource]:
    """Return real photos, resized and with sensor noise added, since noise is what makes a JPEG slow to decode."""
    made, rng = [], np.random.default_rng(0)
    for path in list(find_images([data_folder() / "grocery" / "query"]))[:count]:
        pixels = np.asarray(Image.open(path).convert("RGB").resize(size)) + rng.normal(0, 3, (*size[::-1], 1))
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(file := io.BytesIO(), "JPEG", quality=92)
        made.append(ImageSource.from_bytes(file.getvalue()))
    return made


def against_torch(service: Service, name: str) -> None:
    backbone, options, input_size, photo_size, count = PEERS[name]
    net = timm.create_model(backbone, num_classes=0, **options)  # Its weights do not affect its speed.
    peer = torch.nn.Sequential(FixedColour(), net).eval().to(memory_format=torch.channels_last)
    model, images = service.model(name), photos(photo_size, count)
    batches = [
        images[start : start + model.encoder.vectors.batch_size]
        for start in range(0, count, model.encoder.vectors.batch_size)
    ]
    with torch.inference_mode():
        ours, theirs = median_seconds(
            lambda: [model.encoder.vectors(batch) for batch in batches],
            lambda: peer(torch.tensor(np.stack([load_pixels(image.read(), input_size) for image in images]))),
            rounds=3,
        )
    print(f"{name}, from JPEG files: {count / ours:.0f} images/s against {count / theirs:.1f}: {theirs / ours:.1f}×")


def in_large_galleries(client: Client, photo: ImageSource) -> None:
    """Time classification in galleries of synthetic classes, whose spread is like that of real ones."""
    rng = np.random.default_rng(0)
    for classes in (20, 100, 1000):
        size = client.galleries.create(name := f"{classes} classes", "fewshot").dimensions
        points = rng.normal(0, 0.03, (classes, 1, size)) + rng.normal(0, 0.02, (classes, 50, size))
        items = [VectorItem(vector=point, label=str(row)) for row, each in enumerate(points) for point in each]
        client.items.add_vectors(name, items[:-10])
        rest = iter(items[-10:])
        after_enrolling, again = median_seconds(
            lambda name=name, rest=rest: (
                client.items.add_vectors(name, [next(rest)]),
                client.classes.classify(name, [photo]),
            ),
            lambda name=name: client.classes.classify(name, [photo]),
            rounds=3,
        )
        print(f"{classes} classes of 50: a photo in {again:.2f} s, or {after_enrolling:.2f} s straight after enrolling")


def main() -> None:
    prepare_device("cpu")
    torch.set_num_threads(1)
    with Service(Settings()) as service:
        for name in PEERS:
            against_torch(service, name)
    large, labels = photos((4000, 3000), 6), map(str, range(100))
    with server() as running:
        client = running.client
        client.galleries.create("g", "fewshot")
        enrol, classify = median_seconds(
            lambda: client.items.add("g", large[:5], ImageCaptions(label=next(labels))),
            lambda: client.classes.classify("g", large[5:]),
            rounds=5,
        )
        in_large_galleries(client, photos((348, 348), 1)[0])
    print(
        f"five 12 MP photos of {large[0].size / 1e6:.1f} MB enrolled: {enrol:.2f} s; one classified: {classify:.2f} s"
    )


if __name__ == "__main__":
    main()
