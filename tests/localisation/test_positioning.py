import numpy as np
import pytest

from lvmesh.errors import InputError
from lvmesh.evidence.label_values import standardise_labels
from lvmesh.evidence.maps import Evidence
from lvmesh.localisation.circles import estimate_slice_shifts
from lvmesh.localisation.extent import find_best_run, find_end_slices, locate_base_mm, score_slices


@pytest.mark.parametrize(
    ("presence", "run"),
    [
        ([0, 1, 1, 1, 0], (1, 3)),
        ([0.9, 0.05, 1, 1, 1, 1], (2, 5)),  # the atrium, beyond a gap
        ([1, 1, 1, 0, 1, 1, 0], (0, 5)),  # one ruined slice in the middle
    ],
)
def test_extent_maximises_the_summed_presence(presence, run):
    assert find_best_run(score_slices(np.array(presence))) == run


@pytest.mark.parametrize(
    ("peak", "slice_probability", "last"),
    [(0.7, 0.7, 3), (0.9, 0.3, 3), (0.4, 0.9, 2), (0.6, 0.1, 2)],
    ids=["both agree", "sure pixels", "no likely pixel", "vetoed"],
)
def test_apical_cap_needs_pixel_and_slice_probability(peak, slice_probability, last):
    peaks, slice_probabilities = (
        np.array([[[1, 1], [1, 1], [1, 1], [0, cap]]]) for cap in (peak, slice_probability)
    )
    evidence = Evidence(peaks[..., None, None], slice_probabilities, np.zeros(2), np.ones(2))
    assert find_end_slices(evidence.presence, np.zeros(4, bool), gap_cost=1)[1].tolist() == [[2, last]]


def test_the_base_moves_continuously_with_the_top_slices_presence():
    presence = np.column_stack([np.linspace(0, 1, 101), np.ones((101, 3))])
    base = locate_base_mm(presence, find_best_run(score_slices(presence))[0], np.array([-5.0, 5, 15, 25, 35]))
    assert (base[0], base[-1]) == (5, -5)
    assert -0.5 < np.diff(base).min() <= np.diff(base).max() <= 0


def test_shifted_slice_is_distinguished_from_a_tilted_axis():
    z = np.arange(9) * 10.0
    centres = np.column_stack([100 + 0.2 * z, 80 - 0.1 * z])
    centres[3] += [9, 0]
    shifts = estimate_slice_shifts(centres, np.ones(9), z)
    assert np.allclose(shifts.mean(axis=0), 0)
    assert np.allclose(shifts[:, 0], [-1, -1, -1, 8, -1, -1, -1, -1, -1], atol=0.2)


@pytest.mark.parametrize("values", [(1, 2, 3), (3, 2, 1), (200, 85, 7), (2, 1, 0)])
def test_the_cavity_is_found_from_the_geometry(phantom, values):
    actual = standardise_labels(np.array([0, *values], np.uint8)[phantom.labels])
    assert np.array_equal(actual, np.where(phantom.labels == 3, 3 * bool(values[2]), phantom.labels))


def test_a_papillary_label_counts_as_cavity(phantom):
    labels = phantom.labels[:1].copy()
    y, x = np.argwhere(labels[0, 5] == 1).mean(axis=0).astype(int)
    labels[0, 5, y - 2 : y + 2, x - 2 : x + 2] = 4
    assert np.array_equal(standardise_labels(labels), phantom.labels[:1])


def test_labels_without_a_wall_are_refused(phantom):
    with pytest.raises(InputError, match="no cavity inside a wall"):
        standardise_labels((phantom.labels == 1).astype(np.uint8))
