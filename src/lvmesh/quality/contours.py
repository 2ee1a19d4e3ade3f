"""Checks of the contours against the image, the network's maps, the user's labels and each other."""

from collections.abc import Iterator

import numpy as np

from lvmesh.adaptation.series import MIN_SERIES_FRAMES
from lvmesh.anatomy.raster import draw_labels
from lvmesh.anatomy.structures import LV
from lvmesh.arrays import Floats
from lvmesh.geometry.sampling import interpolate_bilinear
from lvmesh.measurements.findings import QualityFinding
from lvmesh.measurements.volumes import count_label_volumes_ml
from lvmesh.quality.context import ChamberContext, CheckContext
from lvmesh.quality.evidence import BLOCK_SIZE_MM, select_main_slices

MAX_LABEL_MISMATCH = 0.05
"""Of the region's largest volume."""
MIN_CONTRAST_FRACTIONS = {"ed": 0.8, "es": 0.65}
"""The fraction of the endocardium that is brighter inside than outside. Unrelated contours give about 0.55.
At ES, the trabeculae fill the edge of the cavity."""
MIN_FRAME_SUPPORT, MIN_SLICE_SUPPORT = 0.72, 0.45
"""The first applies to a model that has no fitted `min_edge_support`."""
MAX_EVIDENCE_MISMATCH = 0.2
"""Of the cavity's volume."""
MAX_ANGULAR_EXTENT_DEG = 200.0
"""Around the left ventricle. Right ventricles in ACDC and Sunnybrook reach 150°."""

REDRAW_REMEDY = "Redraw the contours there, set the apex, or leave a ruined slice out with --exclude-slices."


type VolumeComparison = tuple[int, int, float, float]
"""(region index, cine frame, volume in the mesh, volume in the labels)"""


def check_label_agreement(context: CheckContext) -> Iterator[QualityFinding]:
    """The mesh cannot follow labels with gaps, holes or stray regions. Reports each chamber's worst frame."""
    for item in context.chambers:
        if not (rows := [*_compare_fitted_labels(context, item), *_compare_edited_labels(context, item)]):
            continue
        largest_ml = np.fmax.reduce(item.chamber.region_volumes_ml, axis=1)
        mismatches = np.nan_to_num(
            [abs(mesh - labels) / largest_ml[region] for region, _, mesh, labels in rows]
        )
        if mismatches.max() > MAX_LABEL_MISMATCH:
            region, frame, mesh_ml, label_ml = rows[mismatches.argmax()]
            yield QualityFinding(
                "labels_not_followed", item.name, "labels",
                f"In frame {frame}, the {item.chamber.structure.regions[region].name.lower()} is"
                f" {mesh_ml:.0f} mL in the mesh, but the labels hold {label_ml:.0f} mL.",
                "Remove gaps, holes and stray regions from the labels, and fit them again.",
                frame=frame, value=float(mismatches.max()), limit=MAX_LABEL_MISMATCH,
            )  # fmt: skip


def _compare_fitted_labels(context: CheckContext, item: ChamberContext) -> Iterator[VolumeComparison]:
    """Compare the cavity at ED and ES with the labels given to `fit`, where no correction overrides them."""
    if not context.is_fitted or item.evidence.cavity_mm2 is None:
        return
    z_mm, slab_mm = context.heart.placement.slice_z_mm, context.cine.stack.slab_mm
    for phase in item.phases:
        is_compared = ~(context.is_excluded | item.is_edited[phase.frame])
        label_mm2 = item.evidence.cavity_mm2[phase.frame]
        if phase.phase in item.chosen_bases:
            is_compared &= (z_mm >= z_mm[item.chosen_bases[phase.phase]]) & (label_mm2 > 0)
        # Labels have whole slices, so a basal slice that counts in part is compared in full.
        has_cavity, coverage = (
            item.chamber.has_cavity[phase.mesh_frame],
            item.chamber.coverage[phase.mesh_frame],
        )
        mesh_mm2 = item.cavity_mm2[phase.mesh_frame] * has_cavity / np.where(has_cavity, coverage, 1)
        mesh_ml, label_ml = ((np.array([mesh_mm2, label_mm2]) * is_compared) @ slab_mm / 1000).tolist()
        yield 0, phase.frame, mesh_ml, label_ml


