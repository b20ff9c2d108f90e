"""The `fewshot` model beside its control, cosine prototypes on the same frozen backbone. Takes the public sets' folder.

That folder holds `cub` and `miniimagenet`. Embeddings are kept in the second argument, a data folder.
"""

import csv
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from benchmarks.harness import data_folder
from curvelens.models.images.sources import find_images
from curvelens.models.nets.extractor import Features
from curvelens.serving.galleries.classes.estimators import Examples, Points
from curvelens.serving.galleries.classes.rejection import OpenSetRejector
from curvelens.serving.service import Service
from curvelens.serving.settings import Settings
from curvelens.training.data.cache import Cache, fingerprint
from curvelens.training.engine.device import prepare_device
from curvelens.training.engine.evaluation import embed_files
from curvelens.training.tasks.fewshot.episodes import (
    Episode,
    Scorer,
    accuracies,
    cosine_prototypes,
    episodes,
    gallery_scorer,
)
from curvelens.training.tasks.fewshot.evaluation import FewShotSet

EPISODES, MOST_HEALTHY = 600, 30


def cut_stages(out: Path) -> Path:
    """Crop the cells of IML's `val` and `test` fields by stage. Its `train` fields were used to choose the head."""
    counts: Counter[str] = Counter()
    for part in () if out.exists() else ("val", "test"):
        folder = data_folder() / "fields" / "iml" / part
        rows = list(csv.DictReader((folder / "cells.csv").read_text().splitlines()))
        for place in np.random.default_rng(0).permutation(len(rows)):
            row = rows[place]
            counts[label := row["label"]] += 1
            if label != "difficult" and (label != "uninfected" or counts[label] <= MOST_HEALTHY):
                x, y, reach = float(row["x"]), float(row["y"]), 0.6 * float(row["diameter"])
                (out / label).mkdir(parents=True, exist_ok=True)
                cell = Image.open(folder / row["image"]).crop((x - reach, y - reach, x + reach, y + reach))
                cell.save(out / label / f"{part}-{place}.png")
    return out


def embedded(service: Service, model: str, paths: list[Path], cache: Path) -> Points:
    if not (file := cache / f"{fingerprint(paths, service.model(model).bundle.hash)}.npy").exists():
        np.save(file, embed_files(paths, lambda images: service.embed(model, images).results).embeddings)
    return service.model(model).kernel.restore(np.load(file))


def look_alikes(scorer: Scorer, points: Points, drawn: list[Episode]) -> float:
    """Return the open-set AUROC of the best score, with every second class enrolled and the rest as impostors."""
    areas = []
    for support, classes, queries, truth in drawn:
        for half in (0, 1):
            enrolled = classes % 2 == half
            best = scorer(points[support[enrolled]], classes[enrolled] // 2, points[queries]).max(axis=1)
            areas.append(np.mean(best[truth % 2 == half, None] > best[truth % 2 != half]))
    return float(np.mean(areas))


def kept_shares(service: Service, points: Points, drawn: list[Episode], unrelated: Points) -> tuple[float, float]:
    model, shares = service.model("fewshot"), []
    for support, classes, queries, _ in drawn:
        rejector = OpenSetRejector(Examples(model.kernel, points[support], classes, model.manifest.detail_from))
        shares.append([rejector.accepts(each, 0.5).mean() for each in (points[queries], unrelated)])
    own, others = np.mean(shares, axis=0)
    return own, 1 - others


def main(public: Path, home: Path) -> None:
    cache, shared = Settings(home=home).folder("cache"), data_folder()
    subjects = {
        "IML stages": FewShotSet(cut_stages(home / "stages"), None, "test"),
        "Grocery": FewShotSet(shared / "grocery", None, "test"),
        "miniImageNet": FewShotSet(public / "miniimagenet", None, "test", 40),
        "CUB": FewShotSet(public / "cub", shared / "splits" / "cub-fewshot", "test", 30),
    }
    features = Cache(cache, prepare_device("cpu"))
    with Service(Settings(home=home)) as service, torch.no_grad():
        model = service.model("fewshot")
        points = {name: embedded(service, "fewshot", each.paths, cache) for name, each in subjects.items()}
        cells = embedded(service, "fewshot", list(find_images([shared / "cells" / "test"]))[::8], cache)
        for name, subject in subjects.items():
            rivals = (gallery_scorer(model.kernel, model.manifest.detail_from), points[name])
            control = (cosine_prototypes, features.inputs(subject.paths, features.frozen(Features()), frozen=True)[:])
            print(f"{name}, {len(subject.paths):,} images")
            for trial, drawn in subject.trials(5, EPISODES).items():
                ours, theirs = (100 * accuracies(*each, drawn) for each in (rivals, control))
                margin = 1.96 * np.std(ours - theirs) / np.sqrt(len(drawn))
                fewer = 1 - (100 - ours.mean()) / (100 - theirs.mean())
                print(f"  {trial}: {ours.mean():.1f} against {theirs.mean():.1f} (±{margin:.1f}), errors {-fewer:+.0%}")
            areas = [look_alikes(*each, subject.all_at_once(5)[:5]) for each in (rivals, control)]
            print(f"  look-alikes: AUROC {areas[0]:.3f} against {areas[1]:.3f}")
            others = [each[:: 1 + len(each) // 300] for other, each in points.items() if other != name]
            unrelated = np.concatenate([*others, *[cells] * (name != "IML stages")])
            for ways, shots in ((None, 5), (3, 5), (3, 1)):
                drawn = (
                    list(episodes(subject.classes, ways=ways, shots=shots, count=100))
                    if ways
                    else subject.all_at_once(5)
                )
                kept, refused = kept_shares(service, points[name], drawn, unrelated)
                print(
                    f"  {ways or 'all'} classes of {shots}: {kept:.1%} kept, {refused:.1%} of unrelated photos refused"
                )
        stages = subjects["IML stages"]
        on_malaria = (
            gallery_scorer(service.model("malaria").kernel, None),
            embedded(service, "malaria", stages.paths, cache),
        )
        print(f"IML stages on the malaria encoder: {100 * accuracies(*on_malaria, stages.all_at_once(5)).mean():.1f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
