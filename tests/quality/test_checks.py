"""Every check is silent on a sound phantom, and reports its own code for one injected fault."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support.check_contexts import build_context, update_chamber
from support.long_axis_views import VALVE_Y_MM, create_long_axis, create_view, replace_evidence, scale_view
from support.phantoms import build_exact_ventricle
from support.right import fit_phantom_heart

from lvmesh.anatomy.base_choices import BaseChoices
from lvmesh.anatomy.heart import Heart
from lvmesh.anatomy.raster import draw_labels
from lvmesh.anatomy.structures import LV, RV, STRUCTURES
from lvmesh.measurements.findings import QualityFinding
from lvmesh.model.calibration import ErrorModel
from lvmesh.phantom import generate_phantom
from lvmesh.phantom.anatomy import compute_contraction
from lvmesh.quality.checks import CHECKS, attach_findings
from lvmesh.quality.coverage import check_first_imaged_slice
from lvmesh.quality.evidence import ChamberEvidence
from lvmesh.tracking.motion import estimate_wall_motion
from lvmesh.tracking.slices import track_slices

FRAME_COUNT, MID_SLICE = 12, 5


@pytest.fixture(scope="module")
def valid_context():
    """A context in which every check has its inputs."""
    phantom = generate_phantom(frames=FRAME_COUNT, spacing_mm=(2.0, 2.0, 10.0), shift_mm=1)
    heart, cine = fit_phantom_heart(phantom), phantom.cine
    motion = estimate_wall_motion(
        heart.left, track_slices(cine, build_exact_ventricle(phantom), cyclic=True), None, 0
    )
    planes = {(0, MID_SLICE): draw_labels(heart.select_frames([0]))[0, MID_SLICE]}
    context = build_context(heart, cine, motion=motion, is_fitted=True, edited_labels=planes)
    base_mm, apex_mm = heart.left.mesh.extent_mm.T[:2, :, None]
    levels = (heart.placement.slice_z_mm - base_mm) / (apex_mm - base_mm)
    zeros = np.zeros_like(levels)
    left, right = (item.cavity_mm2 for item in context.chambers)
    context = update_chamber(context, evidence=ChamberEvidence(left, zeros, zeros + 0.9, levels))
    context = update_chamber(context, RV, evidence=ChamberEvidence(right, zeros))
    views = register_view(context), register_view(context, "two-chamber")
    return add_views(add_base_choices(context, 0.05), *views)


def exclude_above_base(context, basal_probability):
    """Make the basal slice at ED the first imaged one."""
    first = context.left.list_cavity_slices(0)[0]
    evidence = replace(context.left.evidence, basal=np.full(context.left.cavity_mm2.shape, basal_probability))
    is_excluded = np.arange(len(context.is_excluded)) < first
    return update_chamber(replace(context, is_excluded=is_excluded), evidence=evidence)


def test_stack_that_starts_in_a_basal_slice_is_not_reported(valid_context):
    assert not list(check_first_imaged_slice(exclude_above_base(valid_context, basal_probability=0.9)))


def add_base_choices(context, probability):
    ed, es = (int(context.left.list_cavity_slices(phase.frame)[0]) for phase in context.left.phases)
    areas_mm2 = np.zeros((2, context.cine.stack.shape[0]))
    choices = BaseChoices(((ed, es), (ed, es + 1)), np.array([1 - probability, probability]), areas_mm2)
    return update_chamber(context, base_choices=choices)


def replace_slice(context, create_images):
    voxels = context.cine.voxels.copy()
    voxels[:, MID_SLICE] = create_images(voxels)
    return build_context(context.heart, replace(context.cine, voxels=voxels))


def select_frames(context, frames):
    cine = replace(context.cine, voxels=context.cine.voxels[frames], times_ms=None)
    return build_context(context.heart.select_frames(list(frames)), cine)


def reorder_slices(context):
    order = np.argsort(np.arange(context.cine.stack.shape[0]) % 2, kind="stable")
    return build_context(context.heart, replace(context.cine, voxels=context.cine.voxels[:, order]))


def update_left(context, **changes):
    return build_context(Heart(replace(context.heart.left, **changes)), context.cine)


def update_evidence(context, structure=LV, **transforms):
    (evidence,) = (item.evidence for item in context.chambers if item.name == structure.name)
    changes = {name: transform(getattr(evidence, name)) for name, transform in transforms.items()}
    return update_chamber(context, structure, evidence=replace(evidence, **changes))


def update_measurements(context, **changes):
    return replace(context, measurements=replace(context.measurements, **changes))


def update_motion(context, **transforms):
    changes = {name: transform(getattr(context.motion, name)) for name, transform in transforms.items()}
    return replace(context, motion=replace(context.motion, **changes))


def update_right_rings(context, transform):
    right = context.heart.right
    right = replace(right, mesh=replace(right.mesh, rings_mm=transform(right.mesh.rings_mm)))
    return build_context(context.heart.replace_chambers(right), context.cine)


def encircle_left(context):
    angles = np.linspace(-2.5, 2.5, 24)
    arc = np.c_[np.cos(angles), np.sin(angles)]
    crescent_mm = np.r_[60 * arc, 50 * arc[::-1]] + context.heart.left.contours.centre_mm[0, MID_SLICE]
    return update_right_rings(context, lambda rings: np.broadcast_to(crescent_mm, rings.shape))


def crop_right_ventricle(context):
    """Shift every slice until the image border cuts the right ventricle, which lies toward low x."""
    placement = context.heart.placement
    shift_mm = 15 + context.heart.right.compute_outlines_mm()[0, MID_SLICE, :, 0].min()
    placement = replace(placement, shifts_mm=placement.shifts_mm - [shift_mm, 0])
    chambers = (replace(chamber, placement=placement) for chamber in context.heart.chambers)
    return build_context(context.heart.replace_chambers(*chambers), context.cine)


def rotate_one_slice(points_mm):
    points_mm, last = points_mm.copy(), np.flatnonzero(np.isfinite(points_mm[0, :, 0, 0]))[-1]
    points_mm[1:, last] = np.roll(points_mm[1:, last], 1, axis=1)
    return points_mm


def shrink_right_slices(context):
    """Collapse the right ventricle's ES contours around the middle slice."""
    mesh = context.heart.right.mesh
    is_near = np.abs(mesh.heights_mm - context.heart.placement.slice_z_mm[MID_SLICE]) < 8
    is_near &= np.arange(FRAME_COUNT)[:, None] == context.measurements.es_frame
    shrunk = update_right_rings(context, lambda rings: rings * np.where(is_near, 0.05, 1)[..., None, None])
    return replace(shrunk, motion=context.motion)


