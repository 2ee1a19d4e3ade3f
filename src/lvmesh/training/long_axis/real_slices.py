"""Real short-axis images for the long-axis networks: backgrounds, labelled examples and artefacts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from lvmesh.anatomy.long_axis_regions import LEFT_CAVITY, MYOCARDIUM, RIGHT_CAVITY
from lvmesh.arrays import Bools, Floats, Labels, Voxels
from lvmesh.training.long_axis.flow_artefacts import PATCH_SIZE, extract_artefacts
from lvmesh.training.scan import LabelledScan

SLICE_SIZE, SLICE_PIXEL_MM = 208, 1.6
_CHESTS_PER_SCAN, _EXAMPLES_PER_SCAN = 4, 6
_MARGIN_MM = 6.0
_VENTRICLES = (LEFT_CAVITY, MYOCARDIUM, RIGHT_CAVITY)
"""A scan's standard label values are the same."""


class RealSlices(NamedTuple):
    """The first three are (n, SLICE_SIZE, SLICE_SIZE) uint8, with every image centred on its heart."""

    chests: Voxels
    """Images without their ventricles."""
    images: Voxels
    """Empty if no scan has all three structures labelled."""
    labels: Labels
    artefacts: Voxels
    """(n, PATCH_SIZE, PATCH_SIZE) float16. Empty if no scan is a cine."""


def extract_slices(scans: Sequence[LabelledScan], seed: int = 0) -> RealSlices:
    """Resample random labelled slices of `scans`."""
    rng, chests, images, labels = np.random.default_rng(seed), [], [], []
    for scan in scans:
        pixel_mm = np.array(scan.cine.stack.pixel_mm[::-1])
        indices = rng.permutation(np.argwhere(scan.labels.any(axis=(2, 3))))
        for frame, index in indices[:_CHESTS_PER_SCAN]:
            is_heart = scan.labels[frame, index] > 0
            chest = _remove_heart(scan.cine.voxels[frame, index].astype(np.float32), is_heart, pixel_mm)
            chests.append(_resample_image(chest, is_heart, pixel_mm))
        is_complete = [np.array_equal(np.unique(volume)[1:], _VENTRICLES) for volume in scan.labels]
        for frame, index in [pair for pair in indices if is_complete[pair[0]]][-_EXAMPLES_PER_SCAN:]:
            plane = scan.labels[frame, index]
            images.append(_resample_image(scan.cine.voxels[frame, index], plane > 0, pixel_mm))
            fractions = [_resample(plane == value, plane > 0, pixel_mm) for value in (0, *_VENTRICLES)]
            labels.append(np.argmax(fractions, axis=0))
    artefacts = [patch for scan in scans for patch in extract_artefacts(scan)]
    return RealSlices._make(
        [
            *(
                np.array(items, np.uint8).reshape(-1, SLICE_SIZE, SLICE_SIZE)
                for items in (chests, images, labels)
            ),
            np.array(artefacts, np.float16).reshape(-1, PATCH_SIZE, PATCH_SIZE),
        ]
    )


def _remove_heart(image: Floats, is_heart: Bools, pixel_mm: Floats) -> Floats:
    is_removed = ndimage.distance_transform_edt(~is_heart, pixel_mm) < _MARGIN_MM
    nearest = ndimage.distance_transform_edt(is_removed, return_distances=False, return_indices=True)
    return np.where(is_removed, ndimage.gaussian_filter(image[tuple(nearest)], 2), image)


def _resample_image(image: Voxels, is_heart: Bools, pixel_mm: Floats) -> Floats:
    resampled = _resample(image - float(image.min()), is_heart, pixel_mm)
    return np.asarray((255 * resampled / max(float(np.quantile(resampled, 0.995)), 1e-9)).clip(0, 255))


def _resample(image: Voxels, is_heart: Bools, pixel_mm: Floats) -> Floats:
    step = SLICE_PIXEL_MM / pixel_mm
    offset = np.argwhere(is_heart).mean(axis=0) - step * SLICE_SIZE / 2
    shape = (SLICE_SIZE, SLICE_SIZE)
    return np.asarray(ndimage.affine_transform(image.astype(np.float32), step, offset, shape, order=1))
