"""Random histories of one study in a cohort, compared with a list of the requested steps."""

import os
import shutil
import tempfile
from contextlib import nullcontext
from pathlib import Path
from unittest import mock

import nibabel as nib
import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule
from support.results import (
    get_basal_slice,
    get_main_values,
    get_small_phantom,
    get_small_result,
    kill_at_step,
)
from support.studies import edit_labels, read_measurements, save_frames

import lvmesh
from lvmesh.cohort.task import run_task
from lvmesh.results import Result, load, read_summary, update
from lvmesh.results.corrections import BasalSlice, BodySize, ExcludedSlices, PinnedFrame, SignOff

OUTPUTS = ["labels"]
EDITED_SLICE = 4
kill_steps = st.none() | st.integers(0, 14)
requests = st.one_of(
    st.fixed_dictionaries({"ed_base": st.integers(1, 2)}),
    st.fixed_dictionaries({"es_base": st.integers(2, 3)}),
    st.fixed_dictionaries({"weight_kg": st.integers(50, 90), "height_cm": st.just(170)}),
    st.fixed_dictionaries({"ed_frame": st.just(3)}),
    st.fixed_dictionaries({"exclude_slices": st.just([6])}),
    st.fixed_dictionaries({"accept": st.just(True), "note": st.text(max_size=3)}),
)


def build_expected_correction(request):
    match request:
        case {"ed_base": index}:
            return BasalSlice("ed", index)
        case {"es_base": index}:
            return BasalSlice("es", index)
        case {"ed_frame": frame}:
            return PinnedFrame("ed", frame)
        case {"exclude_slices": slices}:
            return ExcludedSlices(slices)
        case {"note": note}:
            return SignOff("accepted", note)
    return BodySize(**request)


class ResultHistory(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp())
        self.directory = self.root / "cohort" / "sa"
        cine = get_small_phantom().cine
        self.scan = save_frames(cine, cine.voxels, self.root / "sa.nii")
        self.expected_steps = []
        """One entry for each step: the request, or the labels' planes by frame."""
        self.pending_planes = {}
        self.run_batch()

    def teardown(self):
        shutil.rmtree(self.root)

    def run_killable(self, run_update, expected_steps_after, kill_step):
        """Run the operation. If it is killed, it must have been committed entirely or not at all."""
        revision = read_summary(self.directory).revision
        with nullcontext([]) if kill_step is None else kill_at_step(kill_step) as killed:
            run_update()
        if not killed or read_summary(self.directory).revision != revision:
            self.expected_steps, self.pending_planes = expected_steps_after, {}

    def list_steps_with_pending(self):
        return self.expected_steps + [{"planes": self.pending_planes}] * bool(self.pending_planes)

    @rule(request=requests, draw=st.booleans(), kill_step=kill_steps)
    def apply_correction(self, request, draw, kill_step):
        def run_update():
            update(self.directory, lambda result: result.correct(**request), draw=draw)

        self.run_killable(run_update, [*self.list_steps_with_pending(), request], kill_step)

    @rule(frame=st.integers(0, 3))
    def edit_label_file(self, frame):
        def thicken_wall(labels):
            plane = labels[frame, EDITED_SLICE]
            plane[np.roll(plane == 2, 1, axis=0) & (plane == 0)] = 2
            self.pending_planes = self.pending_planes | {frame: plane.copy()}

        edit_labels(self.directory, thicken_wall)

    @rule(kill_step=kill_steps)
    def fit_labels(self, kill_step):
        self.run_killable(
            lambda: lvmesh.fit(self.directory).save(self.directory, outputs=OUTPUTS),
            self.list_steps_with_pending(),
            kill_step,
        )

    @precondition(lambda self: self.expected_steps)
    @rule(kill_step=kill_steps)
    def undo_step(self, kill_step):
        if self.pending_planes:
            with pytest.raises(lvmesh.OutputError):
                update(self.directory, Result.undo)
        else:
            self.run_killable(
                lambda: update(self.directory, Result.undo), self.expected_steps[:-1], kill_step
            )

    @rule(kill_step=kill_steps)
    def rerun_segmentation(self, kill_step):
        if self.pending_planes:
            with pytest.raises(lvmesh.OutputError):
                get_small_result().save(self.directory, outputs=OUTPUTS)
        else:
            self.run_killable(
                lambda: get_small_result().save(self.directory, outputs=OUTPUTS),
                self.expected_steps,
                kill_step,
            )

    @precondition(lambda self: self.expected_steps or self.pending_planes)
    @rule()
    def segment_another_scan(self):
        with pytest.raises(lvmesh.OutputError):
            get_small_result(1).save(self.directory, outputs=OUTPUTS)

    @rule(version=st.sampled_from(["1", "2"]))
    def run_batch(self, version="1"):
        """Run in this process with a cached segmentation. A new `version` forces a rerun."""
        with (
            mock.patch(
                "lvmesh.cohort.run.run_locally", lambda tasks, *_, **__: (run_task(task) for task in tasks)
            ),
            mock.patch("lvmesh.cohort.task.segment", lambda *_, **__: get_small_result()),
            mock.patch("lvmesh.cohort.task.__version__", version),
        ):
            (row,) = lvmesh.batch([self.scan], self.directory.parent, outputs=OUTPUTS)
        assert row["edv_ml"] == read_measurements(self.directory)["edv_ml"]

    @invariant()
    def check_result_matches_history(self):
        result = load(self.directory)
        assert len(result.steps) == len(self.expected_steps)
        for step, expected_step in zip(result.steps, self.expected_steps, strict=True):
            if "planes" in expected_step:
                (edit,) = step.corrections
                assert edit.places == tuple(
                    (frame, EDITED_SLICE) for frame in sorted(expected_step["planes"])
                )
                np.testing.assert_array_equal(
                    edit.planes, [expected_step["planes"][frame] for frame in edit.frames]
                )
            else:
                assert step.corrections == (build_expected_correction(expected_step),)
        assert get_main_values(result) == get_main_values(
            Result.from_automatic(get_small_result().scan, get_small_result().automatic, result.steps)
        )
        assert get_main_values(result) == {
            key: read_measurements(self.directory)[key] for key in get_main_values(result)
        }
        if bases := [
            expected_step["ed_base"] for expected_step in self.expected_steps if "ed_base" in expected_step
        ]:
            assert get_basal_slice(result, "ed") == bases[-1]

        on_disk = np.asarray(nib.load(self.directory / "labels.nii.gz").dataobj).T
        assert read_summary(self.directory).has_pending_edit() == bool(self.pending_planes)
        for frame, plane in self.pending_planes.items():
            np.testing.assert_array_equal(on_disk[frame, EDITED_SLICE], plane)
        if not self.pending_planes:
            assert np.count_nonzero(on_disk != result.labels) < 20


ResultHistory.TestCase.settings = settings(
    max_examples=int(os.environ.get("LVMESH_HISTORIES", 6)),
    stateful_step_count=12,
    deadline=None,
    derandomize=True,
    database=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
TestResultHistory = ResultHistory.TestCase