def _compare_edited_labels(context: CheckContext, item: ChamberContext) -> Iterator[VolumeComparison]:
    """Compare every region with the edited label planes, by counting voxels in both."""
    frames = sorted({frame for frame, _ in context.edited_labels}.intersection(context.frame_numbers))
    if not frames:
        return
    rasterised = draw_labels(
        context.heart.select_frames([context.frame_numbers.index(frame) for frame in frames])
    )
    edited = rasterised.copy()
    for (frame, index), plane in context.edited_labels.items():
        if frame in frames:
            edited[frames.index(frame), index] = plane
    values = item.chamber.structure.label_values
    mesh_ml, label_ml = (
        count_label_volumes_ml(labels, context.cine.stack, values) for labels in (rasterised, edited)
    )
    for region, row in np.ndindex(mesh_ml.shape):
        yield region, frames[row], float(mesh_ml[region, row]), float(label_ml[region, row])


def check_blood_contrast(context: CheckContext) -> Iterator[QualityFinding]:
    """The user's endocardium must separate bright blood from dark muscle, or it belongs to another image."""
    left, item = context.heart.left, context.left
    for phase in item.phases:
        if not (context.is_fitted or item.is_edited[phase.frame].any()):
            continue
        slices = np.flatnonzero(select_main_slices(item.cavity_mm2[phase.mesh_frame] * ~context.is_ignored))
        contours, images = left.contours[[phase.mesh_frame]], context.cine.voxels[phase.frame, slices]
        samples = []
        for offset_mm in (-BLOCK_SIZE_MM / 2, BLOCK_SIZE_MM / 2):
            points_mm = left.placement.to_slices(
                contours.compute_points((contours.endo_mm + offset_mm).clip(0))
            )
            x, y = np.moveaxis(points_mm[0, slices] / context.cine.stack.pixel_mm, -1, 0)
            samples.append(interpolate_bilinear(images, np.arange(len(slices))[:, None], x, y))
        is_brighter, differs = samples[0] > samples[1], ~np.isclose(samples[0], samples[1])
        # A single frame may be ES.
        limit = MIN_CONTRAST_FRACTIONS["ed" if phase.frame == context.measurements.ed_frame else "es"]
        if differs.any() and (fraction := float(is_brighter[differs].mean())) < limit:
            yield QualityFinding(
                "labels_off_image", LV.name, "labels",
                f"The endocardium{item.describe_phase(phase)} does not follow the image: only"
                f" {100 * fraction:.0f} % of it is brighter inside than outside.",
                "Check that the labels belong to this scan and frame, and have the same orientation.",
                slice=int(slices[is_brighter.mean(axis=1).argmin()]), frame=phase.frame, value=fraction,
                limit=limit,
            )  # fmt: skip
            return


def measure_edge_support(context: CheckContext, item: ChamberContext) -> tuple[Floats, Floats, Floats] | None:
    """Return the edge support by mesh frame, then by (mesh frame, slice) of all and of the main slices.

    A slice that is not judged has the value 1.
    """
    if item.evidence.edge_support is None:
        return None
    placement = context.heart.placement
    support = np.where(item.is_edited, 1, item.evidence.edge_support)[context.frame_numbers]
    areas_mm2 = np.nansum(item.chamber.region_areas_mm2, axis=0) * item.chamber.crosses * ~context.is_ignored
    # The base passes through the first slice, which is then partly atrium and has no sharp edge.
    is_below_first = placement.slice_z_mm - placement.stack.slab_mm > item.chamber.mesh.extent_mm[:, :1]
    is_main, smoothed = is_below_first & select_main_slices(areas_mm2), support
    if len(support) >= MIN_SERIES_FRAMES:
        # A flow jet can blur one slice in one frame.
        padded = np.pad(support, ((1, 1), (0, 0)), "reflect")
        smoothed, areas_mm2 = (padded[:-2] + 2 * support + padded[2:]) / 4, areas_mm2 * is_below_first
    by_frame = np.average(support, axis=1, weights=areas_mm2 + 1e-9)
    return by_frame, np.where(areas_mm2 > 0, support, 1), np.where(is_main, smoothed, 1)


