"""Undoing a long history, from the states that a result keeps or stores."""

from unittest import mock

import numpy as np
import pytest
from support.results import get_small_result

import lvmesh
from lvmesh.results.corrections import Drag
from lvmesh.results.replay import Replay
from lvmesh.results.undo import CHECKPOINT_COUNT, CHECKPOINT_INTERVAL

STEP_COUNT = (CHECKPOINT_COUNT + 1) * CHECKPOINT_INTERVAL + 3
DRAGGED_SLICE, EXCLUDED_SLICE = 3, 4


@pytest.fixture(scope="module")
def history():
    """The result after each number of steps. Some steps have two corrections, and one includes a slice."""
    results = [get_small_result()]
    for index in range(STEP_COUNT):
        result, frame = results[-1], results[-1].frame_numbers[index % 2]
        point_mm = result.get_contours(frame, DRAGGED_SLICE, "mm")["endocardium"][index]
        drag = Drag(frame, DRAGGED_SLICE, "endocardium", tuple(point_mm), tuple(point_mm + 0.4))
        settings = {8: {"exclude_slices": [EXCLUDED_SLICE]}, 22: {"include_slices": [EXCLUDED_SLICE]}}
        results.append(
            result.correct(drag, **settings.get(index, {"weight_kg": 60 + index} if index % 3 else {}))
        )
    return results


def assert_same_state(result, expected):
    assert (result.revision, result.options) == (expected.revision, expected.options)
    assert result.state.overrides == expected.state.overrides
    np.testing.assert_array_equal(result.vertices, expected.vertices)


def test_each_undo_restores_the_previous_state(history):
    result = history[-1]
    for expected in history[-2::-1]:
        assert_same_state(result := result.undo(), expected)


def test_each_undo_of_a_stored_result_restores_the_previous_state(history, tmp_path):
    history[-1].save(tmp_path, outputs=())
    for expected in history[-2::-1]:
        lvmesh.load(tmp_path).undo().save(tmp_path, outputs=())
        assert_same_state(lvmesh.load(tmp_path), expected)


def test_undo_of_a_stored_result_replays_from_the_last_checkpoint(history, tmp_path):
    history[-1].save(tmp_path, outputs=())
    result = lvmesh.load(tmp_path)
    with mock.patch.object(Replay, "_apply_effect", autospec=True, side_effect=Replay._apply_effect) as apply:
        result.undo()
    assert apply.call_count == sum(len(step.corrections) for step in result.steps[-3:-1])
