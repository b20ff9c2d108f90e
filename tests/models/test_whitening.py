import torch

from curvelens.models.nets.whitening import class_means, whitening_matrix

SPREADS = torch.tensor([3.0, 0.1, 1.0], dtype=torch.float64)
SAMPLES = torch.randn(500, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(0)) * SPREADS


def test_a_power_of_one_half_gives_the_identity_covariance():
    whitened = SAMPLES @ whitening_matrix(SAMPLES, power=0.5, floor=0)
    torch.testing.assert_close(torch.cov(whitened.T), torch.eye(3, dtype=torch.float64))


def test_a_size_keeps_the_axes_of_largest_variance():
    assert whitening_matrix(SAMPLES, power=0, floor=0, size=2).abs().argmax(dim=0).tolist() == [2, 0]


def test_an_empty_class_has_a_mean_of_zero():
    means = class_means(torch.tensor([[1.0], [3.0], [5.0]]), torch.tensor([0, 0, 2]), classes=4)
    assert means.flatten().tolist() == [2, 0, 5, 0]
