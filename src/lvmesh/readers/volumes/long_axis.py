"""Long-axis cines in volume files."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from lvmesh.errors import InputError
from lvmesh.geometry.affine import PIXEL_RANGE_MM, compute_axis_lengths, is_oblique
from lvmesh.geometry.cine import check_cine_size, sanitise_voxels
from lvmesh.geometry.long_axis import NOT_PERPENDICULAR, LongAxisView, build_plane_affine, infer_registration
from lvmesh.geometry.stack import Stack
from lvmesh.readers.files import redact_file_names
from lvmesh.readers.study import ViewSet
from lvmesh.readers.volumes.layout import is_time_series
from lvmesh.readers.volumes.selection import is_same_grid, select_series
from lvmesh.readers.volumes.sidecars import remove_phase_words
from lvmesh.readers.volumes.volume import Volume, has_placeholder_pixels, is_label_image


def read_volume_views(
    volumes: Sequence[Volume],
    errors: Sequence[InputError],
    stack: Stack | None,
    pixel_mm: tuple[float, ...] | None = None,
) -> ViewSet:
    """Read each plane of `volumes` as a view of the heart in `stack`. `pixel_mm` replaces the headers'.

    Each unusable volume, and each of the `errors` of files that could not be opened, gives a note.
    """
    views: list[LongAxisView] = []
    used, errors = [], list(errors)
    for group in _group_frame_files(volumes):
        try:
            volume = select_series(group, "The long-axis view", is_labels=False)
            views += _read_planes(volume, stack, pixel_mm)
            used.append(volume)
        except InputError as error:
            errors.append(error)
    notes = [f"A long-axis file was left out. {redact_file_names(error)}" for error in errors]
    files = tuple(file for volume in used for file in volume.files)
    return replace(ViewSet.from_views(views, notes), format=used[0].format if used else "", files=files)


def _group_frame_files(volumes: Sequence[Volume]) -> Iterator[list[Volume]]:
    """Yield the files of each view: a cine, or its single frames on one grid. Single planes come first."""
    cines = [volume for volume in volumes if volume.frames > 1]
    groups = [[cine] for cine in cines]
    for volume in volumes:
        # Data sets keep copies of ED and ES beside a cine.
        if not any(is_same_grid(volume, cine) for cine in cines):
            is_frame = volume.slice_count == 1 or is_oblique(volume.grid.affine)
            group = next((group for group in groups if is_frame and is_same_grid(volume, group[0])), None)
            if group is None:
                groups.append([volume])
            else:
                group.append(volume)
    for group in sorted(groups, key=lambda group: group[0].slice_count if group[0].frames > 1 else 1):
        # Without a true orientation, several views can share one grid: 2ch_ED, 2ch_ES, 4ch_ED and 4ch_ES.
        names = [remove_phase_words(volume.files[0]) for volume in group]
        if set(Counter(names).values()) == {2}:
            pairs = list(zip(group, names, strict=True))
            yield from ([item for item, other in pairs if other == name] for name in dict.fromkeys(names))
        else:
            yield group


def _read_planes(
    volume: Volume, stack: Stack | None, pixel_mm: tuple[float, ...] | None
) -> list[LongAxisView]:
    """Return a view for each slice of `volume`, or one view if its third axis is time."""
    (x, y, z), shape, affine = volume.axes, volume.grid.shape, volume.grid.affine
    check_cine_size(volume.frames, volume.slice_count)
    if pixel_mm is None:
        pixel_mm = tuple(compute_axis_lengths(affine)[[x, y]].tolist())
        is_plausible = PIXEL_RANGE_MM[0] <= min(pixel_mm) and max(pixel_mm) <= PIXEL_RANGE_MM[1]
        if not is_plausible or has_placeholder_pixels(pixel_mm, (shape[x], shape[y]), is_oblique(affine)):
            raise InputError(
                f"Its pixel size of {pixel_mm[0]:.3g} × {pixel_mm[1]:.3g} mm is implausible or a placeholder:"
                f" {'correct its header' if stack else 'give the true one with --spacing'}."
            )
    plane_count = volume.slice_count if volume.frames > 1 else 1
    planes = [
        build_plane_affine(affine[:3, x], affine[:3, y], affine[:3, 3] + index * affine[:3, z])
        for index in range(plane_count)
    ]
    size_mm = np.array(pixel_mm, float) * [shape[x], shape[y]]
    is_registered = infer_registration(planes[plane_count // 2], size_mm, stack)
    if is_registered is None:
        raise InputError(f"By its header, its plane is {NOT_PERPENDICULAR}.")
    voxels = sanitise_voxels(volume.load_as_cine())
    if is_label_image(voxels):
        raise InputError("It is a label image, not a scan.")
    if volume.frames == 1 and not is_time_series(voxels[0]):
        raise InputError("It has one frame, but a view needs at least ED and ES.")
    return [
        LongAxisView(
            np.ascontiguousarray(frames),
            (pixel_mm[0], pixel_mm[1]),
            plane,
            volume.plausible_times_ms,
            is_registered=is_registered,
            slice_step_mm=float(affine[:3, z] @ plane[:3, 2]),
        )
        for frames, plane in zip(voxels.swapaxes(0, 1) if volume.frames > 1 else voxels, planes, strict=True)
    ]