def inflate_es_wall(context):
    frames, es_frame = list(context.measurements.frames), context.measurements.es_frame
    frames[es_frame] = replace(frames[es_frame], myocardium_ml=2 * frames[es_frame].myocardium_ml)
    return update_measurements(context, frames=tuple(frames))


def mask_frames(values, transform):
    """Apply `transform` to every frame but ED."""
    return np.concatenate([values[:1], transform(values[1:])])


def add_views(context, *views):
    return replace(context, long_axis=create_long_axis(*views))


def register_view(context, name="four-chamber", depth_mm=0, slope=0):
    """Return a view whose mitral valve lies `depth_mm` below the left ventricle's base at ED."""
    mesh = context.heart.left.mesh
    (x_mm, y_mm), z_mm = mesh.rows.centre_mm[0, 0], mesh.extent_mm[0, 0] + depth_mm
    to_heart = np.array([[-1, 0, x_mm + 120], [0, 0, y_mm], [slope, 1, z_mm - VALVE_Y_MM - 120 * slope]])
    return replace(create_view(name, FRAME_COUNT), to_heart=to_heart)


def stretch_atrium(view, factors):
    """Scale the left atrium about its valve by (frame,) `factors`."""
    contour = view.chambers_mm["left_atrium"]
    stretched = contour[:, :1] + factors[:, None, None] * (contour - contour[:, :1])
    return replace(view, chambers_mm=view.chambers_mm | {"left_atrium": stretched})


