"""Whole-heart volumes with HVSMR's labels, converted to the regions that readers draw in long-axis views."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage

from lvmesh.anatomy.long_axis_regions import (
    AORTIC_ROOT,
    ATRIAL_OPENING_FRACTION,
    LEFT_ATRIUM,
    LEFT_CAVITY,
    MYOCARDIUM,
    RIGHT_ATRIUM,
    RIGHT_CAVITY,
)
from lvmesh.arrays import Bools, Floats, Progress, Voxels
from lvmesh.errors import InputError, LvmeshError
from lvmesh.model.file import Model
from lvmesh.options import Options
from lvmesh.pipeline import segment
from lvmesh.training.dataset import Selection
from lvmesh.training.long_axis.planes import OTHER_VESSELS, LabelledHeart, Landmarks
from lvmesh.training.whole_heart_stacks import read_whole_hearts

_LV, _RV, _LA, _RA, _AORTA, _PULMONARY_ARTERY, *_CAVAL_VEINS = range(1, 9)
"""HVSMR's label values."""
_ADULT_LENGTH_MM = 90.0
"""Each heart is treated as if its left ventricle were this long. All lengths below are at that scale."""
_CLOSING_MM = 9.0
"""Fills papillary muscles and trabeculae, which readers count as cavity."""
_MIN_WALL_MM = 4.0
_SEPTUM_QUANTILE = 0.15
"""Of the distances from the left cavity to the right one's surface, of which a third is septum."""
_AORTIC_ROOT_MM = 35.0
_SLICE_MM, _PIXEL_MM = 4.0, 1.4


def read_hearts(
    directory: Path, exclude: Sequence[str], model: Model, progress: Progress
) -> list[LabelledHeart]:
    """Read and convert each whole heart in `directory` whose name matches no pattern in `exclude`."""
    hearts = []
    for name, heart in read_whole_hearts(directory, Selection(exclude=exclude), progress):
        try:
            hearts.append(prepare_heart(heart.image, heart.labels, model))
        except LvmeshError as error:
            raise InputError(f"The whole-heart volume {name} cannot be used. {error}") from error
    return hearts


def prepare_heart(voxels: Voxels, labels: Voxels, model: Model) -> LabelledHeart:
    """Convert an isotropic volume and its HVSMR `labels`. The myocardium is model-labelled, by `model`."""
    landmarks = _find_landmarks(labels)
    grid = _Grid(_ADULT_LENGTH_MM / float(np.linalg.norm(landmarks.apex - landmarks.mitral)))
    model_cavity, model_wall = _segment_short_axis(voxels, landmarks, grid.voxel_mm, model)

    left_distance_mm = grid.measure_distance(labels == _LV)
    is_ventricular = left_distance_mm < grid.measure_distance(np.isin(labels, (_LA, _AORTA)))
    is_free = labels == 0
    cavity = (labels == _LV) | (model_cavity & is_free & is_ventricular & (left_distance_mm < _MIN_WALL_MM))
    cavity = grid.smooth(grid.close(cavity, _CLOSING_MM)) & is_free | (labels == _LV)
    depth_mm = grid.measure_distance(cavity)
    right = grid.smooth(grid.close(labels == _RV, _CLOSING_MM)) & (is_free | (labels == _RV))
    # The epicardium is faint beside dark fat, and short-axis slices do not resolve the apex. So the septum,
    # whose two sides the experts labelled, limits the wall's thickness.
    septum_mm = np.quantile(depth_mm[right & ~ndimage.binary_erosion(right)], _SEPTUM_QUANTILE)
    max_wall_mm = septum_mm * np.interp(
        grid.measure_radius(labels.shape, landmarks.apex), (15, 40), (0.7, 1.25)
    )
    wall = grid.smooth((model_wall | model_cavity) & (depth_mm < max_wall_mm) | (depth_mm < _MIN_WALL_MM))
    # The wall ends level with the valves, where an atrium or the aorta is as near as the cavity.
    wall &= is_free & is_ventricular & ~cavity

    regions = np.where(is_free | (labels == _RV), 0, OTHER_VESSELS).astype(np.uint8)
    regions[wall] = MYOCARDIUM
    regions[right & (~wall | (depth_mm > 2 * _MIN_WALL_MM))] = RIGHT_CAVITY
    regions[cavity] = LEFT_CAVITY
    regions[grid.remove_branches(labels == _LA, labels == _LV, 3.0)] = LEFT_ATRIUM
    # The caval veins' labels reach into the atrium's roof, where a reader sees no border.
    regions[grid.remove_branches(np.isin(labels, (_RA, *_CAVAL_VEINS)), labels == _RV, 7.0)] = RIGHT_ATRIUM
    is_root = grid.measure_radius(labels.shape, landmarks.aortic) < _AORTIC_ROOT_MM
    regions[(labels == _AORTA) & is_root] = AORTIC_ROOT
    return LabelledHeart((voxels / np.median(voxels[labels == _LV])).astype(np.float32), regions, landmarks)


