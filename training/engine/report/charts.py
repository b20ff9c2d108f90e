"""Charts as PNG images, in colours that colour-blind people can tell apart."""

import base64
import io
from collections.abc import Mapping, Sequence
from itertools import cycle, product

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from curvelens.models.geometry import ball
from curvelens.models.geometry.arrays import norm
from curvelens.training.engine.predictions import MOST_HELD_OUT, Predictions

COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#000000")
_MARKERS = "o^sxD+v"
_MOST_IN_A_LEGEND, _LONGEST_NAME = 20, 24
_MAX_TANGENT_NORM = 1.5  # A PCA projection is scaled to it, which draws its farthest point at 0.9 of the radius.

matplotlib.rcParams.update({"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False})


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=100, metadata={"Software": None})
    return buffer.getvalue()


def data_url(figure: Figure) -> str:
    return "data:image/png;base64," + base64.b64encode(png(figure)).decode()


def curves(epochs: Sequence[Mapping[str, float]]) -> Figure:
    figure = Figure((9, 3.2), layout="constrained")
    loss, metrics = figure.subplots(1, 2)
    names = [name for name in epochs[-1] if name not in ("epoch", "score")]
    for name, colour in zip(names, cycle(COLOURS), strict=False):
        points = [(epoch["epoch"], epoch[name]) for epoch in epochs if name in epoch]
        (loss if name == "loss" else metrics).plot(*zip(*points, strict=True), ".-", color=colour, label=name)
    for axes, title in ((loss, "Training loss"), (metrics, "On validation data")):
        axes.set(title=title, xlabel="epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    metrics.legend(frameon=False)
    return figure


def embedding(held_out: Mapping[str, Predictions]) -> Figure:
    """Draw one scatter plot of held-out embeddings for each title."""
    figure = Figure((5.5 * len(held_out) + 1.8, 5.5), layout="constrained")
    for axes, (title, each) in zip(figure.subplots(1, len(held_out), squeeze=False)[0], held_out.items(), strict=True):
        _scatter(axes, each)
        axes.set_title(f"{title} ({'the disc' if _on_the_ball(each) else 't-SNE'})".strip())
    if len(classes := np.unique(each.truth)) <= _MOST_IN_A_LEGEND:
        names = [each.names[label][:_LONGEST_NAME] for label in classes.tolist()]
        figure.legend(axes.collections, names, loc="outside right center", frameon=False)
    return figure


def _scatter(axes: Axes, held_out: Predictions) -> None:
    kept = np.random.default_rng(0).permutation(len(held_out.truth))[:MOST_HELD_OUT]
    points, truth = held_out.points[kept], held_out.truth[kept]
    if held_out.kernel and _on_the_ball(held_out):
        axes.add_patch(Circle((0, 0), 1, fill=False, color="#777"))
        coordinates = _on_the_disc(points, held_out.kernel.curvature)
    else:
        coordinates = _t_sne(points)
    for label, (marker, colour) in zip(np.unique(held_out.truth), cycle(product(_MARKERS, COLOURS)), strict=False):
        x, y = coordinates[truth == label].T
        axes.scatter(x, y, s=28 if len(truth) < 300 else 9, c=colour, marker=marker, alpha=0.75)
    axes.set_aspect("equal", "datalim")
    axes.set_axis_off()


def _on_the_ball(held_out: Predictions) -> bool:
    return held_out.kernel is not None and held_out.kernel.space == "poincare"


def _on_the_disc(points: NDArray[np.float32], curvature: float) -> NDArray[np.float32]:
    """Return Poincaré disc coordinates. A ball of more than two dimensions is first reduced by PCA."""
    if points.shape[1] == 2:
        return np.asarray(ball.exp0(points, curvature) * curvature**0.5)
    flat = _pca(points, 2)
    return np.asarray(ball.exp0(flat * _MAX_TANGENT_NORM / norm(flat).max(), 1.0))


def _t_sne(points: NDArray[np.float32]) -> NDArray[np.float32]:
    from sklearn.manifold import TSNE

    if len(np.unique(points, axis=0)) < 8:
        return _pca(points, 2)
    layout = TSNE(perplexity=min(50, len(points) / 4), angle=0.6, max_iter=500, random_state=0)
    return np.asarray(layout.fit_transform(_pca(points, 50)))


def _pca(points: NDArray[np.float32], count: int) -> NDArray[np.float32]:
    left, singular_values, _ = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    flat = (left * singular_values)[:, :count]
    return np.asarray(np.pad(flat, ((0, 0), (0, max(0, 2 - flat.shape[1])))))