RECORDED = QualityFinding("recorded_warning", LV.name, "wall", "The wall is unclear.", "Look at it.")
FAULTS = {
    "input_irregular": lambda c: replace(c, cine=replace(c.cine, concerns=("A slice is missing.",))),
    "size_implausible": lambda c: update_left(
        c, mesh=replace(c.heart.left.mesh, extent_mm=2 * c.heart.left.mesh.extent_mm)
    ),
    "header_mirrored": lambda c: update_left(
        c, placement=replace(c.heart.placement, detected_handedness=-c.heart.placement.handedness)
    ),
    "slice_blank": lambda c: replace_slice(c, lambda voxels: 0),
    "slice_duplicated": lambda c: replace_slice(c, lambda voxels: voxels[:, MID_SLICE + 1]),
    "slice_order": reorder_slices,
    "frame_order": lambda c: select_frames(c, np.random.default_rng(0).permutation(FRAME_COUNT)),
    "slice_static": lambda c: replace_slice(c, lambda voxels: voxels[0, MID_SLICE]),
    "slice_out_of_phase": lambda c: replace_slice(c, lambda voxels: np.roll(voxels[:, MID_SLICE], 4, axis=0)),
    "cycle_repeated": lambda c: select_frames(c, np.tile(np.arange(FRAME_COUNT), 2)[::2]),
    "cycle_incomplete": lambda c: select_frames(c, np.arange(4)),
    "apex_truncated": lambda c: replace(c, is_excluded=np.arange(len(c.is_excluded)) > MID_SLICE),
    "base_not_imaged": lambda c: exclude_above_base(c, basal_probability=0.1),
    "base_truncated": lambda c: replace(c, is_excluded=np.arange(len(c.is_excluded)) < MID_SLICE),
    "outside_field_of_view": crop_right_ventricle,
    "labels_not_followed": lambda c: replace(
        c, edited_labels={key: 0 * plane for key, plane in c.edited_labels.items()}
    ),
    "labels_off_image": lambda c: replace(c, cine=replace(c.cine, voxels=np.roll(c.cine.voxels, 12, axis=2))),
    "wall_unclear": lambda c: update_evidence(c, edge_support=lambda support: support / 2),
    "contours_off_evidence": lambda c: update_evidence(c, RV, cavity_mm2=lambda areas: 1.5 * areas),
    "encircles_left_ventricle": encircle_left,
    "basal_slice_uncertain": lambda c: add_base_choices(c, 0.4),
    "ef_uncertain": lambda c: update_evidence(
        add_base_choices(c, 0), error_model=lambda _: ErrorModel({"constant": 5}, 2, 4)
    ),
    "ef_implausible": lambda c: select_frames(c, [0, 0]),
    "wall_not_conserved": inflate_es_wall,
    "stroke_volumes_differ": lambda c: update_measurements(
        c, stroke_volume_ml=3 * c.measurements.stroke_volume_ml
    ),
    "valve_plane_unavailable": lambda c: replace(c, requests_valve_plane=True),
    "contour_not_found": lambda c: add_views(c, replace(create_view(), chambers_mm={})),
    "contour_outside_view": lambda c: add_views(
        c, replace_evidence(create_view(), "left_atrium", outside_mm=2)
    ),
    "contour_uncertain": lambda c: add_views(c, replace_evidence(create_view(), LV.name, uncertainty=0.9)),
    "contour_unsteady": lambda c: add_views(c, replace_evidence(create_view(), RV.name, jitter_mm=20)),
    "atrium_out_of_phase": lambda c: add_views(
        c, stretch_atrium(create_view(), 1 - 0.3 * compute_contraction(20))
    ),
    "atrial_lengths_disagree": lambda c: add_views(
        c, create_view(), stretch_atrium(create_view("two-chamber"), np.full(20, 1.6))
    ),
    "ventricular_lengths_disagree": lambda c: add_views(
        c, create_view(), scale_view(create_view("two-chamber"), 0.7)
    ),
    "view_does_not_match_slices": lambda c: add_views(c, replace(create_view(), slice_correlation=0.2)),
    "view_through_aorta": lambda c: add_views(c, replace(create_view(), aortic_fraction=0.1)),
    "valve_views_disagree": lambda c: add_views(c, register_view(c), register_view(c, "two-chamber", 12)),
    "valve_tilted": lambda c: add_views(c, register_view(c, slope=1)),
    "valve_above_stack": lambda c: add_views(c, register_view(c, depth_mm=-60)),
    "valve_contradicts_base": lambda c: add_views(c, register_view(c, depth_mm=20)),
    "tracking_too_few_slices": lambda c: update_motion(c, points_mm=lambda points: points * np.nan),
    "tracking_poor_match": lambda c: update_motion(c, match=lambda match: match / 2),
    "tracking_volume_change": lambda c: update_motion(
        c, vertices_mm=lambda vertices: mask_frames(vertices, lambda other_frames: 0.8 * other_frames)
    ),
    "twist_uncertain": lambda c: update_motion(c, points_mm=rotate_one_slice),
    "right_strain_uncertain": shrink_right_slices,
    "recorded_warning": lambda c: replace(c, recorded_findings=(RECORDED,)),
}


@pytest.fixture(scope="module")
def findings_by_fault(valid_context):
    """By injected fault, the (check, finding) pairs that have its code."""
    contexts = {code: inject(valid_context) for code, inject in FAULTS.items()}
    return {
        code: [(check, finding) for check in CHECKS for finding in check(context) if finding.code == code]
        for code, context in contexts.items()
    }


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__)
def test_check_gives_no_finding_on_valid_phantom(valid_context, check):
    assert list(check(valid_context)) == []


@pytest.mark.parametrize("code", FAULTS)
def test_injected_fault_gives_finding_with_structure_and_remedy(findings_by_fault, code):
    assert findings_by_fault[code]
    for _, finding in findings_by_fault[code]:
        assert finding.structure in STRUCTURES and finding.remedy.endswith(".")
        assert (finding.value is None) == (finding.limit is None)


def test_every_check_has_an_injected_fault(findings_by_fault):
    assert {check for pairs in findings_by_fault.values() for check, _ in pairs} == set(CHECKS)


def test_every_code_is_documented():
    page = (Path(__file__).parents[2] / "docs" / "measures.md").read_text(encoding="utf-8")
    assert set(FAULTS) <= set(re.findall(r"`(\w+)`", page))


def test_findings_are_attached_to_their_structure_or_else_to_the_top_level(valid_context):
    findings = [replace(RECORDED, structure=name, text=name) for name in (RV.name, "unlisted")]
    measurements = attach_findings(valid_context.measurements, findings)
    assert measurements.quality.reasons == ("unlisted",)
    assert measurements.right_ventricle.quality.reasons == (RV.name,)


def test_tracking_finding_becomes_a_note_without_strain(valid_context):
    measurements = attach_findings(
        replace(valid_context.measurements, strain=None), [replace(RECORDED, kind="tracking")]
    )
    assert measurements.notes[-1] == RECORDED.text
