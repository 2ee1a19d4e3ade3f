"""Reading label images, alone or on the grid of the scan that they were drawn on."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lvmesh.arrays import Voxels
from lvmesh.geometry.affine import Spacing, compute_axis_lengths
from lvmesh.geometry.cine import check_cine_size
from lvmesh.readers.files import (
    FileError,
    Paths,
    format_study_name,
    hash_contents,
    list_disk_paths,
    normalise_paths,
    open_study_files,
)
from lvmesh.readers.label_alignment import copy_to_grid, find_enclosing_grid, find_index_transform
from lvmesh.readers.label_checks import estimate_long_axis, has_interpolated_rim
from lvmesh.readers.limits import check_size
from lvmesh.readers.study import Study, build_provenance
from lvmesh.readers.volumes.reader import read_volume
from lvmesh.readers.volumes.selection import (
    filter_volume_files,
    is_same_grid,
    open_label_volumes,
    select_series,
)
from lvmesh.readers.volumes.sidecars import read_hints
from lvmesh.readers.volumes.volume import Volume, find_thickest_axis

WHOLE_NUMBER_TOLERANCE = 0.01
MAX_LABEL_VALUE = 65535
MAX_DISTINCT_VALUES = 256
MAX_MASK_OVERLAP = 0.1
"""The fraction of a mask that other structures' masks may cover. Frames of one structure overlap far more."""
MAX_AXIS_TILT_DEG = 40.0
RESAMPLING_ADVICE = "resample the original labels with nearest-neighbour interpolation."


def read_labels(path: Paths, *, image: Study | None = None, spacing_mm: Spacing | None = None) -> Study:
    """Return a study whose voxels are the label values at `path`: uint8, or uint16 if any is over 255.

    Several files are frames, unless they are binary masks of different structures. With `image`, the labels
    have its grid and geometry, and either one frame or as many as it has.
    """
    with open_study_files(paths := normalise_paths(path)) as files:
        if not (volume_files := filter_volume_files(files)):
            raise FileError(
                format_study_name(paths), "holds no NIfTI, NRRD or MetaImage file, which labels must be."
            )
        volume = _load_labels(open_label_volumes(volume_files), format_study_name(paths), image)
        if image is None:
            study = read_volume(_identify_slice_axis(volume), spacing_mm)
        else:
            study = _build_study_on_image(volume, image)
    if has_interpolated_rim(max(study.cine.voxels, key=np.count_nonzero)):
        raise FileError(
            volume.files[0],
            "was resampled by interpolating its label values, which left a rim of other labels around the "
            f"myocardium: {RESAMPLING_ADVICE}",
        )
    return study


def _load_labels(volumes: Sequence[Volume], study_name: str, image: Study | None) -> Volume:
    """Return `volumes` decoded, on one grid (that of `image`, if given) and with one numbering."""
    if sum(volume.frames > 1 for volume in volumes) == 1:
        volumes = [select_series(volumes, study_name, is_labels=True)]
    frame_count = sum(volume.frames for volume in volumes)
    for volume in volumes:
        check_cine_size(max(len(volumes), volume.frames), volume.slice_count)
    grid = image.grid if image else find_enclosing_grid(volumes)
    check_size((*(grid or volumes[0].grid).shape, frame_count), "The series of label images")
    if grid is None and not all(is_same_grid(volume, volumes[0]) for volume in volumes):
        return select_series(volumes, study_name, is_labels=True)  # Raises, and lists the files.
    decoded = []
    for volume in volumes:
        if grid is None:
            decoded.append(_replace_voxels(volume, _decode_labels(volume)))
        else:
            transform = find_index_transform(volume if image else replace(volume, may_be_cropped=True), grid)
            labels = copy_to_grid(_decode_labels(volume), transform, grid)
            decoded.append(_replace_voxels(replace(volume, grid=grid), labels))
    return select_series(_merge_structure_masks(_unify_segment_values(decoded)), study_name, is_labels=True)


def _build_study_on_image(volume: Volume, image: Study) -> Study:
    frame_count = len(image.cine.voxels)
    if volume.frames not in (1, frame_count):
        raise FileError(volume.files[0], f"has {volume.frames} frames, but the image has {frame_count}.")
    is_complete = volume.frames == frame_count
    cine = replace(
        image.cine,
        voxels=np.ascontiguousarray(image.grid.to_cine(volume.load())),
        times_ms=image.cine.times_ms if is_complete else None,
        phases=image.cine.phases if is_complete else volume.phases,
    )
    provenance = build_provenance(cine, volume.format, hash_contents(volume.files))
    return Study(cine, provenance, list_disk_paths(volume.files), image.grid)


def _replace_voxels(volume: Volume, voxels: Voxels) -> Volume:
    return replace(volume, frames=len(voxels), decode=lambda: voxels)


