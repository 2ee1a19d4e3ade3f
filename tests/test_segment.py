from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from support.studies import replace_voxels

import lvmesh
from lvmesh import pipeline
from lvmesh.adaptation.series import SCHEMES, adapt_series
from lvmesh.anatomy.ventricle import Ventricle
from lvmesh.evaluation.metrics import compute_dice
from lvmesh.phantom import generate_phantom

FEATURES = pytest.mark.parametrize("features", ["network", "profile"])


def test_phantom_measures_match_ground_truth(phantom, segmented):
    measured = segmented.measurements
    assert compute_dice(segmented.labels == 1, phantom.labels == 1) > 0.92
    assert measured.edv_ml == pytest.approx(150, rel=0.1)
    assert measured.ef_percent == pytest.approx(60, abs=6)
    assert abs(measured.ed_frame - 2) <= 1 and abs(measured.es_frame - phantom.cavity_ml.argmin()) <= 1
    assert measured.heart_rate_bpm == pytest.approx(60000 / 900)
    assert measured.cardiac_output_l_min == pytest.approx(measured.stroke_volume_ml / 15)
    assert measured.indexed.edv_ml_m2 == pytest.approx(measured.edv_ml / 1.909, rel=1e-3)
    assert len(measured.segments) == 17
    assert compute_dice(segmented.labels == 3, phantom.labels == 3) > 0.8
    assert measured.ef_range_percent[0] <= measured.ef_percent <= measured.ef_range_percent[1]


def test_every_frame_has_one_connected_cavity_and_wall(segmented):
    for frame in segmented.labels:
        for region in (frame == 1, np.isin(frame, (1, 2))):
            assert ndimage.label(region)[1] == 1
            assert all((ndimage.binary_fill_holes(plane) == plane).all() for plane in region)


@FEATURES
@pytest.mark.parametrize(
    ("septum_deg", "base_first", "offset_mm"), [(20, True, (35, -30)), (250, False, (-40, 25))]
)
def test_heart_is_localised_under_translation_rotation_and_slice_reversal(
    features, septum_deg, base_first, offset_mm
):
    heart = generate_phantom(
        frames=1, septum_deg=septum_deg, base_first=base_first, offset_mm=offset_mm, shift_mm=2
    )
    result = lvmesh.segment(heart.cine, features=features)
    placement = result.ventricle.placement
    assert compute_dice(result.labels == 1, heart.labels == 1) > 0.85
    assert placement.base_first == base_first
    assert np.cos(placement.septum_rad - np.radians(septum_deg)) > np.cos(np.radians(20))


def test_single_frame_has_no_ef_or_rates(phantom):
    measured = lvmesh.segment(replace_voxels(phantom.cine, phantom.cine.voxels[2:3])).measurements
    assert measured.cavity_ml > 100
    assert {
        measured.edv_ml,
        measured.esv_ml,
        measured.ef_percent,
        measured.es_frame,
        measured.peak_filling_rate_ml_s,
    } == {None}


def test_result_is_invariant_to_first_frame(phantom, segmented):
    rolled = lvmesh.segment(
        replace(phantom.cine, voxels=np.roll(phantom.cine.voxels, 5, axis=0))
    ).measurements
    assert rolled.ef_percent == pytest.approx(segmented.measurements.ef_percent, abs=0.1)
    assert rolled.es_frame == (segmented.measurements.es_frame + 5) % 12


def test_blank_frame_is_interpolated_and_reported():
    heart = generate_phantom(frames=24, spacing_mm=(1.8, 1.8, 10.0))
    voxels = heart.cine.voxels.copy()
    voxels[5] = 0
    measured = lvmesh.segment(replace(heart.cine, voxels=voxels)).measurements
    assert measured.frames[4].cavity_ml > measured.frames[5].cavity_ml > measured.frames[6].cavity_ml
    assert any("frame 5" in reason for reason in measured.quality.reasons)


def test_prospective_series_has_no_heart_rate_and_keeps_last_frame():
    heart = generate_phantom(frames=24, spacing_mm=(1.8, 1.8, 10.0))
    cine = lvmesh.Cine(heart.cine.voxels[:14], heart.cine.stack, heart.cine.times_ms[:14])
    measured = lvmesh.segment(cine).measurements
    assert measured.heart_rate_bpm is None and measured.peak_ejection_rate_ml_s > 100
    assert measured.frames[-1].cavity_ml / measured.edv_ml == pytest.approx(
        heart.cavity_ml[13] / 150, abs=0.07
    )


