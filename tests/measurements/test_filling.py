"""Filling rates, diameters and mass over volume, against the analytic phantom."""

import numpy as np
import pytest
from support.phantoms import build_exact_ventricle

import lvmesh
from lvmesh.measurements.filling import NOTES, Filling, measure_filling
from lvmesh.measurements.left_ventricle import measure_left_ventricle
from lvmesh.measurements.phases import Phases
from lvmesh.phantom import generate_phantom
from lvmesh.phantom.anatomy import compute_contraction, compute_radius_profile

CYCLE_MS, STROKE_VOLUME_ML = 900.0, 90.0


def compute_volumes_ml(frame_count):
    return 150 - STROKE_VOLUME_ML * compute_contraction(frame_count)


def measure_curve(volumes_ml, interval_ms=None, is_cyclic=True):
    interval_ms = interval_ms or CYCLE_MS / len(volumes_ml)
    times_ms, cycle_ms = interval_ms * np.arange(len(volumes_ml)), interval_ms * len(volumes_ml)
    return measure_filling(volumes_ml, times_ms, cycle_ms if is_cyclic else None)


def compute_true_peaks_ml_s():
    """Return the early and the atrial peak of the phantom's curve, sampled every 0.09 ms."""
    flow_ml_s = np.diff(compute_volumes_ml(10_000)) * 10_000 / (CYCLE_MS / 1000)
    return flow_ml_s[:7500].max(), flow_ml_s[7500:].max()


@pytest.mark.parametrize(("frame_count", "tolerance"), [(25, 0.1), (50, 0.03)])
@pytest.mark.parametrize("shift", [0, 2, 7, -3])
def test_peaks_match_the_analytic_curve_wherever_the_cine_starts(frame_count, tolerance, shift):
    filling = measure_curve(np.roll(compute_volumes_ml(frame_count), shift))
    early_ml_s, atrial_ml_s = compute_true_peaks_ml_s()
    assert filling.waves == "separate"
    assert filling.early_peak_rate_ml_s == pytest.approx(early_ml_s, rel=tolerance)
    assert filling.atrial_peak_rate_ml_s == pytest.approx(atrial_ml_s, rel=tolerance)
    assert filling.early_to_atrial_ratio == pytest.approx(early_ml_s / atrial_ml_s, rel=tolerance)
    assert filling.time_to_peak_ms == pytest.approx(0.16 * CYCLE_MS, abs=2)


def build_curve(*waves):
    """Return 30 volumes that fall until frame 10, and rise in (first frame, last frame, mL) `waves`."""

    def compute_step(first, last):
        return np.sin(np.pi / 2 * ((np.arange(30) - first) / (last - first)).clip(0, 1)) ** 2

    filled_ml = sum(volume_ml * compute_step(first, last) for first, last, volume_ml in waves)
    return 150 - sum(wave[2] for wave in waves) * compute_step(0, 10) + filled_ml


def test_larger_atrial_wave_is_not_taken_for_the_early_one():
    assert measure_curve(build_curve((10, 20, 30), (24, 30, 45))).early_to_atrial_ratio < 0.5


def test_waves_are_separated_when_both_lie_in_the_atrial_window():
    filling = measure_curve(build_curve((10, 20, 60), (20, 30, 30)), interval_ms=13)
    assert filling.early_to_atrial_ratio == pytest.approx(2)


@pytest.mark.parametrize(
    "waves",
    [[(10, 30, 80)], [(10, 22, 80)], [(10, 26, 50), (19, 30, 30)], [(10, 14, 6), (18, 30, 70)]],
    ids=["one wave", "no atrial contraction", "overlapping", "early inflow too small"],
)
def test_single_wave_gives_no_rates(waves):
    assert measure_curve(build_curve(*waves)) == Filling("fused")


@pytest.mark.parametrize(("frame_count", "is_cyclic"), [(21, False), (24, False), (21, True)])
def test_cine_that_misses_the_atrial_wave_gives_only_the_early_one(frame_count, is_cyclic):
    filling = measure_curve(compute_volumes_ml(25)[:frame_count], CYCLE_MS / 25, is_cyclic)
    assert (filling.waves, filling.atrial_peak_rate_ml_s) == ("atrial-not-imaged", None)
    assert filling.early_peak_rate_ml_s == pytest.approx(compute_true_peaks_ml_s()[0], rel=0.05)


def test_long_frame_interval_gives_no_rates_and_a_note(segmented):
    assert segmented.measurements.filling == Filling("unresolved")
    assert NOTES["unresolved"] in segmented.measurements.notes


def test_measures_of_the_exact_ventricle_match_the_phantom():
    phantom = generate_phantom(spacing_mm=(4, 4, 8))
    measured = measure_left_ventricle(
        build_exact_ventricle(phantom), phantom.cine, list(range(25)), lvmesh.Options(),
        cyclic=True, phases=Phases(0, 9),
    )  # fmt: skip
    expected_mm = 2 * phantom.anatomy.inner_mm[[0, 9]] * compute_radius_profile(np.array(1 / 3))
    assert [measured.diameter_ed_mm, measured.diameter_es_mm] == pytest.approx(expected_mm, rel=0.01)
    assert measured.mass_to_volume_g_ml == pytest.approx(
        1.05 * phantom.anatomy.myocardium_ml[0] / 150, rel=0.03
    )
    rates_ml_s = [measured.filling.early_peak_rate_ml_s, measured.filling.atrial_peak_rate_ml_s]
    assert rates_ml_s == pytest.approx(compute_true_peaks_ml_s(), rel=0.1)
    assert measured.peak_filling_rate_ml_s == max(rates_ml_s)
