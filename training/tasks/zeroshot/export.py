"""Exports an attribute network as a bundle, with the frozen image encoder that it was trained against."""

from pathlib import Path
from typing import Any

import numpy as np

from curvelens.models.bundle.manifest import Attributes, Metric
from curvelens.models.bundle.runtime import Session
from curvelens.models.nets.few_shot import FewShotEncoder
from curvelens.training.engine.export.bundle import finish_bundle, rescale_kernel
from curvelens.training.engine.export.graph import check_parity, export_graph, save_halved
from curvelens.training.tasks.fewshot.export import write_few_shot_encoder
from curvelens.training.tasks.zeroshot.training import AttributeTraining

_GRAPH = "attributes.onnx"


def write_zero_shot(trial: AttributeTraining, final: AttributeTraining, folder: Path) -> None:
    recipe, features, source = final.recipe, final.features, final.features.source
    learned = final.model.space.fixed_kernel
    kernel = rescale_kernel(learned, learned.points(features.outputs))
    graph = export_graph(final.model, source.attributes[0], ["embedding"], input_name="attributes")
    save_halved(graph, folder / _GRAPH)
    check_parity(final.model, Session(folder / _GRAPH), source.attributes)
    seen_bias, harmonic_mean = trial.seen_bias(kernel)
    attributes = Attributes(
        graph=_GRAPH,
        names=tuple(source.attribute_names),
        seen=tuple(np.array(source.class_names)[source.seen].tolist()),
        seen_bias=seen_bias,
        photo_bias=trial.photo_bias(kernel),
    )
    fields: dict[str, Any] = {"encoder": None}
    if features.extractor and features.head:
        encoder = FewShotEncoder(features.extractor, features.head, recipe.geometry)
        fields = write_few_shot_encoder(encoder, recipe.model, source.samples[~source.in_test].tolist(), folder)
    metrics = {"seen classes held out of a trial run": (Metric(name="harmonic mean", value=harmonic_mean),)}
    finish_bundle(folder, recipe, kernel, attributes=attributes, figures=metrics, **fields)
