"""Reading a study from volume files of any format."""

from dataclasses import replace

import numpy as np

from lvmesh.errors import InputError, NoShortAxisStackError
from lvmesh.geometry.affine import Spacing, build_stack, check_spacing, rescale_axes, validate_spacing
from lvmesh.geometry.cine import Cine, check_cine_size, sanitise_voxels
from lvmesh.geometry.stack import Stack
from lvmesh.readers.description import Geometry, StudyDescription
from lvmesh.readers.files import FileError, hash_contents, list_disk_paths
from lvmesh.readers.grid import Grid
from lvmesh.readers.study import Study, ViewSet, build_provenance, describe_skipped_views
from lvmesh.readers.volumes.layout import check_layout
from lvmesh.readers.volumes.long_axis import read_volume_views
from lvmesh.readers.volumes.selection import Selection
from lvmesh.readers.volumes.volume import (
    Volume,
    explain_by_layout,
    find_shortest_axis,
    find_thickest_axis,
    has_placeholder_pixels,
    is_label_image,
    order_cine_axes,
)


def read_volumes(selection: Selection, spacing_mm: Spacing | None, with_views: bool) -> Study:
    """Read the scan of `selection`, and its long-axis views if `with_views`."""
    with explain_by_layout(selection.stack):
        _build_stack(selection.stack, spacing_mm)
    study = read_volume(selection.stack, spacing_mm)
    if is_label_image(study.cine.voxels):
        raise FileError(
            selection.stack.files[0], "is a label image, not a scan: `lvmesh fit` makes meshes from labels."
        )
    check_layout(study.cine.voxels)
    view_files = list_disk_paths(file for volume in selection.planes for file in volume.files)
    study = replace(study, files=study.files + view_files)
    if not with_views:
        return study.replace_views(
            (), describe_skipped_views(sum(plane.frames > 1 for plane in selection.planes))
        )
    view_set = read_volume_views(selection.planes, (), study.cine.stack)
    return study.replace_views(view_set.views, view_set.notes)


def read_volume(volume: Volume, spacing_mm: Spacing | None) -> Study:
    """Read `volume` as a short-axis stack. `spacing_mm` replaces the header's spacing."""
    grid, stack = _build_stack(volume, spacing_mm)
    cine = Cine(
        sanitise_voxels(grid.to_cine(volume.load())),
        stack,
        times_ms=volume.plausible_times_ms,
        concerns=_list_concerns(volume, stack, spacing_mm),
        phases=volume.phases,
        height_cm=volume.height_cm,
        weight_kg=volume.weight_kg,
    )
    notes = _list_notes(volume, spacing_mm)
    provenance = build_provenance(cine, volume.format, hash_contents(volume.files), notes=notes)
    grid = grid if volume.uneven_slice_mm is None else Grid.from_stack(stack)
    return Study(cine, provenance, list_disk_paths(volume.files), grid)


def describe_volumes(selection: Selection, spacing_mm: Spacing | None, with_views: bool) -> StudyDescription:
    """Describe the scan of `selection` from its header. A stack of several frames is not decoded.

    Raises `NoShortAxisStackError` if the third axis of a 3D file is time.
    """
    volume = selection.stack
    try:
        with explain_by_layout(volume):
            grid, stack = _build_stack(volume, spacing_mm)
        if volume.frames == 1:
            check_layout(grid.to_cine(volume.load()))
    except NoShortAxisStackError:
        raise
    except InputError as error:
        return StudyDescription(volume.format, problem=str(error))
    view_set = read_volume_views(selection.planes, (), stack) if with_views else ViewSet()
    return StudyDescription(
        volume.format,
        long_axis_views=len(view_set.views),
        geometry=Geometry(stack, volume.frames, volume.plausible_times_ms),
        notes=(*_list_notes(volume, spacing_mm), *view_set.notes),
        concerns=_list_concerns(volume, stack, spacing_mm),
    )


def _build_stack(volume: Volume, spacing_mm: Spacing | None) -> tuple[Grid, Stack]:
    """Return the grid of `volume` with its slice axis identified, and the checked stack."""
    shape, affine, axes = volume.grid.shape, volume.grid.affine, volume.axes
    if spacing_mm is not None:
        # The longest step is between slices, whether it was given last or in the file's order.
        requested_mm = validate_spacing(spacing_mm)
        thickest_axis = find_thickest_axis(requested_mm)
        axes = order_cine_axes(volume.slice_axis, find_shortest_axis(shape), thickest_axis)
        lengths = requested_mm.copy()
        lengths[list(axes)] = requested_mm[list(order_cine_axes(thickest_axis))]
        affine = rescale_axes(affine, lengths)
    check_cine_size(volume.frames, shape[axes[2]])
    stack = build_stack(affine[:, [*axes, 3]], [shape[axis] for axis in axes])
    if (slice_mm := volume.uneven_slice_mm) is not None:
        scale = 1 if spacing_mm is None else stack.slice_mm[1] / np.median(np.diff(slice_mm))
        stack = replace(stack, slice_mm=slice_mm * scale)
    check_spacing(stack)
    return replace(volume.grid, axes=axes), stack


def _list_concerns(volume: Volume, stack: Stack, spacing_mm: Spacing | None) -> tuple[str, ...]:
    if spacing_mm is not None:
        return volume.concerns
    concerns = (*volume.spacing_concerns, *volume.concerns)
    if not has_placeholder_pixels(stack.pixel_mm, stack.shape[1:], stack.oriented):
        return concerns
    placeholder = (
        f"The header's pixels of exactly 1 mm may be a placeholder, as the image would be only "
        f"{max(stack.shape[1:])} mm wide. Give the true spacing with --spacing."
    )
    return (*concerns, placeholder)


def _list_notes(volume: Volume, spacing_mm: Spacing | None) -> tuple[str, ...]:
    notes = (
        volume.spacing_notes if spacing_mm is None else ("The spacing was given, and replaces the header's.",)
    )
    notes += volume.notes
    if volume.frames > 2 and volume.plausible_times_ms is None:
        notes += ("The header has no true time step, so times and rates are left out.",)
    return notes
