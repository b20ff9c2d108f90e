import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from curvelens.serving.settings import Settings
from curvelens.training.engine.context import RunContext
from tests.flags import COLOURS, NAMES


@pytest.fixture(scope="session")
def feature_files(tmp_path_factory):
    folder, rng, classes = tmp_path_factory.mktemp("awa"), np.random.default_rng(0), np.arange(50).repeat(20)
    attributes = rng.random((50, 10)) ** 2
    features = (attributes - 0.3)[classes] @ rng.standard_normal((10, 40)) + rng.normal(0, 0.2, (1000, 40))
    places, held = np.arange(1, 1001), np.arange(1000) % 20 < 4
    parts = {
        "trainval": places[(classes < 40) & ~held],
        "test_seen": places[(classes < 40) & held],
        "test_unseen": places[classes >= 40],
    }
    names = np.array([[f"class {each}"] for each in range(50)], object)
    savemat(folder / "res101.mat", {"features": features.T, "labels": classes[:, None] + 1})
    savemat(
        folder / "att_splits.mat",
        {"att": attributes.T, "allclasses_names": names}
        | {f"{part}_loc": each[:, None] for part, each in parts.items()},
    )
    return folder


@pytest.fixture(scope="session")
def flags(tmp_path_factory):
    """In CUB's layout: each class is two colours, and its attributes say which."""
    folder, rng = tmp_path_factory.mktemp("flags"), np.random.default_rng(1)
    for each, colours in enumerate(COLOURS):
        (folder / "images" / f"flag{each}").mkdir(parents=True)
        for shot in range(8):
            pixels = colours.reshape(2, 1, 3).repeat(16, 0).repeat(32, 1) + rng.integers(-15, 16, (32, 32, 3))
            Image.fromarray(pixels.astype(np.uint8)).save(folder / "images" / f"flag{each}" / f"{each}_{shot}.png")
    np.savetxt(folder / "class_attribute_labels_continuous.txt", COLOURS)
    lists = {
        "classes": [f"{each + 1} flag{each}" for each in range(60)],
        "attributes": [f"{place + 1} {name}" for place, name in enumerate(NAMES)],
        "testclasses": [f"flag{each}" for each in range(50, 60)],
        "test_seen_PS": [f"flag{each}/{each}_0.jpg {each}" for each in range(50)],
    }
    for name, lines in lists.items():
        (folder / f"{name}.txt").write_text("\n".join(lines))
    return folder


@pytest.fixture
def context(tmp_path):
    return RunContext.open(Settings(home=tmp_path / "home"))
