"""Strain of a phantom whose slices have their true contours."""

from dataclasses import replace

import numpy as np
import pytest
from support.check_contexts import build_context, list_findings

from lvmesh.anatomy.heart import Heart
from lvmesh.anatomy.mesh import Mesh
from lvmesh.anatomy.rings import ENDO
from lvmesh.evaluation.strain import compute_wall_volume_change_percent
from lvmesh.measurements.cardiac_cycle import CardiacCycle
from lvmesh.measurements.findings import Quality
from lvmesh.measurements.segments import assign_vertex_segments
from lvmesh.measurements.strain_measures import measure_strain
from lvmesh.measurements.twist import fit_twist
from lvmesh.measurements.vertex_strain import MAX_AREA_GAIN, compute_vertex_arrays
from lvmesh.quality.tracking import MAX_TWIST_CHANGE_DEG, withhold_strain
from lvmesh.tracking.motion import estimate_wall_motion
from lvmesh.tracking.outflow import IS_SEPTAL, find_outflow
from lvmesh.tracking.slices import track_slices

ED, ES = 0, 5


def compute_strain(viewed, left, tracks, long_axis=None, ed=ED, es=ES):
    motion = estimate_wall_motion(left, tracks, long_axis, ed)
    return measure_strain(Heart(left), motion, long_axis, es, viewed.cine.times_ms, viewed.cine.cycle_ms)


def list_tracking_findings(viewed, left, tracks, long_axis=None):
    motion = estimate_wall_motion(left, tracks, long_axis, ED)
    return list_findings(
        build_context(Heart(left), viewed.cine, motion=motion, long_axis=long_axis), "tracking"
    )


def test_strain_mapse_and_twist_match_phantom(viewed, bounded, tracks, long_axis):
    strain = compute_strain(viewed, bounded, tracks, long_axis)
    at_ed, at_es = (
        viewed.tissue.compute_wall_profile_mm(0.5, systolic_fraction)[0][:120].sum()
        for systolic_fraction in (0, 1)
    )
    assert strain.circumferential_percent == pytest.approx(100 * (at_es / at_ed - 1), abs=1.5)
    assert strain.longitudinal_percent == pytest.approx(viewed.longitudinal_percent, abs=1.5)
    assert strain.mapse_mm == pytest.approx(viewed.tissue.descent_mm, abs=1)
    assert 4 < strain.twist_deg < 9  # The centres of the outer thirds rotate by 7.5° relative to each other.
    assert not list_tracking_findings(viewed, bounded, tracks, long_axis)
    assert strain.circumferential.peak_frame == ES
    assert strain.circumferential.systolic_rate_per_s < 0 < strain.circumferential.early_diastolic_rate_per_s
    assert strain.radial.early_diastolic_rate_per_s < 0 < strain.radial.systolic_rate_per_s
    assert all(segment.longitudinal_percent < -5 for segment in strain.segments)


def test_displacement_is_zero_at_ed_and_preserves_wall_volume(bounded, tracks, long_axis):
    motion = estimate_wall_motion(bounded, tracks, long_axis, ED)
    assert motion.vertices_mm[ED] == pytest.approx(bounded.mesh.vertices[ED], abs=1e-3)
    assert motion.displacement_mm[ES, ENDO.grid[0], 2].mean() == pytest.approx(13, abs=1)
    assert compute_wall_volume_change_percent(motion) < 5


