"""The GPU's code path. It runs on the CPU everywhere, and on CUDA too wherever there is a GPU."""

import os
import subprocess
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest

from curvelens.models.bundle import runtime
from curvelens.models.bundle.backbones import Backbones
from curvelens.models.bundle.catalogue import BUILT_IN
from curvelens.models.bundle.folder import Bundle
from curvelens.models.errors import DeviceError
from curvelens.models.geometry.kernels import KERNELS
from curvelens.models.images.decode import load_pixels
from curvelens.serving.galleries.index.flat import FlatIndex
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


@pytest.fixture
def gpu(monkeypatch):
    """A CUDA that runs on the CPU, and has the fault that `gpu.fault` names."""
    gpu, real = SimpleNamespace(fault=None), runtime.onnxruntime.InferenceSession

    class OnCuda(real):
        def __init__(self, graph, options, **_):
            if gpu.fault == "start":
                raise RuntimeError("CUDA failure 35: the driver is too old\nat some line")
            super().__init__(graph, options, providers=[runtime.CPU])

        def get_providers(self):
            return [runtime.CPU if gpu.fault == "silent" else runtime.CUDA]

    def run_bound(session, batch):
        if gpu.fault == "run":
            raise RuntimeError("CUDA failure 209: no kernel image\nat some line")
        return [each * (1 + (gpu.fault == "wrong")) for each in session._session.run(None, {session._input: batch})]

    def open_on(graph, options, providers, **more):
        return (OnCuda if providers[0][0] == runtime.CUDA else real)(graph, options, providers=providers, **more)

    monkeypatch.setattr(runtime, "providers", lambda: [runtime.CUDA, runtime.CPU])
    monkeypatch.setattr(runtime, "_fell_back", threading.Event())
    monkeypatch.setattr(runtime.onnxruntime, "InferenceSession", open_on)
    monkeypatch.setattr(runtime.onnxruntime, "preload_dlls", lambda: None)
    monkeypatch.setattr(runtime.Session, "_run_bound", run_bound)
    monkeypatch.setattr(runtime, "half_session", lambda *_: None)
    return gpu


def malaria_on(device):
    bundle = Bundle.open(BUILT_IN / "malaria")
    return runtime.open_session(bundle, bundle.manifest.encoder, device)


def lines_about_cuda(caplog):
    return [line for line in caplog.messages if "CUDA" in line]


@pytest.mark.parametrize("fault", ["start", "silent", "run", "wrong"])
def test_a_gpu_that_fails_is_one_line_and_the_cpu_unless_it_was_asked_for(gpu, fault, caplog):
    gpu.fault = fault
    assert [malaria_on("auto").provider for _ in range(2)] == [runtime.CPU] * 2
    (line,) = lines_about_cuda(caplog)
    assert "\n" not in line
    with pytest.raises(DeviceError, match=r"^CUDA was asked for.*--device cpu\.$"):
        malaria_on("cuda")


def test_a_gpu_that_fails_later_hands_over_to_the_cpu_unless_it_was_asked_for(gpu, caplog):
    either, strict, on_cpu = map(malaria_on, ("auto", "cuda", "cpu"))
    pixels = np.load(BUILT_IN / "malaria" / "encoder.reference.npz")["pixels"]
    assert (either.provider, lines_about_cuda(caplog)) == (runtime.CUDA, [])
    gpu.fault = "run"
    for _ in range(2):
        assert np.array_equal(either.run(pixels)["embedding"], on_cpu.run(pixels)["embedding"])
    assert (either.provider, either.precision, len(lines_about_cuda(caplog))) == (runtime.CPU, on_cpu.precision, 1)
    with pytest.raises(DeviceError, match="no kernel image"):
        strict.run(pixels)


@pytest.mark.parametrize("k", [10, 2_500])
def test_an_index_keeps_filters_and_large_k_wherever_it_runs(k):
    vectors, allowed = clustered(300, 10, dimensions=32), np.arange(3000) % 10 != 0
    anywhere, plain = (FlatIndex(KERNELS["rbf"](), 32, use_gpu=each) for each in (True, False))
    for index in (anywhere, plain):
        index.add(vectors, np.arange(3000))
    assert set(anywhere.search(vectors[:1], k, None)[0]) == set(plain.search(vectors[:1], k, None)[0])
    assert allowed[anywhere.search(vectors[:1], k, allowed)].all()


def test_telemetry_is_off_before_the_runtime_loads_and_torch_never_meets_faiss():
    script = """
import os, sys
def watch(event, of):
    if event == "import" and of[0] == "onnxruntime":
        print(os.getenv("ORT_DISABLE_TELEMETRY"))
sys.addaudithook(watch)
import curvelens.training.experiments.grid, curvelens.training.engine.report.page
from curvelens.training.tasks.registry import TASKS, load_task
list(map(load_task, TASKS))
print("faiss" in sys.modules)
"""
    clean = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    assert (
        subprocess.run([sys.executable, "-c", script], env=clean, capture_output=True, text=True).stdout == "1\nFalse\n"
    )
