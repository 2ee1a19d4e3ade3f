from itertools import product

import numpy as np
import pytest

from lvmesh.geometry.axis_order import StandardOrder
from lvmesh.geometry.cine import Cine
from lvmesh.geometry.stack import Stack

VOXELS = np.random.default_rng(0).random((2, 4, 5, 7))
Z_MM = np.array([0.0, 8, 18, 30])


def build_stored_cine(slice_step, y_step, x_step, transposed):
    voxels = VOXELS[:, ::slice_step, ::y_step, ::x_step]
    voxels, pixel_mm = (voxels.mT, (2.0, 1.5)) if transposed else (voxels, (1.5, 2.0))
    z_mm = np.abs(Z_MM[::slice_step] - Z_MM[::slice_step][0])
    return Cine(voxels, Stack(voxels.shape[1:], pixel_mm, z_mm, np.eye(4), False))


def locate_maximum_in_patient(cine):
    _, index, y, x = np.unravel_index(cine.voxels.argmax(), cine.voxels.shape)
    return cine.stack.transform_to_patient(
        np.r_[np.multiply((x, y), cine.stack.pixel_mm), cine.stack.slice_mm[index]]
    )


@pytest.mark.parametrize("form", list(product((1, -1), (1, -1), (1, -1), (False, True))), ids=str)
def test_standard_order_is_invariant_to_storage_order(form):
    cine, reference = build_stored_cine(*form), build_stored_cine(1, 1, 1, False)
    actual, expected = (StandardOrder.from_cine(item).reorder_cine(item) for item in (cine, reference))
    assert np.array_equal(actual.voxels, expected.voxels)
    assert actual.stack.pixel_mm == expected.stack.pixel_mm
    assert np.allclose(actual.stack.slice_mm, expected.stack.slice_mm)
    assert np.allclose(locate_maximum_in_patient(actual), locate_maximum_in_patient(cine))
