"""Accuracy of each of a bundle's graphs on the test part that its recipe held out. A refusal counts as wrong.

python -m benchmarks.held_out_cells BUNDLE DATA
"""

import sys
from pathlib import Path

import numpy as np

from curvelens.models.bundle.folder import Bundle
from curvelens.models.bundle.runtime import Session
from curvelens.models.images.decode import load_pixels
from curvelens.serving.settings import Settings
from curvelens.training.data.cache import Cache
from curvelens.training.engine.export.graph import run_all
from curvelens.training.tasks.classify.data import audit_classes, split
from curvelens.training.tasks.classify.evaluation import true_labels
from curvelens.training.tasks.classify.settings import ClassifyRecipe


def main() -> None:
    bundle, data = Bundle.open(Path(sys.argv[1])), Path(sys.argv[2])
    manifest = bundle.manifest
    recipe = ClassifyRecipe(**manifest.recipe)
    examples = split(recipe, audit_classes(recipe, data, Cache(Settings.load().folder("cache"))))["test"]
    truth = true_labels(manifest.labels, examples)
    pixels = np.stack([load_pixels(example.path.read_bytes(), manifest.input_size) for example in examples])
    for graph in filter(None, (manifest.encoder.float_graph, manifest.encoder.int8_graph)):
        outputs = run_all(Session(bundle.path(graph)), pixels)
        right = outputs["probabilities"].argmax(axis=1) == truth
        if manifest.familiarity_threshold:
            right &= outputs["familiarity"] >= manifest.familiarity_threshold
        print(f"{graph}: {right.mean():.2%} of {len(right):,}")


if __name__ == "__main__":
    main()
