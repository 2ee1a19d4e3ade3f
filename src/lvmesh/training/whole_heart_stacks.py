"""Short-axis stacks resliced from labelled 3D whole-heart volumes, which show the valves at any offset."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import nibabel as nib
import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage
from scipy.spatial import ConvexHull

from lvmesh.arrays import Bools, Floats, Labels, Progress
from lvmesh.errors import InputError
from lvmesh.geometry.cine import Cine
from lvmesh.geometry.stack import CAVITY, RIGHT_VENTRICLE
from lvmesh.training.dataset import Selection, find_pairs
from lvmesh.training.scan import LabelledScan

LEFT_BLOOD, RIGHT_BLOOD, LEFT_ATRIUM = 1, 2, 3
"""Label values of HVSMR-2.0. Other values are other chambers and vessels."""
MIN_BASAL_AREA_FRACTION = 1 / 3
"""A ventricle's first slice is the first whose blood area is this fraction of its largest slice's."""
STACKS_PER_HEART = 20
SPACING_RANGE_MM = (8.0, 10.0)
TILT_SD_RAD = np.radians(6)
_ADULT_LENGTH_RANGE_MM = (72.0, 98.0)
_IMAGE_SIZE, _PIXEL_MM = 176, 1.3
_SLAB_OFFSETS_MM = (-2.7, -0.9, 0.9, 2.7)
_ABOVE_VALVE_MM, _BEYOND_APEX_MM = 35.0, 15.0
_TRABECULA_RADIUS_MM = 6.0
_LEFT_WALL_MM, _THIN_WALL_MM = 9.0, 3.0


@dataclass(frozen=True, eq=False)
class WholeHeart:
    """An isotropic volume. Points are (3,) voxel indices."""

    image: Floats
    labels: Labels
    affine: Floats

    @classmethod
    def from_files(cls, image_path: Path, labels_path: Path) -> WholeHeart:
        image, labels = (nib.Nifti1Image.from_filename(path) for path in (image_path, labels_path))
        heart = cls(np.asarray(image.dataobj, np.float32), np.asarray(labels.dataobj, np.uint8), image.affine)
        spacing_mm = image.header.get_zooms()
        if heart.image.shape != heart.labels.shape or len(spacing_mm) != 3 or np.ptp(spacing_mm) > 0.05:
            raise InputError(f"{image_path} must be an isotropic 3D volume of the same shape as its labels.")
        if not np.isin([LEFT_BLOOD, RIGHT_BLOOD, LEFT_ATRIUM], heart.labels).all():
            raise InputError(f"{labels_path} needs labels 1, 2 and 3: both ventricles and the left atrium.")
        return heart

    @property
    def voxel_mm(self) -> float:
        return float(np.linalg.norm(self.affine[:3, 0]))

    @cached_property
    def long_axis(self) -> tuple[Floats, Floats]:
        """The centre of the mitral valve, and the left ventricle's apex."""
        blood = self.labels == LEFT_BLOOD
        valve = np.argwhere(blood & (ndimage.maximum_filter(self.labels == LEFT_ATRIUM, 5))).mean(axis=0)
        points = np.argwhere(blood)
        distances = (points - valve) @ (points.mean(axis=0) - valve)
        return valve, points[distances > np.percentile(distances, 98)].mean(axis=0)

    @cached_property
    def wall_distance_mm(self) -> Floats:
        """Each voxel's distance beyond the approximate outer surface of the heart; negative within it."""
        from_left, from_any = (
            ndimage.zoom(ndimage.distance_transform_edt(~blood[::2, ::2, ::2]), 2, np.float32, order=1)
            for blood in (self.labels == LEFT_BLOOD, self.labels > 0)
        )
        step_mm = 2 * self.voxel_mm
        distances = np.minimum(step_mm * from_left - _LEFT_WALL_MM, step_mm * from_any - _THIN_WALL_MM)
        return np.asarray(distances[tuple(map(slice, self.image.shape))])


def read_whole_hearts(
    directory: Path, selection: Selection, progress: Progress
) -> Iterator[tuple[str, WholeHeart]]:
    """Yield each whole heart in `directory` that `selection` keeps, with its name."""
    pairs = [pair for pair in find_pairs(directory) if selection.is_selected(pair[0], selection.phase)]
    if not pairs:
        raise InputError(f"{directory} holds no selected whole heart: expected X.nii.gz beside X_gt.nii.gz.")
    for done, (name, image_path, labels_path) in enumerate(pairs, 1):
        yield name, WholeHeart.from_files(image_path, labels_path)
        progress("Preparing whole hearts", done, len(pairs))


def read_resliced_hearts(
    directory: Path, selection: Selection, seed: int, progress: Progress
) -> list[LabelledScan]:
    """Return augmented stacks of each whole heart in `directory` that `selection` keeps."""
    return [
        replace(scan, source=str(directory))
        for name, heart in read_whole_hearts(directory, selection, progress)
        for scan in reslice_heart(heart, name, STACKS_PER_HEART, augment=True, seed=seed)
    ]


