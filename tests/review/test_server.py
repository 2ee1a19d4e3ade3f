"""The review server's HTTP interface, with valid and invalid requests."""

import csv
import json
import random
import re
import shutil
import socket
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from support.request_fuzz import build_valid_corrections, find_failures
from support.results import replace_base_choices
from support.reviews import serve_in_thread
from support.studies import edit_labels, read_contents, read_measurements, run_command

from lvmesh import tables
from lvmesh.anatomy.base_choices import BaseChoices
from lvmesh.corrections.ends import find_end_slices
from lvmesh.errors import InputError
from lvmesh.results import load, read_summary, update
from lvmesh.results.corrections import DrawnContour, ExcludedSlices, SignOff, from_json
from lvmesh.review.access_control import AccessTokens
from lvmesh.review.progress_file import PROGRESS_FILE_NAME
from lvmesh.review.queue import build_queue
from lvmesh.review.responses import build_state
from lvmesh.review.server import ReviewServer
from lvmesh.review.session import Session
from lvmesh.tables.rows import build_failed_row

ACCEPT = {"kind": "SignOff", "decision": "accepted", "note": ""}


def build_other_base_correction(directory):
    (finding,) = load(directory).measurements.quality.doubts
    return {"kind": "BasalSlice", "phase": "es", "slice": finding.answers[1].slice}


def parse_answers(result):
    """Return the correction and the displayed EF, or an empty string, of each answer button."""
    markup = build_state(result, "study")["panels"]["questions"]
    buttons = re.findall(r"data-answer='(.*?)'.*?(?:EF (\d+) %|</button>)", markup, re.DOTALL)
    return [(from_json(json.loads(answer)), ef_percent and int(ef_percent)) for answer, ef_percent in buttons]


def test_routes_require_token_loopback_host_and_same_origin(original_cohort):
    with serve_in_thread(original_cohort) as client:
        assert client.address.startswith("http://127.0.0.1:")
        for method, path in (("GET", "/?"), ("GET", "/report?study=clean&"), ("POST", "/api/queue?")):

            def get_status(token=client.token, **headers):
                return client.send_request(method, f"{path}token={token}", "{}", headers)[0]  # noqa: B023

            assert get_status() == get_status(Host="localhost:9000", Origin="http://localhost:9000") == 200
            assert {get_status(token) for token in ("", client.token[:-1], "%ff")} == {403}
            assert {get_status(Host=host) for host in ("example.org", "localhost.example.org", "")} == {403}
            assert {
                get_status(Origin=item) for item in ("null", "http://127.0.0.1:1", "http://example.org")
            } == {403}
        assert client.send_request("GET", f"/?token={client.token}")[2]["Cache-Control"] == "no-store"


def test_launch_token_is_single_use():
    tokens = AccessTokens()
    assert [
        tokens.redeem_launch_token(candidate)
        for candidate in ("", tokens.launch_token, tokens.launch_token, "")
    ] == [
        False,
        True,
        False,
        False,
    ]


def test_paths_outside_directory_return_404(cohort, tmp_path):
    outside = shutil.copytree(cohort / "clean", tmp_path / "outside")
    (cohort / "link").symlink_to(outside, target_is_directory=True)
    with serve_in_thread(cohort) as client:
        for name in ("../outside", str(outside), "link", "clean/../../outside", ".", ""):
            assert client.post_json("study", study=name)[0] == 404
            assert client.send_request("GET", f"/report?study={name}&token={client.token}")[0] == 404
        for path in ("/cohort.csv", "/clean/labels.nii.gz", "/../outside/report.html"):
            assert client.send_request("GET", f"{path}?token={client.token}")[0] == 404


def test_queue_orders_flagged_first_and_signed_off_last():
    kinds = {
        "failed": {"status": "failed"},
        "accepted": {"status": "review", "sign_off": "accepted"},
        "ok": {},
        "uncertain": {"ef_expected_error_points": 3.5},
        "certain": {"ef_expected_error_points": 1.2},
        "rv": {"rv_status": "review"},
        "half done": {"corrected": True},
        "flagged": {"status": "review", "ef_expected_error_points": 2.0},
    }
    rows = [build_failed_row(name, "") | {"status": "ok"} | row for name, row in kinds.items()]
    order = [entry["study"] for entry in build_queue(rows)]
    assert order == ["flagged", "half done", "rv", "uncertain", "certain", "ok", "accepted", "failed"]


