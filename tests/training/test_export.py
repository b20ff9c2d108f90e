from functools import partial

import numpy as np
import pytest
import torch
from scipy.special import expit

from curvelens.models.bundle.catalogue import BUILT_IN
from curvelens.models.bundle.runtime import Session
from curvelens.models.errors import ExportError
from curvelens.models.nets.classifier import Architecture, Classifier
from curvelens.training.engine.export import int8
from curvelens.training.engine.export.graph import check_parity, export_graph, run_all, save_halved
from curvelens.training.tasks.classify.export import check_int8_accuracy, fit_temperature
from tests.pictures import cell_image

CELLS = np.stack([cell_image(place, infected=place % 2).resize((64, 64)) for place in range(40)])
MALARIA = BUILT_IN / "malaria"


def test_a_timm_backbone_exports_as_one_file_and_parity_notices_a_difference(tmp_path):
    torch.manual_seed(0)
    model = Classifier(Architecture(backbone="resnet10t", space="euclidean", head="arcface"), 3).eval()
    save_halved(export_graph(model, CELLS[0], model.output_names), tmp_path / "graph.onnx")
    assert [path.name for path in tmp_path.iterdir()] == ["graph.onnx"]
    assert b"site-packages" not in (tmp_path / "graph.onnx").read_bytes()
    check_parity(model, Session(tmp_path / "graph.onnx"), CELLS)
    model.head.weight.data.neg_()
    with pytest.raises(ExportError, match="probabilities"):
        check_parity(model, Session(tmp_path / "graph.onnx"), CELLS)


def test_a_graph_that_did_not_fuse_is_dropped():
    plain = Session(MALARIA / "encoder.onnx")
    assert "fuse" in int8.reason_to_drop(plain.path, plain, CELLS, lambda *_: None)


def test_an_int8_graph_that_loses_accuracy_is_dropped():
    class Wiser(Session):
        def run(self, pixels):
            return {"probabilities": 1 - super().run(pixels)["probabilities"]}

    plain = Wiser(MALARIA / "encoder.onnx")
    labels = run_all(plain, CELLS)["probabilities"].argmax(axis=1)
    assert "loses" in int8.reason_to_drop(
        MALARIA / "encoder.int8.onnx", plain, CELLS, partial(check_int8_accuracy, labels)
    )


def test_calibration_recovers_known_odds():
    rng = np.random.default_rng(0)
    log_odds = rng.normal(0, 3, 50_000)
    labels = (rng.random(50_000) < expit(log_odds / 2)).astype(int)
    assert fit_temperature(np.outer(log_odds, (0, 1)), labels) == pytest.approx(2, rel=0.05)
