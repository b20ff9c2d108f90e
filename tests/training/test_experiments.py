import json

import numpy as np
import pytest
from scipy import stats

from curvelens.serving.settings import Settings
from curvelens.training.engine.context import RunContext
from curvelens.training.engine.recipe import as_overrides, load_recipe
from curvelens.training.experiments import grid
from curvelens.training.experiments.design import built_in_designs, conditions, load_design
from curvelens.training.experiments.summary import interval, write_summary
from tests.people import write_people
from tests.pictures import write_classes
from tests.processes import curvelens

BUDGETS = [
    (name, size) for name in built_in_designs() for size in ("small", "paper") if getattr(load_design(name), size)
]
BRIEF = ["schedule.epochs=1", "model.input_size=[32,32]", "model.pretrained=false"]


@pytest.fixture(scope="module")
def sets(tmp_path_factory, flags, feature_files):
    """A few drawn images in the layout of each public set."""
    folder = tmp_path_factory.mktemp("sets")
    write_classes(folder / "nih-malaria", each=2)
    for part, shots in (("train", range(7)), ("test", range(7, 9))):
        write_people(folder / "cifar10" / part, range(3), shots, "{who}/{shot}.jpg")
    for part, people in (("train", range(5)), ("val", range(5, 7)), ("test", range(7, 12))):
        write_people(folder / "miniimagenet" / part, people, range(7), "{who}/{shot}.jpg")
    for part, people, shots in (("train", range(1, 9), range(3)), ("query", [20, 21], [0]), ("test", [20, 21], [1])):
        write_people(folder / "market1501" / part, people, shots)
    (folder / "xlsa17").mkdir()
    for name, like in (("mnist", folder / "cifar10"), ("cub", flags), ("xlsa17/SUN", feature_files)):
        (folder / name).symlink_to(like)
    return folder


@pytest.fixture(scope="module")
def shared_context(tmp_path_factory):
    return RunContext.open(Settings(home=tmp_path_factory.mktemp("home")))


@pytest.mark.parametrize(("name", "size"), BUDGETS)
def test_arms_differ_in_one_key_alone(name, size):
    design = load_design(name)
    assert design.vary not in getattr(design, size).tune
    for condition in conditions(getattr(design, size)):
        recipes = [
            load_recipe(condition.recipe, as_overrides(condition.settings | {design.vary: arm})).model_dump()
            for arm in design.arms
        ]
        section, key = design.vary.split(".")
        assert [recipe[section].pop(key) for recipe in recipes] == design.arms
        assert all(recipe == recipes[0] for recipe in recipes)


@pytest.mark.parametrize(("name", "size"), BUDGETS)
def test_every_experiment_runs_briefly(sets, shared_context, name, size):
    design = load_design(name)
    budget = getattr(design, size)
    first, *others = budget.data.items()
    if first[0] == "fc100":
        first = ("miniimagenet", type(first[1])())
    data = dict([first, *((key, each) for key, each in others if each.recipe)])
    across = {key: values[-1:] for key, values in budget.across.items()}
    brief = budget.model_copy(update={"data": data, "across": across, "tune": {}, "seeds": 1, "episodes": 3})
    recipe, settings = load_recipe(budget.recipe), list(BRIEF)
    settings += ["episodes.per_epoch=2", "episodes.queries=2"] * (recipe.task == "fewshot")
    settings += ["model.backbone=test_vit"] * ("dino" in recipe.model.backbone)
    settings += ["model.backbone=resnet10t"] * ("resnet50." in recipe.model.backbone)
    last_arm = design.model_copy(update={"arms": design.arms[-1:]})
    results = grid.Grid(last_arm, brief, sets, shared_context, settings).run()
    assert all(0 <= arm.figures[0][each] <= 1 for (arm,) in results.conditions.values() for each in design.figures)


DESIGN = """
title = "A trial"
vary = "model.space"
arms = ["euclidean", "sphere"]
figures = ["accuracy"]
picture = "cifar10"
small = { recipe = "classify", data = { cifar10 = {} }, seeds = 2, tune = { "schedule.learning_rate" = [1e30, 0.01] } }
"""


def test_only_the_tuned_runs_see_the_test_part_and_none_runs_twice(sets, tmp_path, context, monkeypatch):
    (tmp_path / "trial.toml").write_text(DESIGN)
    design, tested, score = load_design(str(tmp_path / "trial.toml")), [], grid._test_metrics
    settings = ["model.backbone=cnn4", "model.input_size=[16,16]", "schedule.epochs=3"]

    def recording(run, count):
        if len(tested) == 3 and not (tmp_path / "stopped").exists():
            (tmp_path / "stopped").touch()
            raise KeyboardInterrupt
        tested.append((run.recipe.model.space, run.recipe.seed, run.recipe.schedule.learning_rate))
        return score(run, count)

    monkeypatch.setattr(grid, "_test_metrics", recording)
    with pytest.raises(KeyboardInterrupt):
        grid.Grid(design, design.small, sets, context, settings).run()
    results = grid.Grid(design, design.small, sets, context, settings).run()
    assert tested == [(space, seed, 0.01) for space in design.arms for seed in range(2)]

    table = write_summary("trial", design, design.small, results, {}, tmp_path / "here")
    options = ("--data", sets, "--out", tmp_path / "out", "--home", context.settings.home)
    done = curvelens("experiment", tmp_path / "trial.toml", *options, *(f"--set={each}" for each in settings))
    assert table in done.stdout
    assert json.loads((tmp_path / "out" / "trial.json").read_text()) == results.model_dump()
    assert len(list((tmp_path / "out").glob("*.png"))) == 2


def test_the_interval_is_students():
    values = np.array([1.0, 2.5, 2.0, 4.0])
    mean, margin = interval(values)
    assert (mean - margin, mean + margin) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())


def test_a_missing_set_is_named_with_the_way_to_get_it(tmp_path):
    assert "data get mnist" in curvelens("experiment", "disc", "--data", tmp_path, fails=True).stderr
