"""Placing a label image on another voxel grid without resampling: by flips, axis swaps and a shift."""

from collections.abc import Iterator, Sequence

import numpy as np

from lvmesh.arrays import Floats, Voxels
from lvmesh.geometry.affine import compute_axis_lengths, is_oblique, rescale_axes
from lvmesh.readers.files import FileError
from lvmesh.readers.grid import Grid
from lvmesh.readers.limits import check_size
from lvmesh.readers.volumes.volume import Volume

MAX_MISALIGNMENT_VOXELS = 0.3
SAME_SPACING_TOLERANCE = 0.01


def find_index_transform(volume: Volume, grid: Grid) -> Floats:
    """Return the (4, 4) integer transform from the indices of `volume` to those of `grid`.

    Raises `FileError` unless the labels fill `grid`, or their header locates them as a crop of it.
    """
    for rank, transform in enumerate(_list_candidate_transforms(volume.grid.affine, grid.affine)):
        if (rounded := _round_transform(transform, volume.grid.shape)) is not None:
            low, high = _compute_bounds(rounded, volume.grid.shape)
            margins = np.concatenate([low, np.array(grid.shape) - 1 - high])
            # A smaller image with an unchanged origin was cropped without its header, or is of another scan.
            is_located = volume.may_be_cropped or (rank == 0 and rounded[:3, 3].any())
            if (margins >= 0 if is_located else margins == 0).all():
                return rounded
    raise FileError(
        volume.files[0],
        f"({_describe_grid(volume.grid)}) does not lie on the image's grid ({_describe_grid(grid)}): "
        "its size, spacing, position or orientation differs.",
    )


def copy_to_grid(labels: Voxels, transform: Floats, grid: Grid) -> Voxels:
    """Return (frame, k, j, i) `labels` on `grid`, by the `transform` of `find_index_transform`."""
    source_axes = np.abs(transform[:3, :3]).argmax(axis=1)
    low, high = _compute_bounds(transform, labels.shape[:0:-1]).astype(int)
    flipped_axes = tuple(np.flatnonzero(transform[:3, :3].sum(axis=1) < 0))
    if np.array_equal(transform, np.eye(4)) and labels.shape[:0:-1] == tuple(grid.shape):
        return labels
    placed = np.zeros((len(labels), *grid.shape[::-1]), labels.dtype)
    placed.T[tuple(map(slice, low, high + 1, strict=True))] = np.flip(
        labels.T.transpose(*source_axes, 3), tuple(map(int, flipped_axes))
    )
    return placed


def find_enclosing_grid(volumes: Sequence[Volume]) -> Grid | None:
    """Return the smallest grid that contains `volumes`, if they are different crops of one voxel lattice."""
    affine, bounds = volumes[0].grid.affine, []
    for volume in volumes:
        transform = _round_transform(np.linalg.solve(affine, volume.grid.affine), volume.grid.shape)
        if transform is None:
            return None
        bounds.append(_compute_bounds(transform, volume.grid.shape))
    lows, highs = np.array(bounds).swapaxes(0, 1)
    if not lows.any() and not (volumes[0].may_be_cropped and np.ptp(highs, axis=0).any()):
        return None
    shape = tuple((highs.max(axis=0) - lows.min(axis=0) + 1).astype(int).tolist())
    check_size((*shape, len(volumes)), "The union of the label images")
    return Grid(shape, np.column_stack([affine[:, :3], affine @ [*lows.min(axis=0), 1]]))


def _list_candidate_transforms(label_affine: Floats, image_affine: Floats) -> Iterator[Floats]:
    """Yield transforms from label indices to image indices, the most reliable first."""
    yield np.linalg.solve(image_affine, label_affine)
    if is_oblique(label_affine) and is_oblique(image_affine):
        return
    # An axis-aligned header is a placeholder, of which at most the spacing can be compared.
    label_mm, image_mm = compute_axis_lengths(label_affine), compute_axis_lengths(image_affine)
    has_unit_spacing = _is_same_spacing(label_mm, 1.0) or _is_same_spacing(image_mm, 1.0)
    if has_unit_spacing or _is_same_spacing(np.sort(label_mm), np.sort(image_mm)):
        # An editor that used a unit sform, such as ACDC's, has flipped the labels in those units.
        yield np.linalg.solve(rescale_axes(image_affine, 1.0), rescale_axes(label_affine, 1.0))
    if has_unit_spacing or _is_same_spacing(label_mm, image_mm):
        yield np.eye(4)


def _is_same_spacing(lengths: Floats, others: Floats | float) -> bool:
    return np.allclose(lengths, others, rtol=SAME_SPACING_TOLERANCE)


def _round_transform(transform: Floats, shape: Sequence[int]) -> Floats | None:
    """Return `transform` rounded to flips, swaps and an integer shift, or None if that misplaces a voxel."""
    rounded = np.rint(transform)
    error = np.abs(transform - rounded)[:3] @ np.append(np.subtract(shape, 1), 1)
    is_permutation = np.array_equal(rounded[:3, :3] @ rounded[:3, :3].T, np.eye(3))
    return rounded if is_permutation and error.max() <= MAX_MISALIGNMENT_VOXELS else None


def _compute_bounds(transform: Floats, shape: Sequence[int]) -> Floats:
    """Return (2, 3) the lowest and the highest transformed indices of an (i, j, k) `shape`."""
    return np.sort([transform[:3, 3], transform[:3] @ np.append(np.subtract(shape, 1), 1)], axis=0)


def _describe_grid(grid: Grid) -> str:
    spacing = " × ".join(f"{length:.3g}" for length in compute_axis_lengths(grid.affine))
    return f"{' × '.join(map(str, grid.shape))} voxels of {spacing} mm"