def reslice_heart(
    heart: WholeHeart, name: str, count: int, *, augment: bool, seed: int = 0
) -> Iterator[LabelledScan]:
    """Yield `count` stacks with seeded offsets, spacings and tilts. They have no myocardium label.

    With `augment`, the heart is scaled to an adult's length, and every other stack gets bright fat.
    """
    for index in range(seed * count, (seed + 1) * count):
        random = np.random.default_rng([index, int(augment), *name.encode()])
        cine, labels = _sample_stack(
            heart, random, scale_to_adult=augment, add_fat=augment and index % 2 == 1
        )
        yield LabelledScan(f"{name}/{index}", name, name, cine, labels[None], is_resliced=True)


def _sample_stack(
    heart: WholeHeart, random: np.random.Generator, *, scale_to_adult: bool, add_fat: bool
) -> tuple[Cine, Labels]:
    valve, apex = heart.long_axis
    length = float(np.linalg.norm(apex - valve))
    voxel_mm = random.uniform(*_ADULT_LENGTH_RANGE_MM) / length if scale_to_adult else heart.voxel_mm
    normal = (apex - valve) / length + random.normal(0, TILT_SD_RAD, 3)
    axes = np.linalg.qr(np.column_stack([normal, random.normal(size=(3, 2))]))[0][:, [1, 2, 0]]
    axes[:, 2] *= np.sign(axes[:, 2] @ normal)
    spacing_mm = random.uniform(*SPACING_RANGE_MM)
    first_mm = -_ABOVE_VALVE_MM + random.uniform(0, spacing_mm)
    slice_count = int((length * voxel_mm + _BEYOND_APEX_MM - first_mm) / spacing_mm) + 1
    steps = axes * [_PIXEL_MM, _PIXEL_MM, spacing_mm] / voxel_mm
    centre = np.argwhere(np.isin(heart.labels[::3, ::3, ::3], (LEFT_BLOOD, RIGHT_BLOOD))).mean(axis=0) * 3
    origin = centre + axes[:, 2] * ((valve - centre) @ axes[:, 2] + first_mm / voxel_mm)
    origin -= steps[:, :2].sum(axis=1) * _IMAGE_SIZE / 2

    def sample_slabs(volume: Floats | Labels, order: int) -> Floats:
        """Return (offset, slice, y, x) samples through the thickness of each slice."""
        shape = (slice_count, _IMAGE_SIZE, _IMAGE_SIZE)
        origins = (origin + axes[:, 2] * offset_mm / voxel_mm for offset_mm in _SLAB_OFFSETS_MM)
        return np.stack(
            [ndimage.affine_transform(volume, steps[:, ::-1], o, shape, order=order) for o in origins]
        )

    volume = _add_fat(heart, random) if add_fat else heart.image
    values = sample_slabs(heart.labels, 0)
    labels = np.zeros(values.shape[1:], np.uint8)
    for blood, value, fill in ((RIGHT_BLOOD, RIGHT_VENTRICLE, _close_gaps), (LEFT_BLOOD, CAVITY, _fill_hull)):
        fractions = (values == blood).mean(axis=0, dtype=np.float32)
        areas = fractions.sum(axis=(1, 2))
        for index in range(int((areas >= MIN_BASAL_AREA_FRACTION * areas.max()).argmax()), slice_count):
            region = ndimage.gaussian_filter(fractions[index], 1) > 0.45
            if region.sum() > 8:
                labels[index][fill(region)] = value
    to_volume = np.vstack([np.column_stack([steps, origin]), [0, 0, 0, 1]])
    affine = heart.affine @ to_volume * [*[voxel_mm / heart.voxel_mm] * 3, 1]
    return Cine.from_array(sample_slabs(volume, 1).mean(axis=0).T, affine=affine), labels


def _add_fat(heart: WholeHeart, random: np.random.Generator) -> Floats:
    """Return the image with an uneven bright layer around the heart: cines are not fat-suppressed."""
    shape = heart.image.shape
    depth_mm = ndimage.zoom(random.normal(3, 5, (7, 7, 7)), np.divide(shape, 7), np.float32, order=1)
    distance_mm = heart.wall_distance_mm
    opacity = (np.minimum(distance_mm, depth_mm - distance_mm) / 1.5).clip(0, 1) * (heart.image > 0)
    fat = float(np.median(heart.image[heart.labels == LEFT_BLOOD])) * random.uniform(0.7, 1.4)
    return np.asarray(heart.image + opacity * (fat - 0.7 * heart.image).clip(0))


def _fill_hull(region: Bools) -> Bools:
    """Return the convex hull of a (y, x) region: readers count papillary muscles as cavity."""
    points = np.argwhere(region)[:, ::-1]
    image = Image.new("1", region.shape[::-1])
    ImageDraw.Draw(image).polygon(points[ConvexHull(points, qhull_options="QJ").vertices].ravel().tolist(), 1)
    return np.asarray(image)


def _close_gaps(region: Bools) -> Bools:
    """Return a (y, x) region with its trabeculae filled in."""
    radius = _TRABECULA_RADIUS_MM / _PIXEL_MM
    dilated = ndimage.binary_fill_holes(ndimage.distance_transform_edt(~region) <= radius)
    return np.asarray(ndimage.distance_transform_edt(dilated) > radius)
