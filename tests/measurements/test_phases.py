from dataclasses import replace

import numpy as np
import pytest
from support.synthetic_results import make_synthetic_result

import lvmesh
from lvmesh.measurements.phases import select_heart_phases

DELAY = 2


@pytest.fixture(scope="module")
def dyssynchronous_result():
    """The right ventricle contracts `DELAY` frames after the left."""
    result = make_synthetic_result(0)
    frames = result.frame_numbers
    heart = result.heart.replace_chambers(result.heart.right.select_frames(np.roll(frames, DELAY)))
    phases = select_heart_phases(heart, frames, result.cine, result.options)
    return lvmesh.Result.from_automatic(result.scan, replace(result.automatic, heart=heart, phases=phases))


def test_right_ventricle_is_measured_at_its_own_extreme_volumes(dyssynchronous_result):
    right, expected = (
        dyssynchronous_result.measurements.right_ventricle,
        make_synthetic_result(0).measurements.right_ventricle,
    )
    assert (right.edv_ml, right.esv_ml) == (max(right.volumes_ml), min(right.volumes_ml))
    assert right.ef_percent == pytest.approx(expected.ef_percent)
    assert (
        right.es_frame
        == (expected.es_frame + DELAY) % len(right.volumes_ml)
        != dyssynchronous_result.measurements.es_frame
    )


def test_pinned_frame_applies_to_both_ventricles(dyssynchronous_result):
    frame = dyssynchronous_result.measurements.es_frame
    right = dyssynchronous_result.correct(es_frame=frame).measurements.right_ventricle
    assert (right.es_frame, right.esv_ml) == (frame, right.volumes_ml[frame])