@dataclass(frozen=True)
class _Grid:
    """Morphology with spherical elements, by distance transforms."""

    voxel_mm: float

    def measure_distance(self, mask: Bools) -> Floats:
        return np.asarray(ndimage.distance_transform_edt(~mask) * self.voxel_mm)

    def close(self, mask: Bools, radius_mm: float) -> Bools:
        margin = int(radius_mm / self.voxel_mm) + 1
        box = ndimage.find_objects(mask.astype(np.uint8))[0]
        is_outside = self.measure_distance(np.pad(mask[box], margin)) > radius_mm
        closed = mask.copy()
        closed[box] |= (self.measure_distance(is_outside) > radius_mm)[(slice(margin, -margin),) * 3]
        return closed

    def smooth(self, mask: Bools) -> Bools:
        return np.asarray(ndimage.gaussian_filter(mask.astype(np.float32), 2 / self.voxel_mm) > 0.5)

    def remove_branches(self, atrium: Bools, ventricle: Bools, margin_mm: float) -> Bools:
        """Open `atrium`. Its `ventricle` supports the element, so the corners at the valve are kept."""
        box = ndimage.find_objects((atrium | ventricle).astype(np.uint8))[0]
        radius_mm = ATRIAL_OPENING_FRACTION * self.measure_distance(~atrium[box]).max()
        cores, _ = ndimage.label(self.measure_distance(~(atrium | ventricle)[box]) > radius_mm)
        core = cores == np.bincount(cores[atrium[box] & (cores > 0)]).argmax()
        body = atrium.copy()
        body[box] &= self.measure_distance(core) < radius_mm + margin_mm
        return body

    def measure_radius(self, shape: tuple[int, ...], centre: Floats) -> Floats:
        squares = sum(
            (axis - at) ** 2 for axis, at in zip(np.indices(shape, sparse=True), centre, strict=True)
        )
        return np.asarray(np.sqrt(squares) * self.voxel_mm)


def _find_landmarks(labels: Voxels) -> Landmarks:
    def find_valve(ventricles: tuple[int, ...], neighbour: int) -> Floats:
        """The contact with the first of `ventricles` that has any: an artery can arise from either."""
        is_near = ndimage.binary_dilation(labels == neighbour, iterations=2)
        for ventricle in ventricles:
            if len(contact := np.argwhere(is_near & (labels == ventricle))):
                return np.asarray(contact.mean(axis=0))
        raise InputError(
            f"Label {neighbour} of a whole-heart volume touches none of the labels {ventricles}."
        )

    def find_apex(ventricle: int, base: Floats) -> Floats:
        points = np.argwhere(labels == ventricle)
        distances = np.linalg.norm(points - base, axis=1)
        return np.asarray(points[distances >= np.quantile(distances, 0.99)].mean(axis=0))

    mitral, tricuspid = find_valve((_LV,), _LA), find_valve((_RV,), _RA)
    aortic, pulmonary = find_valve((_LV, _RV), _AORTA), find_valve((_RV, _LV), _PULMONARY_ARTERY)
    return Landmarks(
        mitral,
        tricuspid,
        aortic,
        pulmonary,
        find_apex(_LV, mitral),
        find_apex(_RV, (tricuspid + pulmonary) / 2),
    )


def _segment_short_axis(
    voxels: Voxels, landmarks: Landmarks, voxel_mm: float, model: Model
) -> tuple[Bools, Bools]:
    """Return the cavity and the wall that `model` finds in a short-axis reslice, on the volume's grid."""
    spacing_mm = np.array([_PIXEL_MM, _PIXEL_MM, _SLICE_MM])
    shape = (144, 144, 32)
    matrix = landmarks.axes.T * spacing_mm / voxel_mm
    offset = landmarks.mitral - matrix @ [60, 72, 4]
    blurred = ndimage.gaussian_filter(voxels.astype(np.float32), 0.6)
    stack = ndimage.affine_transform(blurred, matrix, offset, shape, order=1)
    result = segment(stack[..., None], spacing_mm=tuple(spacing_mm), model=model, options=Options(phase="ed"))
    labels, inverse = result.labels.reshape(shape[::-1]).T, np.linalg.inv(matrix)
    cavity, wall = (
        ndimage.affine_transform(
            (labels == value).astype(np.float32), inverse, -inverse @ offset, voxels.shape, order=1
        )
        for value in (1, 2)
    )
    return cavity > 0.5, (cavity + wall > 0.5) & (cavity <= 0.5)