def check_edge_support(context: CheckContext) -> Iterator[QualityFinding]:
    """The image must show an edge along the automatic contours, in every frame and in every main slice."""
    for item in context.chambers:
        if (measured := measure_edge_support(context, item)) is None:
            continue
        (by_frame, support, by_slice), model = measured, item.evidence.error_model
        limit = (model and model.min_edge_support) or MIN_FRAME_SUPPORT
        if by_frame.min() < limit:
            row, value = int(by_frame.argmin()), by_frame.min()
            index = int(support[row].argmin())
        elif by_slice.min() < MIN_SLICE_SUPPORT:
            row, index = divmod(int(by_slice.argmin()), by_slice.shape[1])
            value, limit = by_slice.min(), MIN_SLICE_SUPPORT
        else:
            continue
        frame = context.frame_numbers[row]
        yield QualityFinding(
            "wall_unclear", item.name, "wall",
            f"The wall is unclear in frame {frame}, most of all in slice {index}.",
            REDRAW_REMEDY, slice=index, frame=frame, value=float(value), limit=limit,
        )  # fmt: skip


def check_evidence_agreement(context: CheckContext) -> Iterator[QualityFinding]:
    """Below the basal slice, an unedited cavity must have the area that the evidence shows."""
    placement = context.heart.placement
    for item in context.chambers:
        for phase in item.phases:
            slices = item.list_cavity_slices(phase.mesh_frame)
            if item.evidence.cavity_mm2 is None or len(slices) == 0:
                continue
            is_compared = placement.slice_z_mm > placement.slice_z_mm[slices[0]]
            is_compared &= ~(context.is_ignored | item.is_edited[phase.frame])
            cavity_mm2, evidence_mm2 = (
                item.cavity_mm2[phase.mesh_frame],
                item.evidence.cavity_mm2[phase.frame],
            )
            differences = (
                np.nan_to_num(np.abs(cavity_mm2 - evidence_mm2)) * is_compared * placement.stack.slab_mm
            )
            mismatch = float(differences.sum() / (cavity_mm2 @ placement.stack.slab_mm))
            if mismatch > MAX_EVIDENCE_MISMATCH:
                index = int(differences.argmax())
                yield QualityFinding(
                    "contours_off_evidence", item.name, "shape",
                    f"The {item.title}'s contours{item.describe_phase(phase)} differ from the"
                    f" {'labels' if context.is_fitted else 'image'} by {100 * mismatch:.0f} % of its volume,"
                    f" most of all in slice {index}.",
                    REDRAW_REMEDY, slice=index, frame=phase.frame, value=mismatch,
                    limit=MAX_EVIDENCE_MISMATCH,
                )  # fmt: skip


def check_angular_extent(context: CheckContext) -> Iterator[QualityFinding]:
    """Other chambers lie beside the left ventricle, never around it."""
    left = context.heart.left
    centres_mm = left.placement.to_slices(left.contours.centre_mm[:, :, None])
    is_main = select_main_slices(context.left.cavity_mm2) & left.has_cavity
    for item in context.chambers[1:]:
        *_, outlines_mm = item.chamber.surface_outlines_mm.values()
        x, y = np.moveaxis(outlines_mm - centres_mm, -1, 0)
        extents_deg = np.degrees(np.ptp(np.unwrap(np.arctan2(y, x)), axis=-1)) * (
            is_main & item.chamber.crosses
        )
        row, index = divmod(int(extents_deg.argmax()), extents_deg.shape[1])
        if (extent_deg := float(extents_deg[row, index])) > MAX_ANGULAR_EXTENT_DEG:
            frame = context.frame_numbers[row]
            yield QualityFinding(
                "encircles_left_ventricle", item.name, "shape",
                f"The {item.title} runs {extent_deg:.0f}° around the left ventricle in slice {index},"
                f" frame {frame}.",
                "Undo the edit, or redraw the contour beside the septum.",
                slice=index, frame=frame, value=extent_deg, limit=MAX_ANGULAR_EXTENT_DEG, unit="°",
            )  # fmt: skip
