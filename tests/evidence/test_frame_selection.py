import numpy as np
import pytest

from lvmesh.evidence.frame_selection import (
    find_outlying_images,
    select_interpolated_frames,
    select_required_images,
)

SLAB_MM = np.full(5, 10.0)


def select_images(cavity_mm2, log_odds_by_slice):
    """Return the (frame, slice) images that the network runs on, if both ventricles follow `cavity_mm2`."""
    frames, shape = select_interpolated_frames(len(cavity_mm2)), (len(cavity_mm2), 5, 2)
    areas_mm2 = np.broadcast_to(cavity_mm2[:, None, None], shape).copy()
    areas_mm2[frames] = (areas_mm2[frames - 1] + areas_mm2[frames + 1]) / 2
    is_inferred = np.ones(shape[:2], bool)
    log_odds = np.broadcast_to(np.array(log_odds_by_slice, float)[..., None], shape)
    is_inferred[frames] = select_required_images(frames, log_odds, areas_mm2, SLAB_MM)
    return is_inferred


def create_beat(frame_count, es_fraction=0.5):
    phases = np.interp(np.arange(frame_count) / frame_count, (0, es_fraction, 1), (0, np.pi, 2 * np.pi))
    return 1500 + 500 * np.cos(phases)


@pytest.mark.parametrize("frame_count", [1, 2, 19, 20, 21, 30])
def test_an_interpolated_frame_lies_between_two_inferred_frames(frame_count):
    frames = select_interpolated_frames(frame_count)
    assert set(frames - 1) | set(frames + 1) <= set(range(frame_count)) - set(frames)
    assert (len(frames) > 0) == (frame_count >= 20)


@pytest.mark.parametrize("es_frame", [10, 11, 12, 13])
def test_es_and_uncertain_slices_are_always_inferred(es_frame):
    is_inferred = select_images(create_beat(30, es_frame / 30), [-5, 0.5, 5, 5, -5])
    assert is_inferred[es_frame, 1:4].all() and is_inferred[:, 1].all()
    assert not is_inferred[1:-1:2, [0, 4]].any() and is_inferred[1::2, 2].mean() < 0.4


def test_a_slice_is_inferred_where_it_leaves_the_ventricle():
    log_odds = np.full((30, 5), 5.0)
    log_odds[7:22, 0] = -5
    assert select_images(create_beat(30), log_odds)[[7, 21], 0].all()


def test_only_a_blank_or_misplaced_image_is_outlying():
    rng = np.random.default_rng(0)
    voxels = rng.normal(100 + np.arange(21)[:, None, None, None], 2, (21, 2, 128, 128))
    voxels[5, 0], voxels[9, 1] = 0, voxels[20, 1]
    frames = select_interpolated_frames(21)
    rows, slices = np.nonzero(find_outlying_images(frames, voxels))
    assert (frames[rows].tolist(), slices.tolist()) == ([5, 9], [0, 1])


def test_a_step_in_volume_is_inferred():
    cavity_mm2 = np.interp(np.arange(30), (0, 10, 16, 18, 29), (2000, 1000, 1050, 1900, 1950))
    is_inferred = select_images(cavity_mm2, [5] * 5)
    assert is_inferred[[15, 19]].all() and not is_inferred[[5, 23]].any()
