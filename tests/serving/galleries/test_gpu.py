"""FAISS on a mock of a GPU."""

from unittest.mock import Mock

import faiss
import numpy as np
import pytest

from curvelens.models.geometry.kernels import named_kernel
from curvelens.serving.galleries.index import flat
from curvelens.serving.galleries.options import Query
from tests.people import as_items, on_the_sphere

VECTORS = on_the_sphere(20, 1)


@pytest.fixture
def to_gpu(monkeypatch):
    monkeypatch.setattr(faiss, "get_num_gpus", lambda: 1)
    monkeypatch.setattr(flat, "_gpu", object)
    copy = Mock(side_effect=lambda resources, number, index: faiss.clone_index(index))
    monkeypatch.setattr(faiss, "index_cpu_to_gpu", copy, raising=False)
    return copy


@pytest.mark.parametrize("device", ["auto", "cpu", "cuda"])
def test_a_gpu_is_taken_only_when_it_is_asked_for(service, to_gpu, device):
    service.galleries.create("g", "malaria")
    first, *_ = service.items.add_vectors("g", as_items(VECTORS))
    service.device = device  # Only now, so that the model stays on the CPU.
    assert service.search.by_query("g", Query(vectors=[VECTORS[0]])).results[0].hits[0].id == first.id
    assert to_gpu.called == (device == "cuda")


@pytest.mark.parametrize("failing", ["start", "add", "search"])
def test_a_gpu_that_fails_leaves_the_search_to_the_cpu(to_gpu, failing, caplog):
    fault = RuntimeError("CUDA error 209")
    to_gpu.side_effect = fault if failing == "start" else [Mock(**{f"{failing}.side_effect": fault})]
    index = flat.FlatIndex(named_kernel("sphere", "cosine"), VECTORS.shape[1], use_gpu=True)
    index.add(VECTORS, np.arange(len(VECTORS)))
    assert [index.search(VECTORS[3:4], 1, None)[0, 0] for _ in range(2)] == [3, 3]
    assert caplog.text.count("searched on the CPU") == 1