def test_ef_intervals_are_shown_in_queue_and_measures(segmented):
    right = replace(segmented.measurements.right_ventricle, ef_interval_percent=(40.2, 59.5))
    measured = replace(segmented.measurements, ef_interval_percent=(52.4, 66.5), right_ventricle=right)
    result = replace(segmented, reported_measurements=measured)
    markup = build_state(result, "study")["panels"]["numbers"]
    assert ">EF: 90 % interval 52 to 67 %" in markup and ">RV EF: 90 % interval 40 to 60 %" in markup
    assert build_queue([result.to_row("study")])[0]["efInterval"] == "52–67"


def test_correction_is_saved_immediately_and_regenerates_outputs(cohort):
    directory, before = cohort / "flagged", read_contents(cohort)
    with serve_in_thread(cohort) as client:
        status, state = client.post_corrections("flagged", build_other_base_correction(directory))
        assert (status, state["entry"]["status"]) == (200, "ok")
        assert load(directory).revision == state["revision"]
    after, corrected = read_contents(cohort), load(directory)
    assert {name for name in before if "/stored/" not in name} <= after.keys()
    assert np.array_equal(np.asarray(nib.load(directory / "labels.nii.gz").dataobj).T, corrected.labels)
    assert after["flagged/labels.nii.gz"] != before["flagged/labels.nii.gz"]
    assert b"basal slice at ES" in after["flagged/report.html"]
    rows = {row["study"]: row for row in csv.DictReader(after["cohort.csv"].decode("utf-8-sig").splitlines())}
    assert float(rows["flagged"]["ef_percent"]) == pytest.approx(corrected.measurements.ef_percent, abs=0.01)


def test_base_answers_yield_displayed_ef(cohort):
    automatic = load(cohort / "flagged")
    answers = parse_answers(automatic)
    results = [automatic.correct(answer).measurements for answer, _ in answers]
    assert [round(result.ef_percent) for result in results] == [ef_percent for _, ef_percent in answers]
    assert results[0].ef_percent == pytest.approx(automatic.measurements.ef_percent, abs=1e-3)
    assert [result.quality.status for result in results] == ["ok", "ok"]


@pytest.mark.parametrize("is_recorded", [False, True], ids=["derived", "recorded by 0.3.0"])
def test_base_answers_follow_other_corrections(original_cohort, segmented, is_recorded):
    result = load(original_cohort / "flagged")
    (current, other), ed_frame = result.measurements.quality.doubts[0].answers, result.measurements.ed_frame
    ed_base = find_end_slices(result.heart, "left", ed_frame)[0]
    if not is_recorded:
        areas_mm2 = np.zeros((2, result.cine.stack.shape[0]))
        choices = BaseChoices(
            ((ed_base, current.slice), (ed_base, other.slice)), np.array([0.6, 0.4]), areas_mm2
        )
        result = replace_base_choices(segmented, choices)
    assert len(parse_answers(result)) == 2
    outline_mm = result.heart.left.compute_outlines_mm()[0][ed_frame, 5, ::6]
    drawing = DrawnContour(
        ed_frame, 5, "endocardium", tuple(map(tuple, (outline_mm + outline_mm.mean(axis=0)) / 2))
    )
    # Excluded alone, the basal slice of ES would be interpolated, and EF would hardly change.
    for correction in (drawing, ExcludedSlices((ed_base, current.slice))):
        corrected = result.correct(correction)
        assert corrected.measurements.ef_percent != pytest.approx(current.ef_percent, abs=1)
        for index, (answer, ef_percent) in enumerate(parse_answers(corrected)):
            answered = corrected.correct(answer).measurements
            assert is_recorded if ef_percent == "" else abs(answered.ef_percent - ef_percent) < 0.51
            assert index or answered.esv_ml == corrected.measurements.esv_ml


def test_correction_clears_acceptance(cohort):
    update(cohort / "clean", lambda result: result.correct(accept=True))
    with serve_in_thread(cohort) as client:
        revision = client.post_json("study", study="clean")[1]["revision"]
        exclusion = {"kind": "ExcludedSlices", "slices": [6]}
        changed = client.post_json("correct", study="clean", revision=revision, corrections=[exclusion])[1]
        assert changed["entry"]["decision"] is None and "accept it again" in changed["panels"]["history"]
    assert {row["sign_off"] for row in tables.cohort_rows(cohort)} == {None}


