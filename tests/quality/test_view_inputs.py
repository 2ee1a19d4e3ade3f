"""Faults of a whole long-axis view, which withhold all of its measures."""

from dataclasses import replace

import numpy as np
import pytest
from support.long_axis_views import create_long_axis, create_view, scale_view

from lvmesh.geometry.timing import normalise_contraction
from lvmesh.measurements.long_axis import measure_views_alone
from lvmesh.options import Options
from lvmesh.quality.long_axis import find_view_findings
from lvmesh.tracking.values import select_reference_view

VIEW = create_view()


def select_frames(frames):
    return replace(
        VIEW,
        wall_mm=VIEW.wall_mm[frames],
        match=VIEW.match[frames],
        contraction=normalise_contraction(-VIEW.contraction[frames]),
        chambers_mm={name: points[frames] for name, points in VIEW.chambers_mm.items()},
    )


@pytest.mark.parametrize(
    ("view", "code"),
    [
        (select_frames(np.arange(5)), "cycle_incomplete"),
        (select_frames(np.arange(11, 20)), "cycle_incomplete"),
        (select_frames(np.tile(np.arange(20), 2)), "cycle_repeated"),
        (scale_view(VIEW, 2), "size_implausible"),
        (scale_view(VIEW, 0.3), "size_implausible"),
    ],
)
def test_faulty_view_has_a_finding_and_no_measures(view, code):
    long_axis = create_long_axis(view)
    measurements = measure_views_alone(long_axis, Options())
    assert {finding.code for finding in find_view_findings(long_axis, has_stack=False)} == {code}
    assert measurements.long_axis is None and measurements.left_atrium.max_volume_ml is None
    assert measurements.strain.longitudinal_percent is None


@pytest.mark.parametrize(
    "frames",
    [np.arange(16), [VIEW.es_frame, 0], *(np.roll(np.arange(20), shift) for shift in range(0, 20, 3))],
)
def test_prospective_gating_two_phases_and_any_first_frame_are_accepted(frames):
    assert not list(find_view_findings(create_long_axis(select_frames(frames)), has_stack=False))


def test_view_of_two_beats_is_no_reference_and_gives_no_heart_rate():
    repeated = replace(select_frames(np.tile(np.arange(20), 2)), cycle_ms=2000.0)
    assert select_reference_view([repeated, VIEW]) is VIEW
    assert measure_views_alone(create_long_axis(repeated), Options()).heart_rate_bpm is None


def test_view_out_of_time_order_is_no_reference():
    ordered = create_view("two-chamber")
    assert select_reference_view([VIEW, ordered]) is VIEW
    assert select_reference_view([replace(VIEW, largest_step=10.0), ordered]) is ordered