def _decode_labels(volume: Volume) -> Voxels:
    """Return the (frame, k, j, i) values of `volume` as uint8, or as uint16 if any is over 255."""
    values, file = volume.load(), volume.files[0]
    if values.dtype == np.uint8:
        return values
    labels = np.empty(values.shape, np.uint16 if np.nanmax(values, initial=0) > 255.5 else np.uint8)
    for frame, output in zip(values, labels, strict=True):
        frame = np.nan_to_num(frame)
        output[...] = np.clip(
            np.rint(frame) if frame.dtype.kind == "f" else frame.astype(int), 0, MAX_LABEL_VALUE
        )
        if np.abs(frame - output).max() > WHOLE_NUMBER_TOLERANCE:
            raise FileError(
                file,
                f"is not a label image: its values are not whole numbers from 0 to {MAX_LABEL_VALUE}. "
                f"If they were interpolated, {RESAMPLING_ADVICE}",
            )
    if labels.dtype == np.uint16 and np.count_nonzero(np.bincount(labels.ravel())) >= MAX_DISTINCT_VALUES:
        raise FileError(
            file,
            f"is not a label image: it has {MAX_DISTINCT_VALUES} or more different values. "
            f"If they were interpolated, {RESAMPLING_ADVICE}",
        )
    return labels


def _unify_segment_values(volumes: Sequence[Volume]) -> list[Volume]:
    """Renumber the named segments of `volumes` so that each name has the value of its first occurrence."""
    common_values: dict[str, int] = {}
    unified = []
    for volume in volumes:
        names = volume.segment_values
        matched_values = {common_values[name] for name in names if name in common_values}
        labels = volume.load()
        table = np.arange(max(int(labels.max(initial=0)), *names.values(), 0) + 1)
        for name, value in names.items():
            # A segment with a new name keeps its value, unless another segment of this file now has that.
            unused_value = max(*common_values.values(), *names.values(), 0) + 1
            table[value] = common_values.setdefault(name, unused_value if value in matched_values else value)
        is_unchanged = np.array_equal(table, np.arange(len(table)))
        table = table.astype(np.min_scalar_type(table.max()))
        unified.append(volume if is_unchanged else _replace_voxels(volume, table[labels]))
    return unified


def _merge_structure_masks(volumes: Sequence[Volume]) -> list[Volume]:
    """Combine one-hot channels, and files with one structure each, into label images numbered from 1."""
    groups = defaultdict(list)
    for volume in volumes:
        labels = _combine_masks(list(volume.load()[:, None]))
        volume = volume if labels is None else _replace_voxels(volume, labels)
        groups[read_hints(volume.files[0]).phase].append(volume)
    merged = []
    for group in groups.values():
        has_one_grid = all(
            is_same_grid(volume, group[0]) and volume.frames == group[0].frames for volume in group
        )
        labels = _combine_masks([volume.load() for volume in group]) if has_one_grid else None
        if labels is None:
            merged += group
        else:
            files = tuple(file for volume in group for file in volume.files)
            merged.append(_replace_voxels(replace(group[0], files=files), labels))
    order = {volume.files[0]: index for index, volume in enumerate(volumes)}
    return sorted(merged, key=lambda volume: order[volume.files[0]])


def _combine_masks(masks: Sequence[Voxels]) -> Voxels | None:
    """Return the label image of equally shaped `masks`, or None unless they are binary and disjoint.

    A mask that covers over half of the image is the background.
    """
    if not 2 <= len(masks) < MAX_DISTINCT_VALUES:
        return None
    labels, structure_count = np.zeros(masks[0].shape, np.uint8), 0
    for mask in masks:
        is_inside = mask > 0
        size = np.count_nonzero(is_inside)
        if size != np.count_nonzero(is_inside & (mask == mask.max())):
            return None
        if 0 < size <= mask.size / 2:
            if np.count_nonzero(labels[is_inside]) > MAX_MASK_OVERLAP * size:
                return None
            structure_count += 1
            labels[is_inside] = structure_count
    return labels if structure_count > 1 else None


def _identify_slice_axis(volume: Volume) -> Volume:
    """Return `volume` with the slice axis along the ventricle, if its voxel size does not identify one."""
    voxel_mm = compute_axis_lengths(volume.grid.affine)
    if volume.slice_axis is not None or find_thickest_axis(voxel_mm) is not None:
        return volume
    direction = estimate_long_axis(max(volume.load(), key=np.count_nonzero).T, voxel_mm)
    if direction is None:
        return volume
    tilt_deg = np.degrees(np.arccos(direction.max()))
    if tilt_deg > MAX_AXIS_TILT_DEG:
        concern = (
            f"The ventricle's long axis is {tilt_deg:.0f}° from the nearest axis of the label image: "
            "reslice the labels to short-axis planes."
        )
        volume = replace(volume, concerns=(*volume.concerns, concern))
    return replace(volume, slice_axis=int(direction.argmax()))
