"""A result's papillary muscles: those that the user labelled, and elsewhere those that the image shows."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from lvmesh.anatomy.papillary import PapillaryMuscles
from lvmesh.anatomy.ventricle import Ventricle
from lvmesh.arrays import Labels
from lvmesh.evidence.papillary import find_counted_planes, find_muscle_pixels, locate_pixels
from lvmesh.geometry.cine import Cine
from lvmesh.geometry.stack import CAVITY
from lvmesh.readers import Study
from lvmesh.results.automatic import AutomaticSegmentation
from lvmesh.results.corrections import Correction, EditedLabels
from lvmesh.results.state import CorrectedState


def derive_muscles(
    study: Study, automatic: AutomaticSegmentation, state: CorrectedState, corrections: Sequence[Correction]
) -> PapillaryMuscles | None:
    """Return the muscles in every frame if they count as mass, else at ED and ES; None if unknown."""
    if not state.heart.chambers:
        return None
    labelled = automatic.labelled_muscles
    for edit in corrections:
        if isinstance(edit, EditedLabels) and edit.muscles is not None:
            later = PapillaryMuscles.from_planes(study.cine.voxels.shape[:2], edit.places, edit.muscles)
            labelled = labelled.merge(later) if labelled else later
    # After `fit` without an image, the study is the label image. Release 0.2 stored only JPEG crops.
    identity = study.provenance.get("identity")
    has_image = identity not in (None, (automatic.origin.given_labels or {}).get("identity"))
    frames = state.frame_numbers
    if state.options.papillary == "cavity":
        frames = [frame for frame in frames if frame in state.get_phases()]
    left = state.heart.left.select_frames([state.get_mesh_frame(frame) for frame in frames])
    return find_muscles(study.cine, left, frames, state.options.exclude_slices, labelled, has_image=has_image)


def find_muscles(
    cine: Cine,
    left: Ventricle,
    frames: Sequence[int],
    excluded: Collection[int],
    labelled: PapillaryMuscles | None,
    *,
    has_image: bool,
) -> PapillaryMuscles | None:
    """Return the muscles inside `left`, which has a mesh for each of the ascending cine `frames`."""
    is_known = np.zeros(cine.voxels.shape[:2], bool)
    is_known[frames] = True
    if labelled:
        pixels = labelled.pixels[np.isin(labelled.pixels[:, 0], frames)]
        in_mesh = np.column_stack([np.searchsorted(frames, pixels[:, 0]), pixels[:, 1:]])
        _, radius_mm, endo_mm = locate_pixels(left, in_mesh)
        # The mesh follows labels only to within a pixel. A correction can move it past a muscle.
        is_inside = find_counted_planes(left)[*in_mesh.T[:2]] & (
            radius_mm < endo_mm + max(cine.stack.pixel_mm)
        )
        labelled = PapillaryMuscles(labelled.is_known & is_known, pixels[is_inside])
    if not has_image or (labelled and np.array_equal(labelled.is_known, is_known)):
        return labelled
    found = PapillaryMuscles(is_known, find_muscle_pixels(cine.voxels, np.array(frames), left, excluded))
    return found.merge(labelled) if labelled else found


def separate_muscles(edit: EditedLabels, muscles: PapillaryMuscles) -> EditedLabels:
    """Return `edit`, whose planes were edited with `muscles` drawn as myocardium, with a smooth cavity."""
    from lvmesh.evidence.papillary_labels import find_enclosed_muscles

    masks = np.zeros(edit.planes.shape, bool)
    for mask, plane, location in zip(masks, edit.planes, edit.places, strict=True):
        mask[*muscles.pixels[(muscles.pixels[:, :2] == location).all(axis=1), 2:].T] = True
        mask[:] = find_enclosed_muscles(plane, mask)
    planes: Labels = np.where(masks, np.uint8(CAVITY), edit.planes)
    return replace(edit, planes=planes, muscles=masks)
