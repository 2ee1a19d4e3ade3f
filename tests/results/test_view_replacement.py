"""A rerun with other long-axis views over a corrected result."""

from dataclasses import replace

import pytest
from support.synthetic_results import make_viewed_result

import lvmesh
from lvmesh.corrections.ends import find_end_slices
from lvmesh.results import Result, update
from lvmesh.results.corrections import MovedHinge


def keep_views(result, count):
    long_axis = result.automatic.long_axis
    scan = replace(result.scan, study=result.study.replace_views(result.study.long_axis[:count]))
    long_axis = replace(long_axis, views=long_axis.views[:count]) if count else None
    return Result.from_automatic(scan, replace(result.automatic, long_axis=long_axis))


@pytest.mark.parametrize("previous_count", [0, 1])
def test_corrected_stack_gets_the_new_views_and_keeps_its_contours(previous_count, tmp_path):
    result = make_viewed_result()
    base, apex = find_end_slices(result.heart, "left", result.measurements.ed_frame)
    corrected = keep_views(result, previous_count).correct(ed_apex=apex + (1 if base > apex else -1))
    corrected.save(tmp_path, outputs=[])
    result.save(tmp_path, outputs=["labels"])
    merged = lvmesh.load(tmp_path)
    assert merged.measurements.frames == corrected.measurements.frames != result.measurements.frames
    assert merged.measurements.left_atrium == result.measurements.left_atrium
    assert merged.undo().measurements.valve_plane == result.measurements.valve_plane
    assert (tmp_path / "long-axis" / "four-chamber_labels.nii.gz").is_file()


def test_signed_off_result_gets_the_new_views_only_once_reopened(tmp_path, caplog):
    result = make_viewed_result()
    keep_views(result, 0).correct(ed_base=3).correct(accept=True).save(tmp_path, outputs=[])
    kept = result.save(tmp_path, outputs=[])
    assert kept.measurements.left_atrium is None and kept.to_dict()["input"]["long_axis"] == []
    assert "--reopen" in caplog.text
    update(tmp_path, lambda loaded: loaded.correct(reopen=True))
    assert result.save(tmp_path, outputs=[]).measurements.left_atrium == result.measurements.left_atrium


def test_corrected_view_is_not_replaced(tmp_path, caplog):
    previous = keep_views(make_viewed_result(), 1)
    target_mm = previous.state.long_axis.views[0].hinges_mm["mitral"][0, 0] + 2
    corrected = previous.correct(MovedHinge(0, 0, 0, tuple(target_mm.tolist()))).save(tmp_path, outputs=[])
    merged = make_viewed_result().save(tmp_path, outputs=[])
    assert merged.measurements.long_axis == corrected.measurements.long_axis
    assert "views were corrected" in caplog.text
