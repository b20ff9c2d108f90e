"""Measures the default threshold on two simulated cameras. Takes a folder of crops with Market-style names.

Each trial takes 74 people whom two cameras saw, passes both cameras through simulated ones, and enrols half of them.
"""

import sys
import tempfile
from itertools import combinations
from pathlib import Path

import numpy as np
from PIL import Image

from curvelens.models.images.decode import load_pixels
from curvelens.models.images.encode import encode
from curvelens.models.images.sources import ImageSource
from curvelens.serving.galleries.options import Query, VectorItem
from curvelens.serving.galleries.storage.rows import Vectors
from curvelens.serving.service import Service
from curvelens.serving.settings import Settings
from curvelens.training.tasks.reid.augment import through_other_cameras
from curvelens.training.tasks.reid.data import NOBODY, Crop, Identities, read_crops
from curvelens.training.tasks.reid.ranking import Embedded, mean_average_precision

PEOPLE, TRIALS, DRAWS = 74, 6, 5


def embedded(service: Service, crops: list[Crop], seed: int) -> Vectors:
    model = service.model("reid")
    pixels = np.stack([load_pixels(crop.path.read_bytes(), model.manifest.input_size) for crop in crops])
    shifted = through_other_cameras(pixels, Identities.of(crops).cameras, seed)
    images = [ImageSource.from_bytes(encode(Image.fromarray(each), "jpeg")) for each in shifted]
    return np.array(service.vectors(model, images))


def matched(
    service: Service, vectors: Vectors, people: np.ndarray, enrolled: np.ndarray, asked: np.ndarray
) -> list[float]:
    """Return the share of strangers that are matched, and of enrolled people that are matched with their own label."""
    service.galleries.create("g")
    items = [
        VectorItem(vector=vector, label=str(who))
        for vector, who in zip(vectors[enrolled], people[enrolled], strict=True)
    ]
    service.items.add_vectors("g", items)
    results = service.search.by_query("g", Query(vectors=list(vectors[asked]), k=1)).results
    service.galleries.delete("g")
    found, labels = np.array([each.found for each in results]), np.array([each.hits[0].label for each in results])
    known = np.isin(people[asked], people[enrolled])
    return [found[~known].mean(), (found & (labels == people[asked]))[known].mean()]


def main(folder: Path) -> None:
    crops, rng = [crop for crop in read_crops(folder) if crop.person != NOBODY], np.random.default_rng(0)
    seen_by = {
        camera: {crop.person for crop in crops if crop.camera == camera} for camera in {crop.camera for crop in crops}
    }
    pairs = [pair for pair in combinations(sorted(seen_by), 2) if len(seen_by[pair[0]] & seen_by[pair[1]]) >= PEOPLE]
    precisions, shares = [], {}
    with tempfile.TemporaryDirectory() as home, Service(Settings(home=Path(home))) as service:
        for trial, (first, second) in enumerate(rng.permutation(pairs)[:TRIALS], 1):
            chosen = rng.permutation(sorted(seen_by[first] & seen_by[second]))[:PEOPLE]
            some = [crop for crop in crops if crop.person in chosen and crop.camera in (first, second)]
            vectors, identities = embedded(service, some, trial), Identities.of(some)
            precisions.append(mean_average_precision(service.model("reid").kernel, Embedded(vectors, identities)))
            parts = {"one camera enrolled": identities.cameras == first, "both": np.arange(len(some)) % 2 == 0}
            for count in (PEOPLE // 2, 5):
                for name, part in parts.items():
                    for _ in range(DRAWS):
                        enrolled = part & np.isin(identities.people, rng.permutation(chosen)[:count])
                        shares.setdefault((count, name), []).append(
                            matched(service, vectors, identities.people, enrolled, ~part)
                        )
    print(f"mAP {np.mean(precisions):.1%}, from {min(precisions):.1%} to {max(precisions):.1%}")
    for (count, name), each in shares.items():
        (strangers, own), worst = np.mean(each, axis=0), np.max(each, axis=0)[0]
        print(f"{count} people, {name}: matched strangers {strangers:.1%} (at worst {worst:.1%}), own {own:.1%}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
