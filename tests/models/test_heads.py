import math
from typing import get_args

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from curvelens.models.losses import margins
from curvelens.models.losses.heads import HeadName, build_head
from curvelens.models.nets.classifier import Architecture, Classifier

SCALE, MARGIN = 12.0, 0.4
PSI = {
    "cosface": lambda angle: math.cos(angle) - MARGIN,
    "arcface": lambda angle: (
        math.cos(angle + MARGIN) if angle < math.pi - MARGIN else math.cos(angle) - MARGIN * math.sin(MARGIN)
    ),
    "sphereface": lambda angle: (
        (-1) ** (k := int((1 + MARGIN) * angle / math.pi)) * math.cos((1 + MARGIN) * angle) - 2 * k
    ),
}


def batch(seed, size=12):
    torch.manual_seed(seed)
    return torch.randn(size, 3), torch.randint(4, (size,))


def slow_loss(points, weight, labels, psi=None):
    total = 0
    for point, label in zip(points.tolist(), labels.tolist(), strict=True):
        scores = [sum(a * b for a, b in zip(point, row, strict=True)) for row in weight.tolist()]
        if psi:
            scores = [s / math.hypot(*point) / math.hypot(*row) for s, row in zip(scores, weight.tolist(), strict=True)]
            scores[label] = psi(math.acos(scores[label]))
        total += math.log(sum(math.exp(SCALE * score) for score in scores)) - SCALE * scores[label]
    return total / len(labels)


@pytest.mark.parametrize("name", ["softmax", *PSI])
@pytest.mark.parametrize("seed", range(3))
def test_loss_matches_a_slow_reference(name, seed):
    points, labels = batch(seed)
    head = build_head(name, 3, 4, scale=SCALE, margin=MARGIN)
    expected = slow_loss(points, head.weight, labels, PSI.get(name))
    assert head.loss(points, labels).item() == pytest.approx(expected, rel=1e-4)


def test_broadface_moves_its_queue_with_the_class_weights():
    head = build_head("broadface", 3, 4, scale=SCALE, margin=MARGIN, queue_size=8)
    (old, old_labels), (new, new_labels) = batch(0), batch(1)
    then = head.weight.detach().clone()
    head.loss(old, old_labels)
    now = head.weight.data.add_(0.3 * torch.randn(4, 3))

    old, old_labels = old[-8:], old_labels[-8:]
    moved = [b + b.norm() / then[y].norm() * (now[y] - then[y]) for b, y in zip(old, old_labels, strict=True)]
    queue = slow_loss(torch.cat([torch.stack(moved), new]), now, torch.cat([old_labels, new_labels]), PSI["arcface"])
    expected = slow_loss(new, now, new_labels, PSI["arcface"]) + queue
    assert head.loss(new, new_labels).item() == pytest.approx(expected, rel=1e-4)


def test_broadface_queues_nothing_while_it_is_evaluated():
    head = build_head("broadface", 3, 4).eval()
    head.loss(*batch(0))
    assert head.points_seen == 0


@pytest.mark.parametrize("psi", [margins.cosface, margins.arcface, margins.sphereface])
@given(margin=st.floats(0, 1))
def test_margins_fall_with_the_angle_and_never_help(psi, margin):
    cosines = torch.linspace(0.01, math.pi - 0.01, 500, dtype=torch.float64).cos()
    held_back = psi(cosines, margin)
    assert (held_back.diff() <= 1e-9).all()
    assert (held_back <= cosines + 1e-9).all()


@pytest.mark.parametrize("name", get_args(HeadName))
@pytest.mark.parametrize("sign", [1, -1])
def test_gradients_are_finite_on_and_opposite_a_class(name, sign):
    head = build_head(name, 3, 4)
    points = (sign * head.weight.detach()).requires_grad_()
    head.loss(points, torch.arange(4)).backward()
    assert points.grad.isfinite().all()
    assert head.weight.grad.isfinite().all()


@pytest.mark.parametrize("name", get_args(HeadName))
def test_the_control_differs_by_the_projection_alone(name):
    def built(space):
        torch.manual_seed(0)
        return Classifier(Architecture(space=space, head=name, dropout=0.4, input_size=(16, 16)), 3)

    curved, flat = built("sphere"), built("euclidean")
    assert repr(curved) == repr(flat)
    assert curved.head.weight.shape[1] == flat.head.weight.shape[1] + 1
    torch.testing.assert_close(curved.neck.state_dict(), flat.neck.state_dict())
    pixels = torch.randint(256, (4, 16, 16, 3), dtype=torch.uint8)
    for model in (curved, flat):
        assert model.head.loss(
            model.points(model.vectors(model.backbone(pixels))), torch.tensor([0, 1, 2, 0])
        ).isfinite()


def test_the_papers_network_has_its_published_widths():
    paper = Architecture(backbone="resnet50_pruned", input_size=(32, 32), hidden_size=512, embedding_size=256)
    model = Classifier(paper, 10).eval()
    assert model.neck[0].weight.shape == (512, 8192)
    assert model(torch.zeros(2, 32, 32, 3, dtype=torch.uint8))[1].shape == (2, 257)
