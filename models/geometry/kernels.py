"""Kernels on the ball, their baselines and their flat controls: one interface for every task, and for serving.

An encoder's output goes through three forms. `points` are what the kernel compares: tangent vectors, for the ball.
`embed` turns those into what a graph gives out, whose plain order under `metric` is the kernel's own. `scores` gives
the kernel's value back from two embeddings. Below, s = <v, w> and D = |v − w|.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, cast

from array_api_compat import array_namespace

from curvelens.models.geometry import ball
from curvelens.models.geometry.arrays import TINY, Array, norm, squared_distances, unit

KernelName = Literal[
    "tangent", "rbf", "laplace", "generalised_laplace", "binomial", "geodesic", "indefinite", "euclidean", "cosine"
]
Entry = Literal["clip", "exp"]
Mean = Literal["ball", "tangent"]
SearchMetric = Literal["l2", "ip"]
Space = Literal["sphere", "poincare", "euclidean"]


@dataclass(frozen=True)
class Kernel(ABC):
    """In training, `xi` and `alpha` are tensors that learn."""

    curvature: float = 1.0
    entry: Entry = "clip"
    xi: Any = 1.0
    alpha: Any = 1.0

    space: ClassVar[Space] = "poincare"
    metric: ClassVar[SearchMetric] = "l2"
    positive_definite: ClassVar[bool] = True

    @abstractmethod
    def logits(self, v: Array, w: Array) -> Array:
        """For a softmax, between every row of `v` and every row of `w`."""

    def values(self, v: Array, w: Array) -> Array:
        """Most kernels are the exponential of their logit. A softmax of the values themselves could not be sharp."""
        return cast(Array, array_namespace(v).exp(self.logits(v, w)))

    @property
    def longest_output(self) -> float:
        """An encoder's output that is longer than this is clipped."""
        return math.inf if self.entry == "exp" else ball.RIM / math.sqrt(self.curvature)

    def points(self, x: Array) -> Array:
        if self.entry == "exp":
            return x  # log0(exp0(x)) is x, and would overflow on the way.
        return ball.log0(ball.clip(x, self.longest_output), self.curvature)

    def weights(self, w: Array) -> Array:
        """Free class weights, made fit to stand beside `points`."""
        return w

    def is_clipped(self, x: Array) -> Array:
        return cast(Array, norm(x)[..., 0] > self.longest_output)

    def mean(self, v: Array, kind: Mean = "ball") -> Array:
        """Of the points along the last axis but one."""
        return cast(Array, self.from_averaged(array_namespace(v).mean(self.to_averaged(v, kind), axis=-2), kind))

    def to_averaged(self, v: Array, kind: Mean) -> Array:
        """The form in which points are added up for a mean."""
        return ball.exp0(v, self.curvature) if kind == "ball" and self.space == "poincare" else v

    def from_averaged(self, z: Array, kind: Mean) -> Array:
        return ball.log0(z, self.curvature) if kind == "ball" and self.space == "poincare" else z

    def embed(self, v: Array) -> Array:
        return v

    def restore(self, embedding: Array) -> Array:
        """The points that `embed` was given."""
        return embedding

    def admits(self, embeddings: Array) -> Array:
        """For each, whether an index would rank it as the kernel does."""
        remade = self.embed(self.weights(self.restore(embeddings)))
        return cast(Array, (norm(remade - embeddings) <= 1e-2 * norm(embeddings) + 1e-5)[..., 0])

    def query(self, embedding: Array) -> Array:
        """What to ask an index of embeddings for."""
        return embedding

    def scores(self, queries: Array, stored: Array) -> Array:
        """The kernel's value between every pair of embeddings, in float64."""
        xp = array_namespace(queries, stored)
        v, w = (self.restore(xp.astype(each, xp.float64)) for each in (queries, stored))
        return cast(Array, self.values(v, w))

    def log_distance(self, scores: Array) -> Array:
        """Scores on a scale with no ends, on which a tail can be extended. Here, the logarithm of the distance."""
        xp = array_namespace(scores)
        return cast(Array, xp.log(-xp.log(xp.clip(scores, 1e-300, 1 - TINY))))

    def score_at(self, log_distance: float) -> float:
        return math.exp(-math.exp(log_distance))


class Rbf(Kernel):
    """exp(−ξD²)"""

    def logits(self, v: Array, w: Array) -> Array:
        return cast(Array, -self.xi * squared_distances(v, w))


class Laplace(Kernel):
    """exp(−ξD)"""

    def logits(self, v: Array, w: Array) -> Array:
        return cast(Array, -self.xi * (squared_distances(v, w) + TINY) ** 0.5)


