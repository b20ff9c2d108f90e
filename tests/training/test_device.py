"""Choosing the device, with a mock of a GPU, and the cache's fingerprints."""

import pytest
import torch

from curvelens.models.bundle import runtime
from curvelens.models.errors import DeviceError
from curvelens.serving.settings import Settings
from curvelens.training.data import cache
from curvelens.training.engine.context import RunContext
from curvelens.training.engine.device import logger, prepare_device
from tests.pictures import cell


@pytest.fixture
def broken_gpu(monkeypatch):
    """It starts and holds tensors, and its first kernel fails."""

    def fail(*_):
        raise RuntimeError("CUDA error: no kernel image is available\nFor debugging consider passing a variable")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "set_device", lambda _: None)
    monkeypatch.setattr(torch, "ones", lambda *shape, device: torch.zeros(shape))
    monkeypatch.setattr(torch, "conv2d", fail)


def test_auto_falls_back_to_the_cpu_with_one_line(broken_gpu, monkeypatch):
    lines = []
    monkeypatch.setattr(logger, "warning", lambda line, *values: lines.append(line % values))
    assert prepare_device("auto").type == "cpu"
    assert lines == ["The GPU cannot run torch (CUDA error: no kernel image is available), so training uses the CPU."]


@pytest.mark.parametrize(("device", "processes"), [("cuda", "1"), ("auto", "2")])
def test_a_gpu_that_is_needed_is_never_swapped_for_the_cpu(broken_gpu, monkeypatch, device, processes):
    monkeypatch.setenv("WORLD_SIZE", processes)
    with pytest.raises(DeviceError, match=r"no kernel image.*--device cpu"):
        prepare_device(device)


@pytest.mark.parametrize("device", ["cpu", "auto"])
def test_a_teacher_stays_off_a_gpu_that_training_does_not_use(broken_gpu, monkeypatch, tmp_path, device):
    monkeypatch.setattr(runtime, "providers", lambda: pytest.fail("ONNX Runtime was asked for a GPU"))
    context = RunContext.open(Settings(home=tmp_path, device=device))
    assert context.load(context.bundle("malaria")).encoder.session.provider == runtime.CPU


def test_pixels_of_another_decoder_are_not_used_again(tmp_path, monkeypatch):
    (path := tmp_path / "cell.png").write_bytes(cell())
    first, again = (cache.Cache(tmp_path).pixels([path], (8, 8)).file for _ in range(2))
    monkeypatch.setattr(cache, "DECODER_VERSION", cache.DECODER_VERSION + 1)
    assert first == again != cache.Cache(tmp_path).pixels([path], (8, 8)).file