def test_longitudinal_measures_are_none_without_long_axis_views(viewed, sliced, tracks):
    strain = compute_strain(viewed, sliced, tracks)
    assert (strain.longitudinal_percent, strain.longitudinal, strain.mapse_mm) == (None, None, None)
    assert set(list(vars(strain.segments[16]).values())[2:]) == {None}
    # The base descends so far that only the slice just below it would show the basal septum.
    assert [segment.number for segment in strain.segments[:16] if segment.circumferential is None] == [2, 3]
    assert all(item.circumferential_percent < -10 for item in strain.segments[:1] + strain.segments[3:12])
    # Wider rings descend into the apical slices, which hides part of their shortening.
    assert all(segment.circumferential_percent < -5 for segment in strain.segments[12:16])
    arrays = compute_vertex_arrays(estimate_wall_motion(sliced, tracks, None, ED), sliced.placement)
    assert "longitudinal_strain_percent" not in arrays
    by_vertex = arrays["circumferential_strain_percent"]
    assert np.isnan(by_vertex[ES, ENDO.apex])
    mid_inferior = by_vertex[ES, assign_vertex_segments(sliced, ED) == 10]
    assert mid_inferior.mean() == pytest.approx(strain.segments[9].circumferential.percent[ES], abs=0.5)


def test_strain_follows_a_corrected_contour(viewed, bounded, tracks):
    """The ES contours are put back where they are at ED, as if the wall had not moved."""
    rows, frames = (
        bounded.mesh.rows,
        np.where(np.arange(len(bounded.mesh)) == ES, ED, np.arange(len(bounded.mesh))),
    )
    corrected = replace(bounded, mesh=Mesh(bounded.mesh.extent_mm[frames], rows[frames]))
    before, after = (
        compute_strain(viewed, left, tracks).circumferential.percent for left in (bounded, corrected)
    )
    assert before[ES] < -15
    assert after[ES] == pytest.approx(0, abs=2)
    assert after[ES + 3] == pytest.approx(before[ES + 3], abs=1.5)


def test_strain_is_relative_to_selected_ed_frame(viewed, bounded, tracks):
    before, after = (
        np.array(compute_strain(viewed, bounded, tracks, ed=ed).circumferential.percent) for ed in (ED, 2)
    )
    assert 100 + after == pytest.approx(100 * (100 + before) / (100 + before[2]), abs=0.7)


def test_noise_slice_gives_poor_match_finding(viewed, bounded):
    voxels = viewed.cine.voxels.copy()
    voxels[:, 6] = np.random.default_rng(0).integers(0, 600, voxels[:, 6].shape)
    tracks = track_slices(replace(viewed.cine, voxels=voxels), bounded, cyclic=True)
    finding = list_tracking_findings(viewed, bounded, tracks)[0]
    assert (finding.code, finding.slice) == ("tracking_poor_match", 6)
    assert 6 not in estimate_wall_motion(bounded, tracks, None, ED).slice_indices
    assert np.isnan(
        estimate_wall_motion(bounded, tracks, None, ED, np.arange(voxels.shape[1]) == 6).match[:, 6]
    ).all()


def test_strain_is_none_if_all_slices_are_excluded(viewed, bounded):
    tracks = track_slices(viewed.cine, bounded, np.ones(viewed.cine.stack.shape[0], bool), cyclic=True)
    strain = compute_strain(viewed, bounded, tracks)
    assert (strain.circumferential_percent, strain.radial_percent, strain.twist_deg) == (None, None, None)
    assert [item.code for item in list_tracking_findings(viewed, bounded, tracks)] == [
        "tracking_too_few_slices"
    ]


def change_contours(left, change):
    """Return `left` with `change` applied to its (frame, row, ray) wall thickness, from the epicardium."""
    rows = left.mesh.rows
    wall_mm = change(rows.epi_mm - rows.endo_mm, left.mesh.heights_mm[..., None])
    endo_mm = np.where(rows.endo_mm > 0, rows.epi_mm - wall_mm, 0).clip(0).astype(np.float32)
    return replace(left, mesh=Mesh(left.mesh.extent_mm, replace(rows, endo_mm=endo_mm)))


