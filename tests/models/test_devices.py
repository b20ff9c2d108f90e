"""The GPU's code path. It runs on the CPU everywhere, and on CUDA too wherever there is a GPU."""

import os
import subprocess
import sys

import numpy as np
import pytest

from curvelens.models.bundle import runtime
from curvelens.models.bundle.backbones import Backbones
from curvelens.models.bundle.catalogue import BUILT_IN
from curvelens.models.bundle.folder import Bundle
from curvelens.models.geometry.kernels import KERNELS
from curvelens.models.images.decode import load_pixels
from curvelens.serving.galleries.index.exact import ExactIndex
from tests.people import clustered, crop

PROVIDERS = [runtime.CPU, *{runtime.CUDA} & set(runtime.providers())]


@pytest.mark.parametrize("provider", PROVIDERS)
@pytest.mark.parametrize("name", ["malaria", "reid", "fewshot"])
def test_half_precision_with_bound_tensors_passes_its_gate_and_no_other(name, provider, tmp_path, request):
    if name == "fewshot":
        request.getfixturevalue("backbone")
    bundle = Backbones(tmp_path).assembled(Bundle.open(BUILT_IN / name))
    graph, reference = bundle.path("encoder.onnx"), dict(np.load(bundle.path("encoder.reference.npz")))
    half = runtime.half_session(graph, provider, reference)
    pixels = np.stack([load_pixels(crop(who).read(), bundle.manifest.input_size) for who in range(2)])
    found, expected = (each.run(pixels)["embedding"] for each in (half, runtime.Session(graph)))
    assert (half.precision, half.provider) == ("float16", provider)
    assert np.linalg.norm(found - expected) < 0.02 * np.linalg.norm(expected)
    if name == "malaria":
        reference["float.embedding"] *= 1.03
        assert runtime.half_session(graph, provider, reference) is None


@pytest.mark.parametrize("k", [10, 2_500])
def test_an_index_keeps_filters_and_large_k_wherever_it_runs(k):
    vectors, allowed = clustered(300, 10, dimensions=32), np.arange(3000) % 10 != 0
    anywhere, plain = (ExactIndex(KERNELS["rbf"](), 32, use_gpu=each) for each in (True, False))
    for index in (anywhere, plain):
        index.add(vectors, np.arange(3000))
    assert set(anywhere.shortlist(vectors[:1], k, None)[0]) == set(plain.shortlist(vectors[:1], k, None)[0])
    assert allowed[anywhere.shortlist(vectors[:1], k, allowed)].all()


def test_telemetry_is_off_before_the_runtime_loads_and_torch_never_meets_faiss():
    script = """
import os, sys
def watch(event, of):
    if event == "import" and of[0] == "onnxruntime":
        print(os.getenv("ORT_DISABLE_TELEMETRY"))
sys.addaudithook(watch)
import curvelens.training.experiments.grid, curvelens.training.report.page
print("faiss" in sys.modules)
"""
    clean = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    assert (
        subprocess.run([sys.executable, "-c", script], env=clean, capture_output=True, text=True).stdout == "1\nFalse\n"
    )