def test_load_imports_externally_edited_labels(cohort):
    def erase_base(labels):
        labels[:, :4] = 0

    before = read_measurements(cohort / "clean")["edv_ml"]
    edit_labels(cohort / "clean", erase_base)
    session = Session(cohort)
    assert session.load_result("clean").measurements.edv_ml < before - 10
    session.output_scheduler.close()


def test_labels_edited_after_loading_make_the_revision_stale(cohort):
    with serve_in_thread(cohort) as client:
        revision = client.post_json("study", study="clean")[1]["revision"]
        edit_labels(cohort / "clean", lambda labels: labels[:, :4].fill(0))
        for endpoint in ("correct", "undo"):
            assert (
                client.post_json(endpoint, study="clean", revision=revision, corrections=[ACCEPT])[0] == 409
            )
        assert "Edited the labels" in client.post_json("study", study="clean")[1]["panels"]["history"]
    assert read_measurements(cohort / "clean")["sign_off"] is None


def test_stale_revision_returns_409(cohort):
    directory = cohort / "clean"
    with serve_in_thread(cohort) as client:
        revision = client.post_json("study", study="clean")[1]["revision"]
        update(directory, lambda result: result.correct(SignOff("rejected", "Motion")))
        for endpoint in ("correct", "undo"):
            assert (
                client.post_json(endpoint, study="clean", revision=revision, corrections=[ACCEPT])[0] == 409
            )
        assert client.post_json("study", study="clean")[1]["entry"]["decision"] == "rejected"
    assert read_measurements(directory)["sign_off"] == {"decision": "rejected", "note": "Motion"}


def test_pending_outputs_are_regenerated_after_restart(cohort, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("lvmesh.review.output_scheduler.OutputScheduler.schedule_study", lambda *_: None)
        with serve_in_thread(cohort) as client:
            client.post_corrections("flagged", build_other_base_correction(cohort / "flagged"))
    assert not read_summary(cohort / "flagged").is_complete()
    Session(cohort).output_scheduler.close()
    assert read_summary(cohort / "flagged").is_complete()
    assert json.loads((cohort / PROGRESS_FILE_NAME).read_text())["undrawn"] == []


def test_failed_regeneration_is_reported(cohort):
    session = Session(cohort)
    shutil.rmtree(cohort / "clean")
    session.output_scheduler.schedule_study("clean")
    session.output_scheduler.close()
    (failure,) = session.output_scheduler.errors.values()
    assert failure.startswith("The files of clean could not be brought up to date.")


def test_single_result_review_updates_cohort_tables(cohort):
    with serve_in_thread(cohort / "clean") as client:
        assert [entry["study"] for entry in client.post_json("queue")[1]["entries"]] == ["clean"]
        assert client.post_json("study", study="flagged")[0] == 404
        assert client.post_corrections("clean", ACCEPT)[0] == 200
    assert "accepted" in (cohort / "cohort.csv").read_text("utf-8")


def test_invalid_directory_and_busy_port_raise_input_errors(original_cohort, tmp_path):
    process = run_command("review", tmp_path, "--no-browser")
    assert (process.returncode != 0, process.stdout) == (True, "")
    assert "holds no result" in process.stderr
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match="choose another"):
        ReviewServer(original_cohort, taken.getsockname()[1])


def test_fuzzed_requests_cause_no_server_error(cohort, segmented):
    before, frame = read_measurements(cohort / "clean")["ef_percent"], segmented.measurements.ed_frame
    point = segmented.heart.left.compute_outlines_mm()[0][frame, 5, 0].tolist()
    with serve_in_thread(cohort) as client:
        assert (
            find_failures(client, "clean", build_valid_corrections(frame, 5, point), random.Random(0), 150)
            == []
        )
        assert client.send_request("POST", f"/api/queue?token={client.token}", " " * 200_001)[0] == 400
    assert read_measurements(cohort / "clean")["ef_percent"] == before


def test_cached_result_is_loaded_again_after_its_reference_ranges_change(cohort, tmp_path):
    session, path = Session(cohort), tmp_path / "ranges.csv"
    cached = session.load_result("clean")
    assert session.load_result("clean") is cached
    path.write_text("measure,sex,age_min,age_max,lower,upper\nedv_ml,,,,1,2\n")
    update(cohort / "clean", lambda result: result, reference_ranges=path)
    reloaded = session.load_result("clean")
    assert reloaded.reference_ranges and session.load_result("clean") is reloaded
    session.output_scheduler.close()
