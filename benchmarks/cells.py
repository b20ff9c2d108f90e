"""Cells a second on one thread, against the stereographic paper's ResNet-50 at 128² in PyTorch."""

import numpy as np
import torch

from benchmarks.harness import data_folder, median_seconds
from curvelens.models.bundle.catalogue import BUILT_IN
from curvelens.models.bundle.folder import Bundle
from curvelens.models.bundle.runtime import open_session
from curvelens.models.images.decode import Pixels, load_pixels
from curvelens.models.images.sources import ImageSource, find_images
from curvelens.models.nets.classifier import Architecture, Classifier
from curvelens.serving.inference.model import Model
from curvelens.serving.inference.tasks import BATCH_SIZE
from curvelens.training.engine.device import prepare_device

PAPER = Architecture(backbone="resnet50", input_size=(128, 128), hidden_size=512, embedding_size=256)


def decode_all(sources: list[ImageSource], size: tuple[int, int]) -> Pixels:
    return np.stack([load_pixels(source.read(), size) for source in sources])


def main() -> None:
    prepare_device("cpu")
    torch.set_num_threads(1)
    sources = [ImageSource.from_bytes(path.read_bytes()) for path in find_images([data_folder() / "cells"])]
    batches = [sources[start : start + BATCH_SIZE] for start in range(0, len(sources), BATCH_SIZE)]
    bundle = Bundle.open(BUILT_IN / "malaria")
    model, graph = Model(bundle, "cpu"), open_session(bundle, bundle.manifest.encoder, "cpu")
    paper = Classifier(PAPER, 2).eval().to(memory_format=torch.channels_last)  # Its weights do not affect its speed.
    small = [decode_all(batch, bundle.manifest.input_size) for batch in batches]
    large = torch.tensor(decode_all(batches[0], PAPER.input_size))

    with torch.inference_mode():
        seconds = median_seconds(
            lambda: [graph.run(batch) for batch in small],
            lambda: paper(large),
            lambda: [model.classifier.classify(batch) for batch in batches],
            lambda: paper(torch.tensor(decode_all(batches[0], PAPER.input_size))),
        )
    for name, (ours, theirs) in {"from pixels": seconds[:2], "from PNG files": seconds[2:]}.items():
        rate, their_rate = len(sources) / ours, BATCH_SIZE / theirs
        print(f"{name}: {rate:,.0f} cells/s against {their_rate:,.0f}: {rate / their_rate:.0f}×")


if __name__ == "__main__":
    main()