class GeneralisedLaplace(Kernel):
    """exp(−ξD^2α), for 0 < α ≤ 1"""

    def logits(self, v: Array, w: Array) -> Array:
        return cast(Array, -self.xi * ((squared_distances(v, w) + TINY) ** self.alpha - TINY**self.alpha))


class Geodesic(Kernel):
    """exp(−ξd), with the ball's own distance d"""

    metric: ClassVar[SearchMetric] = "ip"

    def logits(self, v: Array, w: Array) -> Array:
        return cast(Array, -self.xi * ball.distances(v, w, self.curvature))

    def embed(self, v: Array) -> Array:
        return ball.to_lorentz(v, self.curvature)

    def restore(self, embedding: Array) -> Array:
        return ball.from_lorentz(embedding, self.curvature)

    def query(self, embedding: Array) -> Array:
        return ball.lorentz_query(embedding)


class _Unexponentiated(Kernel):
    """A kernel whose own value serves as the logit. ξ is then only the softmax's sharpness."""

    metric: ClassVar[SearchMetric] = "ip"

    def logits(self, v: Array, w: Array) -> Array:
        return cast(Array, self.xi * self.values(v, w))

    def log_distance(self, scores: Array) -> Array:
        return cast(Array, -scores)

    def score_at(self, log_distance: float) -> float:
        return -log_distance


class Tangent(_Unexponentiated):
    """s"""

    def values(self, v: Array, w: Array) -> Array:
        return cast(Array, v @ w.mT)


class Binomial(_Unexponentiated):
    """(1 − s)^−α, which is a kernel only while every |v| stays below 1"""

    LONGEST_POINT: ClassVar[float] = 0.95

    def values(self, v: Array, w: Array) -> Array:
        return cast(Array, (1 - v @ w.mT) ** -self.alpha)

    @property
    def longest_output(self) -> float:
        root = math.sqrt(self.curvature)
        return self.LONGEST_POINT if self.entry == "exp" else math.tanh(self.LONGEST_POINT * root) / root

    def points(self, x: Array) -> Array:
        return self.weights(super().points(x))

    def weights(self, w: Array) -> Array:
        return ball.clip(w, self.LONGEST_POINT)


class Indefinite(_Unexponentiated, Geodesic):
    """−cosh(√c d)"""

    positive_definite = False

    def values(self, v: Array, w: Array) -> Array:
        return cast(Array, -1 - ball.cosh_excess(v, w, self.curvature))


class _Flat(Kernel):
    """A control, which never enters the ball."""

    space: ClassVar[Space] = "euclidean"

    @property
    def longest_output(self) -> float:
        return math.inf

    def points(self, x: Array) -> Array:
        return x


class Euclidean(_Flat, Rbf):
    """exp(−ξ|x − y|²)"""


class Cosine(_Flat, _Unexponentiated):
    """<x, y> / (|x||y|)"""

    def values(self, v: Array, w: Array) -> Array:
        return cast(Array, unit(v) @ unit(w).mT)

    def points(self, x: Array) -> Array:
        return unit(x)

    def embed(self, v: Array) -> Array:
        return unit(v)

    def log_distance(self, scores: Array) -> Array:
        xp = array_namespace(scores)
        return cast(Array, xp.log(xp.clip(1 - scores, min=TINY)))

    def score_at(self, log_distance: float) -> float:
        return 1 - math.exp(log_distance)


class Stereographic(Cosine):
    """The cosine between projected points, from the embedding of `sphere.embed`, which is moved off the north pole."""

    space = "sphere"
    metric = "l2"

    def embed(self, v: Array) -> Array:
        return cast(Array, unit(v) - _north_pole(v))

    def restore(self, embedding: Array) -> Array:
        return cast(Array, embedding + _north_pole(embedding))


KERNELS: dict[str, type[Kernel]] = {
    "tangent": Tangent,
    "rbf": Rbf,
    "laplace": Laplace,
    "generalised_laplace": GeneralisedLaplace,
    "binomial": Binomial,
    "geodesic": Geodesic,
    "indefinite": Indefinite,
    "euclidean": Euclidean,
    "cosine": Cosine,
}


def named_kernel(space: Space, name: str, **parameters: Any) -> Kernel:
    return (Stereographic if space == "sphere" else KERNELS[name])(**parameters)


def _north_pole(like: Array) -> Array:
    xp = array_namespace(like)
    return cast(Array, xp.concat([xp.zeros_like(like[..., 1:]), xp.ones_like(like[..., :1])], axis=-1))
