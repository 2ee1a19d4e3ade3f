import numpy as np
import pytest

import lvmesh
from lvmesh.anatomy.placement import Placement
from lvmesh.evidence.maps import Evidence
from lvmesh.geometry.stack import Stack
from lvmesh.localisation.apex import locate_apices_mm
from lvmesh.localisation.base import decide_base
from lvmesh.model.file import get_basal_weights

Z_MM = np.arange(12) * 10.0
STACK = Stack((12, 4, 4), (1.0, 1.0), Z_MM, np.eye(4), False)


def decide_from_presence(*phases, structure="left_ventricle", ignored_slice=None, base_first=True):
    """Each of `phases` lists the presence of the first slices. All later ones are ventricle."""
    presence = np.array([np.r_[values, np.ones(12 - len(values))] for values in phases]).clip(0.01, 0.99)
    inside = np.broadcast_to(
        presence[:, :: 1 if base_first else -1, None, None, None], (len(phases), 12, 1, 4, 4)
    )
    return decide_base(
        Evidence(inside, None, np.zeros(2), np.ones(2)),
        np.ones(presence.shape, bool),
        np.full(len(phases), 11),
        np.arange(len(phases), dtype=float),
        Placement(STACK, base_first, 0.0, np.zeros((12, 2))),
        np.arange(12) == ignored_slice,
        get_basal_weights(lvmesh.load_model(), "default", structure),
    )


@pytest.mark.parametrize("structure", ["left_ventricle", "right_ventricle"])
@pytest.mark.parametrize(
    ("ed", "es", "expected"),
    [
        ([0, 0], [0, 0, 0], (2, 3)),
        ([], [], (0, 0)),
        ([0, 0], [0, 0, 0, 1, 1, 1, 0], (2, 3)),
        ([0.9, 0, 0], [0, 0, 0, 0], (3, 4)),
    ],
    ids=["untrimmed", "trimmed", "one empty slice within", "a vessel above a gap"],
)
def test_basal_slices_match_the_evidence(structure, ed, es, expected):
    assert decide_from_presence(ed, es, structure=structure)[1].slices[0] == expected


def test_an_implausible_descent_is_shortened():
    ed_slice, es_slice = decide_from_presence([], [0, 0.4, 0.4, 0.4])[1].slices[0]
    assert ed_slice == 0 and es_slice <= 2


def test_choices_use_the_slice_indices_of_the_stack():
    assert decide_from_presence([0, 0], [0, 0, 0], base_first=False)[1].slices[0] == (9, 8)


def test_one_frame_has_one_basal_slice():
    base_mm, choices = decide_from_presence([0, 0])
    assert choices.slices[0] == (2,) and base_mm == pytest.approx([15], abs=1)


def test_an_uncertain_slice_gives_two_probable_choices():
    choices = decide_from_presence([0, 0], [0, 0, 0.5])[1]
    assert set(choices.slices[:2]) == {(2, 2), (2, 3)} and choices.probabilities[1] > 0.15


@pytest.mark.parametrize("seed", range(20))
def test_the_base_never_rises_and_never_starts_in_an_excluded_slice(seed):
    random = np.random.default_rng(seed)
    ignored_slice = random.integers(5)
    (ed_mm, es_mm), choices = decide_from_presence(
        *random.random((2, 6)).round(), ignored_slice=ignored_slice
    )
    assert es_mm >= ed_mm
    assert all(ed <= es and ignored_slice not in (ed, es) for ed, es in choices.slices)


@pytest.mark.parametrize(("wall_mm", "cap_mm"), [(5, 4), (14, 11.2)])
def test_apical_cap_thickness_scales_with_the_wall(wall_mm, cap_mm):
    radii = np.array([25, 24, 22, 18, 10.0])
    areas = np.pi * np.stack([radii, radii + wall_mm], axis=1)[None] ** 2
    ((inner, outer),) = locate_apices_mm(areas, np.array([[4, 4]]), Z_MM[:5], None)
    assert inner > 43 and outer - inner == pytest.approx(cap_mm, abs=0.5)


def test_apex_ends_before_the_next_empty_slice():
    radii = np.array([25, 24, 22, 18, 10.0, 0])
    areas = np.pi * np.stack([radii, (radii + 14) * (radii > 0)], axis=1)[None] ** 2
    ((inner, outer),) = locate_apices_mm(areas, np.array([[4, 4]]), Z_MM[:6], None)
    assert 41 < inner < outer - 6 and outer < 50
