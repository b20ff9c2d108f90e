import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from curvelens.models.geometry import ball
from curvelens.models.geometry.kernels import KERNELS
from curvelens.models.losses.learned_kernel import Geometry, KernelHead, LearnedKernel

seeds = st.integers(0, 2**32 - 1)
curvatures = st.sampled_from([0.001, 0.01, 0.25, 1.0])
entries = st.sampled_from(["clip", "exp"])
every_kernel = pytest.mark.parametrize("name", KERNELS)


def outputs(seed, curvature, reach=1.3, count=24):
    """From the origin to `reach` times the ball's radius."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((count, 6))
    return x / np.linalg.norm(x, axis=1, keepdims=True) * rng.uniform(0, reach, (count, 1)) / math.sqrt(curvature)


def by_the_book(name, x, y, c, xi, alpha):
    """One pair of points inside the ball, as the paper writes it."""
    v, w = (math.atanh(math.sqrt(c * z @ z)) * z / math.sqrt(c * z @ z) for z in (x, y))
    s, gap = v @ w, math.dist(v, w)
    d = math.acosh(1 + 2 * c * (x - y) @ (x - y) / ((1 - c * x @ x) * (1 - c * y @ y))) / math.sqrt(c)
    return {
        "tangent": s,
        "rbf": math.exp(-xi * gap**2),
        "laplace": math.exp(-xi * gap),
        "generalised_laplace": math.exp(-xi * gap ** (2 * alpha)),
        "binomial": (1 - s) ** -alpha,
        "geodesic": math.exp(-xi * d),
        "indefinite": -math.cosh(math.sqrt(c) * d),
        "euclidean": math.exp(-xi * math.dist(x, y) ** 2),
        "cosine": x @ y / math.sqrt(x @ x * (y @ y)),
    }[name]


@every_kernel
@given(seed=seeds, curvature=curvatures)
def test_values_are_the_papers(name, seed, curvature):
    kernel, (x, y) = KERNELS[name](curvature, "clip", 0.7, 0.6), outputs(seed, 1, reach=0.7, count=8).reshape(2, 4, 6)
    expected = [[by_the_book(name, one, other, curvature, 0.7, 0.6) for other in y] for one in x]
    np.testing.assert_allclose(kernel.values(kernel.points(x), kernel.points(y)), expected, rtol=1e-4, atol=1e-6)


@every_kernel
@given(seed=seeds, curvature=curvatures, entry=entries, xi=st.floats(0.01, 10), alpha=st.floats(0.3, 1))
def test_gram_matrices_are_positive_definite_but_for_the_baseline(name, seed, curvature, entry, xi, alpha):
    kernel = KERNELS[name](curvature, entry, xi, alpha)
    points = kernel.points(outputs(seed, curvature))
    eigenvalues = np.linalg.eigvalsh(kernel.values(points, points))
    assert (eigenvalues[0] > -1e-7 * abs(eigenvalues).max()) == kernel.positive_definite


@every_kernel
@given(seed=seeds, curvature=curvatures, entry=entries)
def test_gradients_are_finite_at_zero_distance_at_the_origin_and_at_the_rim(name, seed, curvature, entry):
    space = LearnedKernel(Geometry(kernel=name, curvature=curvature, entry=entry, alpha=0.3))
    some, radius = outputs(seed, curvature, count=3), 1 / math.sqrt(curvature)
    edges = np.eye(6)[:4] * np.array([[0], [ball.RIM * radius], [radius], [3 * radius]])
    x = torch.tensor(np.vstack([some, some, edges]), dtype=torch.float32, requires_grad=True)
    points, head = space.kernel.points(x), KernelHead(6, 3)
    (space.kernel.logits(points, points).sum() + head(space.kernel, points).sum()).backward()
    gradients = [each.grad for each in (x, head.weight, *space.parameters()) if each.grad is not None]
    assert len(gradients) >= 3
    assert all(gradient.isfinite().all() for gradient in gradients)


@every_kernel
@given(seed=seeds, curvature=curvatures, entry=entries)
def test_torch_in_float32_agrees_with_numpy_in_float64(name, seed, curvature, entry):
    kernel, (x, y) = KERNELS[name](curvature, entry, curvature, 0.75), outputs(seed, curvature).reshape(2, 12, 6)
    exact = kernel.values(kernel.points(x), kernel.points(y))
    quick = kernel.values(*(kernel.points(torch.tensor(each, dtype=torch.float32)) for each in (x, y)))
    np.testing.assert_allclose(quick, exact, rtol=2e-3, atol=1e-3 * abs(exact).max())


@given(seed=seeds, curvature=curvatures)
def test_the_maps_undo_each_other_and_a_geodesic_is_never_shorter_than_twice_the_gap(seed, curvature):
    v = outputs(seed, curvature, reach=4)
    np.testing.assert_allclose(ball.log0(ball.exp0(v, curvature), curvature), v, atol=1e-6)
    np.testing.assert_allclose(ball.from_lorentz(ball.to_lorentz(v, curvature), curvature), v, atol=1e-6)
    assert np.all(ball.distances(v, v, curvature) >= 2 * np.linalg.norm(v[:, None] - v, axis=2) - 1e-5)


def test_curvature_changes_the_order_through_the_clip_and_not_through_the_exponential_map():
    x = outputs(0, 1, reach=0.99, count=200)

    def order(curvature, entry):
        kernel = KERNELS["rbf"](curvature, entry)
        return kernel.logits(kernel.points(x), kernel.points(x)).argsort(axis=1)

    assert np.array_equal(order(1, "exp"), order(0.01, "exp"))
    assert np.mean(order(1, "clip") != order(0.01, "clip")) > 0.5
    assert KERNELS["rbf"](4.0).is_clipped(x).tolist() == (np.linalg.norm(x, axis=1) > 0.4995).tolist()


def test_the_ball_mean_lies_nearer_the_origin_than_the_tangent_mean():
    kernel, v = KERNELS["rbf"](1.0), np.array([[3.0, 0], [0, 3.0]])
    assert kernel.mean(v, "tangent").tolist() == [1.5, 1.5]
    assert np.linalg.norm(kernel.mean(v, "ball")) == pytest.approx(math.atanh(math.tanh(3) / math.sqrt(2)))


def test_xi_and_alpha_start_as_set_and_stay_positive_definite():
    space = LearnedKernel(Geometry(kernel="generalised_laplace", xi=3, alpha=0.6))
    assert (space.fixed_kernel.xi, space.fixed_kernel.alpha) == pytest.approx((3, 0.6))
    space.raw_alpha.data.fill_(50)
    assert space.fixed_kernel.alpha <= 1
    with pytest.raises(ValueError, match="below 1"):
        Geometry(kernel="generalised_laplace", alpha=1.25)
