import numpy as np
from scipy.special import expit

from lvmesh.anatomy.placement import Placement
from lvmesh.evidence.maps import Evidence, EvidenceFeatures
from lvmesh.geometry.stack import Stack
from lvmesh.localisation.circles import build_mesh_from_circles

STACK = Stack((3, 81, 81), (1.0, 1.0), np.arange(3) * 10.0, np.eye(4), False)
RADII_MM = np.array([15.0, 25.0])


def detect_points(edge_mm):
    """Return the surface points of a tube whose evidence has edges of width `edge_mm`."""
    distance = np.hypot(*(np.indices(STACK.shape[1:]) - 40))
    rings = expit((RADII_MM[:, None, None] - distance) / edge_mm)
    inside = np.tile(rings / rings.max(axis=(1, 2), keepdims=True), (1, 3, 1, 1, 1)).astype(np.float32)
    evidence = Evidence(inside, None, np.zeros(2), np.ones(2))
    placement = Placement(
        STACK, base_first=True, septum_rad=0.0, shifts_mm=np.zeros((3, 2)), is_septum_detected=True
    )
    areas, centres = evidence.regions
    mesh = build_mesh_from_circles(placement, np.array([[-5.0, 26, 29]]), centres, areas, areas > 0)
    return EvidenceFeatures(evidence, evidence.presence, placement).detect(mesh, np.array([0]))


def test_blurred_edge_has_same_position_and_lower_weight():
    sharp, usual, blurred = (detect_points(edge_mm) for edge_mm in (0.4, 1.0, 3.0))
    assert np.allclose(blurred.target_mm, sharp.target_mm, atol=0.3)
    assert np.allclose(usual.weight, sharp.weight, rtol=0.01)
    assert 0.05 < blurred.weight.min() <= blurred.weight.max() < 0.2 * sharp.weight.min()
