"""Runs an experiment's grid. Every run stores its checkpoints and scores, so a repeated command resumes."""

import json
import logging
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from curvelens.models.errors import DataError, NotFoundError, RecipeError
from curvelens.models.files import atomic_write
from curvelens.training.engine.context import RunContext
from curvelens.training.engine.predictions import Predictions
from curvelens.training.engine.recipe import as_overrides, load_recipe
from curvelens.training.engine.run import Run
from curvelens.training.experiments.design import Budget, Condition, Design, Settings, Value, combinations, conditions

Metrics = dict[str, float]

logger = logging.getLogger(__name__)


class Arm(BaseModel):
    """The results of one arm: its tuned settings, and in `figures` the test metrics of each seed."""

    value: Value
    tuned: Settings
    figures: list[Metrics]


class Results(BaseModel):
    conditions: dict[str, list[Arm]]
    seconds: float


@dataclass
class Grid:
    """All the runs of an experiment. `overrides` apply to every run, including the teacher's."""

    design: Design
    budget: Budget
    sets: Path
    context: RunContext
    overrides: Sequence[str] = ()
    _seconds: float = 0.0

    def run(self) -> Results:
        planned = list(conditions(self.budget))
        if missing := sorted({each.folder for each in planned if not (self.sets / each.folder).exists()}):
            advice = f"Run `curvelens data get {Path(missing[0]).parts[0]}`, or choose other sets with --only."
            raise NotFoundError(f"{self.sets} has no {', '.join(missing)}. {advice}")
        arms = {each.name: [self._arm(each, value) for value in self.design.arms] for each in planned}
        return Results(conditions=arms, seconds=self._seconds)

    def pictured(self, results: Results) -> dict[str, Predictions]:
        """Return each arm's validation predictions for the first seed, for the embedding plot."""
        pictured = {}
        for condition in (each for each in conditions(self.budget) if each.name == self.design.picture):
            for arm in results.conditions[condition.name]:
                (run := self._plan(condition, arm.tuned | {self.design.vary: arm.value})).load_best()
                pictured[f"{condition.name}: {arm.value}"] = run.pipeline.held_out()
        return pictured

    def _arm(self, condition: Condition, value: Value) -> Arm:
        """Tune on validation data, and score only the best settings on the test part."""
        own: Settings = {self.design.vary: value}
        tuned, *others = candidates = combinations(self.budget.tune)
        if others:
            seeds = range(self.budget.tuning_seeds)
            tuned = max(
                candidates,
                key=lambda each: sum(self._validation_score(self._plan(condition, each | own, seed)) for seed in seeds),
            )
        metrics = [self._test_scores(self._plan(condition, tuned | own, seed)) for seed in range(self.budget.seeds)]
        shown = " ".join(f"{100 * each[self.design.figures[0]]:.1f}" for each in metrics)
        logger.info("%s, %s: %s %s", condition.name, value, self.design.figures[0], shown)
        return Arm(value=value, tuned=tuned, figures=metrics)

    def _plan(self, condition: Condition, settings: Settings, seed: int = 0) -> Run:
        chosen: Settings = {"seed": seed, "data.seed": 0} | condition.settings
        if self.budget.teacher:
            chosen["teacher.model"] = str(self._teacher(condition))
        recipe = load_recipe(condition.recipe, [*as_overrides(chosen), *self.overrides, *as_overrides(settings)])
        return Run.plan(recipe, self.sets / condition.folder, self.context)

    def _teacher(self, condition: Condition) -> Path:
        """Train the teacher that all arms and seeds share. It has the same validation split as its students."""
        assert self.budget.teacher
        overrides = [*as_overrides(self.budget.teacher.set | {"data.seed": 0}), *self.overrides]
        run = Run.plan(load_recipe(self.budget.teacher.recipe, overrides), self.sets / condition.folder, self.context)
        if not (bundle := run.folder / "teacher").exists():
            self._test_scores(run)
            run.export(bundle)
        return bundle

    def _validation_score(self, run: Run) -> float:
        def work() -> Metrics:
            try:
                run.train()
            except RecipeError as error:
                if error.code != "diverged":
                    raise
                return {"score": -math.inf}
            *_, curve = run.load_best().values()
            kept = curve[-1:] if run.recipe.schedule.keep == "last" else curve
            return {"score": max(epoch["score"] for epoch in kept)}

        return self._cached(run.folder / "validation.json", work)["score"]

    def _test_scores(self, run: Run) -> Metrics:
        def work() -> Metrics:
            run.train()
            run.load_best()
            return _test_metrics(run, self.budget.episodes)

        return self._cached(run.folder / f"test-{self.budget.episodes}.json", work)

    def _cached(self, file: Path, work: Callable[[], Metrics]) -> Metrics:
        if not file.exists():
            began, metrics = time.monotonic(), work()
            with atomic_write(file) as draft:
                draft.write_text(json.dumps([metrics, time.monotonic() - began]))
        kept, seconds = json.loads(file.read_text())
        self._seconds += seconds
        return dict(kept)


def _test_metrics(run: Run, episodes: int) -> Metrics:
    if run.pipeline.test is None:
        raise DataError(f"An experiment cannot score this {run.recipe.task} model, which has no test metric.")
    return run.pipeline.test(episodes)
