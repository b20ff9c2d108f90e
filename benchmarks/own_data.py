"""Training on a user's own photos. Takes a folder with `cub`, `miniimagenet` and `cifar10`, as `experiment` does.

It measures the time from a folder to a served model, its accuracy beside a logistic regression, an epoch beside a
plain PyTorch loop, and memory at ten times the data.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import timm
import torch
from sklearn.linear_model import LogisticRegression
from torchvision import datasets
from torchvision.transforms import v2

from benchmarks.harness import CURVELENS, megabytes, server
from benchmarks.wide import linked, seconds
from curvelens.models.images.sources import find_images
from curvelens.models.nets.extractor import Features
from curvelens.serving.settings import Settings
from curvelens.training.engine.context import RunContext
from curvelens.training.engine.recipe import load_recipe
from curvelens.training.engine.run import Run
from curvelens.training.tasks.fewshot.data import class_folders


def from_folder_to_served(name: str, classes: list[list[Path]], folder: Path) -> None:
    """Train on thirty photos of each class, serve the model, and score it on up to thirty others."""
    shuffled = [list(np.random.default_rng(0).permutation(np.array(paths, object))) for paths in classes]
    train, test = ([path for paths in shuffled for path in paths[part]] for part in (slice(30), slice(30, 60)))
    linked(train, folder / "photos", by_class=True)
    with server(home := folder / "home") as running:
        began = time.perf_counter()
        for command in (
            ("train", "classify", "--data", folder / "photos", "--out", folder / "ours"),
            ("models", "add", folder / "ours"),
        ):
            subprocess.run([CURVELENS, *command, "--home", home], check=True, capture_output=True)
        running.client.classify("ours", test[:1])
        took = time.perf_counter() - began
        ours = np.mean(
            [
                each.label == path.parent.name
                for each, path in zip(running.client.classify("ours", test), test, strict=True)
            ]
        )
    cache = RunContext.open(Settings(home=home)).cache
    known, asked = (
        cache.inputs(paths, cache.frozen(Features(taps=(6, 9, 12))), frozen=True)[:] for paths in (sorted(train), test)
    )
    labels, truth = ([path.parent.name for path in paths] for paths in (sorted(train), test))
    plain, whole = (
        LogisticRegression(max_iter=2000).fit(known[:, :end], labels).score(asked[:, :end], truth)
        for end in (384, None)
    )
    print(f"{name}: served after {took:.0f} s, and {ours:.1%} of {len(test)} right")
    print(f"  logistic regression: {plain:.1%} on the last layer, {whole:.1%} with the taps too")


def one_epoch(images: list[Path], folder: Path) -> None:
    """Time ResNet-18 at 64 pixels. Our first epoch includes the audit and decoding, and each validates and saves."""
    linked(images, folder / "train", by_class=True)
    ends: list[float] = []

    def note_the_ends(doing: str, step: int, total: int) -> None:
        if doing.startswith("encoder") and step in (total // 2, total):
            ends.append(time.perf_counter())

    def plain() -> None:
        steps = [v2.Resize((64, 64)), v2.RandomHorizontalFlip(), v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]
        data = datasets.ImageFolder(folder / "train", v2.Compose(steps))
        optimiser = torch.optim.AdamW(
            (net := timm.create_model("resnet18", num_classes=len(data.classes))).parameters()
        )
        for pixels, labels in torch.utils.data.DataLoader(data, 64, shuffle=True, drop_last=True):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(net(pixels), labels).backward()
            optimiser.step()

    theirs, began = seconds(plain), time.perf_counter()
    recipe = load_recipe("classify", ["model.backbone=resnet18", "schedule.epochs=2", "data.val_share=0.001"])
    Run.plan(recipe, folder / "train", RunContext.open(Settings(home=folder / "home"), note_the_ends)).train()
    first, second = np.diff([began, *ends]) / theirs
    print(f"epochs of {len(images):,} images: {first:.2f} and then {second:.2f} of the plain loop's {theirs:.1f} s")


def peak_memory(images: list[Path], folder: Path) -> None:
    for part in (images[::10], images):
        linked(part, data := folder / str(len(part)), by_class=True)
        net = ("--set=model.backbone=cellnet", "--set=model.input_size=[96,96]", "--epochs=1")
        command = [CURVELENS, "train", "classify", "--data", data, "--out", f"{data}.model", *net, "--home", folder]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        peak = 0.0
        while process.poll() is None:  # Polled, because the child's ru_maxrss would include this process's peak.
            peak = max(peak, megabytes(process.pid, "VmHWM"))
            time.sleep(0.2)
        print(f"{len(part):,} images: a peak of {peak:.0f} MB" + ", and it failed" * bool(process.returncode))


def main(sets: Path) -> None:
    birds, cifar = class_folders(sets / "cub"), list(find_images([sets / "cifar10" / "train"]))
    subjects = {
        "ten warblers": [paths for name, paths in sorted(birds.items()) if "Warbler" in name][:10],
    }
    with tempfile.TemporaryDirectory() as scratch:
        for name, classes in subjects.items():
            from_folder_to_served(name, classes, Path(scratch, name))
        one_epoch(list(find_images([sets / "miniimagenet" / "train"]))[::12], Path(scratch, "epoch"))
        peak_memory(cifar[::3], Path(scratch, "memory"))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