@pytest.mark.parametrize(("slice_count", "is_outflow"), [(0, True), (1, False)])
def test_thin_septum_is_outflow_tract_only_if_it_reaches_the_base(sliced, slice_count, is_outflow):
    """The septum is thinned in one slice, `slice_count` slices below the first that is not outflow tract."""
    order = sliced.placement.order
    index = order[find_outflow(sliced).any(axis=1)[order].argmin() + slice_count]

    def thin_septum(wall_mm, heights_mm):
        is_thinned = (np.abs(heights_mm - sliced.placement.slice_z_mm[index]) < 5) & IS_SEPTAL
        return np.where(is_thinned, 2, wall_mm)

    outflow = find_outflow(change_contours(sliced, thin_septum))
    assert outflow[index, 0] == is_outflow and not outflow[:, len(IS_SEPTAL) // 2].any()


def test_static_septum_in_the_outflow_tract_does_not_change_its_segments(viewed, bounded, tracks):
    is_outflow = find_outflow(bounded)[:, ::2] & tracks.match.any(axis=0)
    assert is_outflow.any()
    frozen = replace(
        tracks, points_mm=np.where(is_outflow[:, None, :, None], tracks.points_mm[ED], tracks.points_mm)
    )
    before, after = (
        [compute_strain(viewed, bounded, item).segments[index].circumferential_percent for index in (1, 2)]
        for item in (tracks, frozen)
    )
    assert after == pytest.approx(before, abs=3)


def test_radial_strain_is_bounded_by_incompressibility_and_then_withheld(viewed, bounded):
    is_es = (np.arange(len(bounded.mesh)) == ES)[:, None, None]
    thickened = change_contours(bounded, lambda wall_mm, _: wall_mm * np.where(is_es, 1.8, 1))
    tracks = track_slices(viewed.cine, bounded, cyclic=True)
    strain = compute_strain(viewed, thickened, tracks)
    for segment in strain.segments[6:12]:
        area_ratio = (1 + segment.radial.percent[ES] / 100) * (1 + segment.circumferential.percent[ES] / 100)
        assert area_ratio == pytest.approx(1 + MAX_AREA_GAIN, abs=0.03)
    findings = [item for item in list_tracking_findings(viewed, thickened, tracks) if "volume" in item.code]
    withheld = withhold_strain(replace(strain, quality=Quality.from_findings(findings)))
    assert withheld.radial is withheld.radial_percent is withheld.segments[8].radial_percent is None
    assert withheld.circumferential_percent == strain.circumferential_percent


def test_twist_is_stable_without_any_one_slice(viewed, bounded, tracks):
    motion, cardiac_cycle = (
        estimate_wall_motion(bounded, tracks, None, ED),
        CardiacCycle(len(bounded.mesh), ED, ES, None, None),
    )
    twist = fit_twist(bounded, motion, cardiac_cycle)
    for index, change_deg in twist.changes_deg.items():
        excluded = np.arange(tracks.match.shape[1]) == index
        other = fit_twist(bounded, estimate_wall_motion(bounded, tracks, None, ED, excluded), cardiac_cycle)
        assert other.curve_deg[ES] - twist.curve_deg[ES] == pytest.approx(change_deg, abs=0.2)
        assert abs(change_deg) < MAX_TWIST_CHANGE_DEG


def test_systolic_peak_ignores_a_larger_early_stretch():
    assert CardiacCycle(5, 0, 3, None, None).find_systolic_peak(np.array([0.0, 6, -5, -4, -9])) == -5


def test_strain_curve_wraps_around_last_frame():
    """ED is frame 8 of 10 and ES frame 1. The wall goes on shortening for one frame after ES."""
    percent = np.array([-10.0, -18, -20, -12, -8, -7, -7, -6, 0, -2])
    cardiac_cycle = CardiacCycle(10, 8, 1, 100.0 * np.arange(10), 1000.0)
    curve = cardiac_cycle.summarise_curve(percent, -1)
    assert cardiac_cycle.find_systolic_peak(percent) == -18
    assert (curve.peak_frame, curve.time_to_peak_ms) == (2, 400)
    assert (curve.systolic_rate_per_s, curve.early_diastolic_rate_per_s) == pytest.approx((-0.8, 0.6))
    assert replace(cardiac_cycle, times_ms=None).summarise_curve(percent, -1).time_to_peak_ms is None
