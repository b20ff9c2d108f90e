"""Kernels on the ball, their baselines and their flat controls: one interface for every task, and for serving.

An encoder's output goes through three forms. `points` are what the kernel compares: tangent vectors, for the ball.
`embed` turns those into what a graph gives out, whose plain order under `metric` is the kernel's own. `scores` gives
the kernel's value back from two embeddings. Below, s = <v, w> and D = |v − w|.
The tangent, RBF, Laplace and binomial kernels are those of Fang, Harandi and Petersson (2021, supplement, Table 6).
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
    """A similarity between points, with its embedding for search. In training, `xi` and `alpha` are tensors."""

    curvature: float = 1.0
    entry: Entry = "clip"
    xi: Any = 1.0
    alpha: Any = 1.0

    space: ClassVar[Space] = "poincare"
    metric: ClassVar[SearchMetric] = "l2"
    positive_definite: ClassVar[bool] = True

    @abstractmethod
    def logits(self, v: Array, w: Array) -> Array:
        """Return the softmax logit between every row of `v` and every row of `w`."""

    def values(self, v: Array, w: Array) -> Array:
        """Return the kernel's value for every pair of rows. By default it is the exponential of the logit."""
        return cast(Array, array_namespace(v).exp(self.logits(v, w)))

    @property
    def longest_output(self) -> float:
        """The norm above which an encoder's output is clipped."""
        return math.inf if self.entry == "exp" else ball.RIM / math.sqrt(self.curvature)

    def points(self, x: Array) -> Array:
        if self.entry == "exp":
            return x  # log0(exp0(x)) is x, and would overflow on the way.
        return ball.log0(ball.clip(x, self.longest_output), self.curvature)

    def weights(self, w: Array) -> Array:
        """Constrain unconstrained class weights to the kernel's domain, so that they can be compared with `points`."""
        return w

    def is_clipped(self, x: Array) -> Array:
        return cast(Array, norm(x)[..., 0] > self.longest_output)

    def mean(self, v: Array, kind: Mean = "ball") -> Array:
        """Average the points along the second-last axis, in the ball or in its tangent space."""
        return cast(Array, self.from_averaged(array_namespace(v).mean(self.to_averaged(v, kind), axis=-2), kind))

    def to_averaged(self, v: Array, kind: Mean) -> Array:
        """Map points to the coordinates in which they are averaged."""
        return ball.exp0(v, self.curvature) if kind == "ball" and self.space == "poincare" else v

    def from_averaged(self, z: Array, kind: Mean) -> Array:
        return ball.log0(z, self.curvature) if kind == "ball" and self.space == "poincare" else z

    def embed(self, v: Array) -> Array:
        return v

    def restore(self, embedding: Array) -> Array:
        """Return the points of these embeddings. It is the inverse of `embed`."""
        return embedding

    def admits(self, embeddings: Array) -> Array:
        """Say whether each vector is a valid embedding, which an index would rank as the kernel does."""
        remade = self.embed(self.weights(self.restore(embeddings)))
        return cast(Array, (norm(remade - embeddings) <= 1e-2 * norm(embeddings) + 1e-5)[..., 0])

    def query(self, embedding: Array) -> Array:
        """Return the vector to search an index with, for the neighbours of this embedding."""
        return embedding

    def scores(self, queries: Array, stored: Array) -> Array:
        """Return the kernel's value between every pair of embeddings, in float64."""
        xp = array_namespace(queries, stored)
        v, w = (self.restore(xp.astype(each, xp.float64)) for each in (queries, stored))
        return cast(Array, self.values(v, w))

    def log_distance(self, scores: Array) -> Array:
        """Map scores to an unbounded scale, on which impostor tails are extrapolated. By default, log(−log k)."""
        xp = array_namespace(scores)
        return cast(Array, xp.log(-xp.log(xp.clip(scores, 1e-300, 1 - TINY))))

    def score_at(self, log_distance: float) -> float:
        return math.exp(-math.exp(log_distance))


class Rbf(Kernel):
    """The Gaussian RBF kernel, exp(−ξD²), D being the distance between tangent vectors."""

    def logits(self, v: Array, w: Array) -> Array:
        return cast(Array, -self.xi * squared_distances(v, w))


class Laplace(Kernel):
    """The Laplace kernel, exp(−ξD), D being the distance between tangent vectors."""

    def logits(self, v: Array, w: Array) -> Array:
        return cast(Array, -self.xi * (squared_distances(v, w) + TINY) ** 0.5)


class GeneralisedLaplace(Kernel):
    """The generalised Laplace kernel, exp(−ξD^2α) for 0 < α ≤ 1, D being the distance between tangent vectors."""

    def logits(self, v: Array, w: Array) -> Array:
        return cast(Array, -self.xi * ((squared_distances(v, w) + TINY) ** self.alpha - TINY**self.alpha))


class Geodesic(Kernel):
    """The geodesic baseline, exp(−ξd), with the ball's own distance d."""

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
    """A kernel whose logit is ξ times its value, so that ξ is only the softmax's inverse temperature."""

    metric: ClassVar[SearchMetric] = "ip"

    def logits(self, v: Array, w: Array) -> Array:
        return cast(Array, self.xi * self.values(v, w))

    def log_distance(self, scores: Array) -> Array:
        return cast(Array, -scores)

    def score_at(self, log_distance: float) -> float:
        return -log_distance


class Tangent(_Unexponentiated):
    """The linear kernel in the tangent space, s."""

    def values(self, v: Array, w: Array) -> Array:
        return cast(Array, v @ w.mT)


class Binomial(_Unexponentiated):
    """The binomial kernel, (1 − s)^−α, which is positive definite only while every |v| is below 1."""

    LONGEST_POINT: ClassVar[float] = 0.95  # Keeps 1 − s at about 0.1 or more. A judgement.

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
    """The indefinite baseline, −cosh(√c d)."""

    positive_definite = False

    def values(self, v: Array, w: Array) -> Array:
        return cast(Array, -1 - ball.cosh_excess(v, w, self.curvature))


class _Flat(Kernel):
    """A Euclidean control, whose points are the encoder's outputs as they are."""

    space: ClassVar[Space] = "euclidean"

    @property
    def longest_output(self) -> float:
        return math.inf

    def points(self, x: Array) -> Array:
        return x


class Euclidean(_Flat, Rbf):
    """The Gaussian RBF kernel in flat space, exp(−ξ|x − y|²)."""


class Cosine(_Flat, _Unexponentiated):
    """The cosine similarity, <x, y> / (|x||y|)."""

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
    """The cosine between points on the sphere. Embeddings are those of `sphere.embed`: a point minus the pole."""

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
