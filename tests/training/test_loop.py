import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from curvelens.models.errors import RecipeError
from curvelens.training.engine import checkpoint, loop
from curvelens.training.engine.recipe import load_recipe
from curvelens.training.engine.settings import Schedule
from curvelens.training.engine.step import learning_rate
from curvelens.training.tasks.classify.task import build
from curvelens.training.tasks.classify.training import ClassifierTraining
from tests.pictures import write_classes

SMALL = ["model.input_size=[16, 16]", "schedule.batch_size=16", "schedule.epochs=3"]


@pytest.fixture
def train(tmp_path, context):
    cells = write_classes(tmp_path / "cells")

    def train(name, *overrides, report=lambda *_: None, task=ClassifierTraining):
        recipe = load_recipe("malaria-cells", [*SMALL, *overrides])
        usual = build(recipe, cells, context).phases[0].trainable
        chosen = task(recipe, usual.classes, usual.net)
        loop.fit(chosen, recipe.schedule, tmp_path / name, seed=recipe.seed, device=torch.device("cpu"), report=report)
        return checkpoint.load(tmp_path / name)

    return train


@pytest.mark.parametrize("last_step", [5, 7])
def test_a_resumed_run_ends_exactly_as_an_uninterrupted_one(train, monkeypatch, last_step):
    def interrupt(_, step, total):
        if step == last_step:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "_SECONDS_BETWEEN_CHECKPOINTS", 0)
    stateful = ("model.head=broadface", "model.dropout=0.3")
    with pytest.raises(KeyboardInterrupt):
        train("broken.pt", *stateful, report=interrupt)
    steps = []
    resumed = train("broken.pt", *stateful, report=lambda _, step, total: steps.append(step))
    assert steps[0] == last_step
    torch.testing.assert_close(resumed["weights"], train("whole.pt", *stateful)["weights"], rtol=0, atol=0)


def test_the_best_epoch_is_kept_and_each_is_logged(train, tmp_path):
    scores, weights = iter([0.25, 0.75, 0.5]), []

    class Scripted(ClassifierTraining):
        def validate(self):
            weights.append(self.model.head.weight.detach().clone())
            return {"score": next(scores)}

    assert torch.equal(train("run.pt", task=Scripted)["best_weights"]["head.weight"], weights[1])
    logged = EventAccumulator(str(tmp_path / "run")).Reload().Scalars("val/score")
    assert [event.value for event in logged] == [0.25, 0.75, 0.5]


def test_a_run_that_diverges_stops(train):
    with pytest.raises(RecipeError, match="learning rate"):
        train("run.pt", "schedule.learning_rate=1e30")


def test_the_rate_drops_at_its_shares_of_the_run():
    schedule = Schedule(learning_rate=0.1, warmup_share=0, drops=(0.5, 0.75))
    assert [learning_rate(schedule, at) for at in (0.1, 0.5, 0.9)] == pytest.approx([0.1, 0.01, 0.001])


def test_a_wide_margin_is_eased_in_and_still_learns_the_classes(train):
    assert train("run.pt", "model.head=arcface", "model.margin=1", "schedule.epochs=25")["best_score"] > 0.8
