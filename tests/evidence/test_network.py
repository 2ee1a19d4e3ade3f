import numpy as np
import pytest
from scipy import ndimage

from lvmesh.evidence.network import predict_evidence, select_test_time_augmentations
from lvmesh.evidence.views import Pose
from lvmesh.geometry.stack import Stack
from lvmesh.localisation.pose import find_pose
from lvmesh.model.networks import Networks

STACK = Stack((3, 200, 200), (1.0, 1.0), np.arange(3) * 10.0, np.eye(4), False)


def threshold_slices(slices):
    middle = slices[:, 1:2]
    return (middle / middle.max()).repeat(3, axis=1), np.ones((len(slices), 3), np.float32)


threshold_slices.metadata = {"numbers": ("has_cavity", "has_wall", "level")}
threshold_slices.get_convention_inputs = lambda convention: {}
NETWORKS = Networks(threshold_slices, threshold_slices, 128)


def draw_discs(x_mm, y_mm, radius_mm):
    y, x = np.indices(STACK.shape[1:])
    return np.broadcast_to((radius_mm + 0.5 - np.hypot(x - x_mm, y - y_mm)).clip(0, 1), (1, *STACK.shape))


@pytest.mark.parametrize(("septum_rad", "handedness"), [(0.0, 1), (2.0, -1)])
@pytest.mark.parametrize("x_mm", [110.0, 139.0], ids=["central", "past the closer fields"])
@pytest.mark.parametrize("frames", [1, 200], ids=["all variations", "one view"])
def test_all_views_give_the_same_disc_centre_and_area(septum_rad, handedness, x_mm, frames):
    poses = select_test_time_augmentations(
        Pose(np.array([103.0, 96.0]), septum_rad, handedness, True, 1.25), frames, 3
    )
    evidence = predict_evidence(draw_discs(x_mm, 85, 18), STACK, poses, NETWORKS, 2).evidence
    areas, centres = evidence.regions
    assert np.allclose(centres, [x_mm, 85], atol=0.15)
    assert np.allclose(areas, np.pi * 18**2, rtol=0.03)
    assert evidence.sample_points(np.array([0]), np.array([x_mm + 15.5]), np.array([85.0])) > 0.9


def test_sharp_candidate_is_preferred_to_a_larger_blurred_one():
    vague = ndimage.gaussian_filter(draw_discs(150, 150, 30), 9, axes=(2, 3))
    estimate = find_pose((draw_discs(45, 45, 22) + vague)[0], STACK, NETWORKS)
    assert np.allclose(estimate.pose.centre_mm, 45, atol=1)