@FEATURES
def test_every_4d_scheme_adapts_all_frames(features):
    """Every frame starts as end-diastole, so neither the start nor M(t) alone can follow this weak beat."""
    heart = generate_phantom(frames=12, ef_percent=30, descent_mm=0, spacing_mm=(1.6, 1.6, 10.0))
    model = lvmesh.load_model()
    start = pipeline.observe_image(heart.cine, model, features, lvmesh.Options(), threads=1).start
    start = replace(start, mesh=start.mesh.select_frames([0] * 12))

    def compute_max_error(start, scheme):
        mesh = adapt_series(start, model.shape, model.motion, scheme, cyclic=True)
        cavity = Ventricle(mesh, start.placement).region_volumes_ml[0]
        return np.abs(cavity / cavity[0] - heart.cavity_ml / 150).max()

    for scheme in SCHEMES:
        assert compute_max_error(start, scheme) < 0.1, scheme
    assert compute_max_error(replace(start, settings=replace(start.settings, iterations=0)), "paper") > 0.2


@FEATURES
@pytest.mark.parametrize("blur", [0, 2, 6, None], ids=["noise", "grain", "clouds", "blank"])
def test_scan_without_heart_is_rejected(features, blur):
    noise = np.random.default_rng(0).random((180, 180, 9))
    array = np.zeros_like(noise) if blur is None else ndimage.gaussian_filter(noise, (blur, blur, blur / 5))
    with pytest.raises(lvmesh.NoVentricleError):
        lvmesh.segment(lvmesh.Cine.from_array(array, spacing_mm=(1.5, 1.5, 10)), features=features)


def test_stack_missing_apex_is_marked_for_review(phantom):
    cine = lvmesh.Cine.from_array(phantom.cine.voxels[2, :7].T, spacing_mm=(1.6, 1.6, 10))
    assert "short of the apex" in " ".join(lvmesh.segment(cine).measurements.quality.reasons)


def test_stack_missing_base_is_marked_for_review(phantom):
    cine = lvmesh.Cine.from_array(phantom.cine.voxels[2, 6:].T, spacing_mm=(1.6, 1.6, 10))
    assert "short of the base" in " ".join(lvmesh.segment(cine).measurements.quality.reasons)


def test_displaced_slice_is_followed_and_needs_no_review(phantom):
    voxels, truth = phantom.cine.voxels[2:3].copy(), phantom.labels[2:3].copy()
    for array in (voxels, truth):
        array[0, 5] = np.roll(array[0, 5], 10, axis=1)
    result = lvmesh.segment(replace_voxels(phantom.cine, voxels))
    assert compute_dice(result.labels[0, 5] == 1, truth[0, 5] == 1) > 0.9
    assert result.measurements.quality.status == "ok"


@FEATURES
def test_excluded_slices_do_not_count_and_phases_can_be_pinned(phantom, features):
    options = lvmesh.Options(exclude_slices=(0, 1, 2), ed_frame=0, es_frame=1)
    result = lvmesh.segment(
        replace_voxels(phantom.cine, phantom.cine.voxels[2:5]), features=features, options=options
    )
    assert not result.labels[:, :3].any() and result.labels[:, 4].any()
    assert result.measurements.esv_ml == result.measurements.frames[1].cavity_ml


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ed_frame": 12}, "no frame 12"),
        ({"exclude_slices": (-1,)}, "no slice -1"),
        ({"height_cm": 1.8}, "in cm"),
    ],
)
def test_invalid_options_raise_input_error(phantom, options, message):
    with pytest.raises(lvmesh.InputError, match=message):
        lvmesh.segment(phantom.cine, options=lvmesh.Options(**options))


@FEATURES
@pytest.mark.parametrize(
    "form",
    [
        lambda volume: np.pad(volume + 1000, [(0, 0), (60, 0), (0, 80)]),
        lambda volume: np.pad(volume, [(2, 3), (0, 0), (0, 0)]),
        lambda volume: np.where(np.arange(volume.size).reshape(volume.shape) == 9000, -1e5, volume),
    ],
    ids=["offset, then padded", "blank slices around", "a spike"],
)
def test_result_is_invariant_to_padding_and_outlier_values(phantom, features, form):
    volume = phantom.cine.voxels[2].astype(float)
    cines = [lvmesh.Cine.from_array(item.T, spacing_mm=(1.6, 1.6, 10)) for item in (volume, form(volume))]
    usual, other = (lvmesh.segment(cine, features=features).measurements for cine in cines)
    assert other.cavity_ml == pytest.approx(usual.cavity_ml, rel=0.02)


def test_blank_slice_is_interpolated_and_reported(phantom):
    voxels = phantom.cine.voxels[2:3].copy()
    voxels[0, 3] = 0
    measured = lvmesh.segment(replace_voxels(phantom.cine, voxels)).measurements
    assert measured.cavity_ml == pytest.approx(150, rel=0.1)
    assert "Slice 3 is blank in all frames." in measured.quality.reasons
