import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from curvelens.models.geometry import sphere

vectors = arrays(np.float64, (4, 7), elements=st.floats(-50, 50))


@given(vectors)
def test_points_have_unit_norm(x):
    np.testing.assert_allclose(np.linalg.norm(sphere.project(x), axis=1), 1)


@given(vectors)
def test_the_textbook_inverse_undoes_the_projection(x):
    point = sphere.project(x)
    np.testing.assert_allclose(point[..., :-1] / (1 - point[..., -1:]), x, atol=1e-7)


@given(vectors, vectors)
def test_embedding_distance_is_the_chordal_distance(x, y):
    chordal = 4 * np.sum((x - y) ** 2, 1) / ((1 + np.sum(x**2, 1)) * (1 + np.sum(y**2, 1)))
    np.testing.assert_allclose(np.sum((sphere.embed(x) - sphere.embed(y)) ** 2, 1), chordal, atol=1e-12)
    np.testing.assert_allclose(np.sum(sphere.project(x) * sphere.project(y), 1), 1 - chordal / 2, atol=1e-12)


@given(vectors)
def test_numpy_and_torch_agree(x):
    np.testing.assert_allclose(sphere.project(torch.tensor(x)).numpy(), sphere.project(x), atol=1e-12)


@pytest.mark.parametrize("size", [0, 1e-20, 1e8])
def test_gradients_are_finite_at_the_poles(size):
    x = torch.full((2, 5), float(size), requires_grad=True)
    sphere.project(x).sum().backward()
    assert x.grad.isfinite().all()
