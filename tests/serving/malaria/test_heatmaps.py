import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from curvelens.serving.malaria.fields.heatmaps import (
    CANDIDATE,
    CELL_DIAMETER,
    RED_CELL,
    STRIDE,
    pad_field,
    read_maps,
    rotate_maps_180,
    unpad_maps,
)
from curvelens.serving.malaria.synthetic.field import scatter


def draw_maps(circles, side):
    centres = (np.arange(side // STRIDE) + 0.5) * STRIDE
    x, y, diameter = circles.T
    nearest = ((x - centres[None, :, None]) ** 2 + (y - centres[:, None, None]) ** 2).argmin(axis=2)
    dx, dy = x[nearest] - centres[None, :], y[nearest] - centres[:, None]
    heat = np.exp(-(dx**2 + dy**2) / 32)
    return np.stack([heat, dx / STRIDE, dy / STRIDE, np.log(diameter[nearest] / CELL_DIAMETER)], dtype=np.float32)


def test_a_faint_object_is_a_candidate_and_a_red_cell_is_found_once():
    maps = draw_maps(np.array([(21.3, 40.1, 20), (70.7, 90.2, 22)], np.float32), 128)
    objects = 0.3 * maps[:1]
    maps[0, 16:] = 0
    assert read_maps(np.concatenate([maps, objects])).class_id.tolist() == [RED_CELL, CANDIDATE]


@given(st.integers(0, 1000))
def test_maps_give_back_the_cells_that_were_drawn(seed):
    rng = np.random.default_rng(seed)
    centres = scatter(rng.uniform(4, 124, (60, 2)), 16)
    circles = np.column_stack([centres, rng.uniform(17, 23, len(centres))]).astype(np.float32)
    found = read_maps(draw_maps(circles, 128)).circles
    np.testing.assert_allclose(found[found[:, 0].argsort()], circles[circles[:, 0].argsort()], atol=1e-3)


@given(st.integers(1, 100), st.integers(1, 100))
def test_unpadding_keeps_exactly_the_field(height, width):
    field = np.ones((height, width, 3), np.uint8)
    maps = pad_field(field)[None, ::STRIDE, ::STRIDE, 0]
    inner = unpad_maps(maps, field)
    assert inner.all()
    assert inner.sum() == maps.sum()


def test_maps_turn_round_with_their_field():
    circles = np.array([(21.3, 40.1, 20), (70.7, 90.2, 22)], np.float32)
    upside_down = np.column_stack([128 - circles[:, :2], circles[:, 2]])
    np.testing.assert_allclose(rotate_maps_180(draw_maps(circles, 128)), draw_maps(upside_down, 128), atol=1e-4)
