import numpy as np
from torch import nn

from curvelens.models.geometry.kernels import Euclidean
from curvelens.models.validation import Strict
from curvelens.training.data.folders import read_classes
from curvelens.training.engine.export.bundle import finish_bundle, write_encoder
from curvelens.training.engine.predictions import Predictions, predict
from curvelens.training.engine.settings import DataSettings, Recipe, Schedule
from curvelens.training.engine.task import Phase, Pipeline, Task


class ToyModel(Strict):
    backbone: str = "linear"
    input_size: tuple[int, int] = (8, 8)


class ToyRecipe(Recipe):
    data: DataSettings = DataSettings()
    model: ToyModel = ToyModel()
    schedule: Schedule = Schedule()
    target: float = 1.0


class ToyNet(nn.Linear):
    def forward(self, pixels):
        return super().forward(pixels.float().mean((1, 2)) / 255)


class ToyTraining:
    def __init__(self, recipe, examples, cache):
        self.recipe, self.model, self.epoch_size = recipe, ToyNet(3, 2), len(examples)
        self.paths, self.labels = [each.path for each in examples], [each.label for each in examples]
        self.pixels = cache.pixels(self.paths, recipe.model.input_size)[:]

    def batch(self, indices, rng):
        return (self.pixels[indices],)

    def loss(self, batch, progress):
        return (self.model(*batch) - self.recipe.target).square().mean()

    def validate(self):
        error = np.abs(predict(self.model, self.model, self.pixels) - self.recipe.target).mean()
        return {"error": error, "score": -error}

    def held_out(self):
        return Predictions.by_nearest(
            self.labels, self.paths, predict(self.model, self.model, self.pixels), Euclidean()
        )

    def write_bundle(self, folder):
        encoder = write_encoder(self.model, ["embedding"], self.pixels, self.pixels, lambda *_: None, folder)
        finish_bundle(
            folder, self.recipe, encoder=encoder, labels=(), space="euclidean", kernel="euclidean", metric="l2"
        )


def build(recipe, data, context):
    toy = ToyTraining(recipe, read_classes(data), context.cache)
    return Pipeline([Phase("toy", toy, recipe.schedule)], toy.write_bundle, toy.held_out)


TASK = Task(ToyRecipe, build)
