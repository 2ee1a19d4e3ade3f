"""The time and reader of each step, and the sex and age of the patient."""

from datetime import UTC, datetime

import pytest
from support.results import create_base_eraser, get_small_result
from support.studies import edit_labels, read_measurements, run_command
from support.synthetic_results import make_synthetic_result

import lvmesh
from lvmesh.review.app import apply_corrections
from lvmesh.review.session import Session


@pytest.fixture
def result():
    return make_synthetic_result(0)


def test_each_step_stores_its_time_and_reader(result, tmp_path):
    start = datetime.now(UTC).replace(microsecond=0)
    result.correct(weight_kg=70).correct(sex="f", accept=True, reader=" Zoë ").save(tmp_path, outputs=())
    document = lvmesh.load(tmp_path).to_dict()
    assert [item["reader"] for item in document["corrections"]] == [None, "Zoë", "Zoë"]
    for time in (document["sign_off_time"], *(item["time"] for item in document["corrections"])):
        assert start <= datetime.fromisoformat(time) <= datetime.now(UTC)
    assert document["sign_off_reader"] == "Zoë"


def test_sign_off_belongs_to_the_reader_who_decided(result):
    accepted = result.correct(accept=True, reader="A")
    annotated = accepted.correct(age_years=50, reader="B").correct(note="Seen", reader="B")
    changed = annotated.correct(es_frame=result.state.es_frame + 1, reader="B")
    cases = [
        (annotated, "A"),
        (accepted.correct(accept=True, reader="B"), "B"),
        (accepted.correct(reject=True, note="Blurred", reader="B"), "B"),
        (accepted.correct(reject=True, reader="B").undo(), "A"),
        (accepted.correct(reopen=True, reader="B"), None),
        (changed, None),
        (changed.correct(accept=True, note="Again", reader="C"), "C"),
    ]
    assert [item.to_dict()["sign_off_reader"] for item, _ in cases] == [reader for _, reader in cases]


@pytest.mark.parametrize("reader", ["a\nb", "x" * 101, "\udcff"])
def test_reader_must_be_one_short_line(result, reader):
    with pytest.raises(lvmesh.InputError, match="one line"):
        result.correct(accept=True, reader=reader)


def test_correct_and_review_record_their_reader(tmp_path):
    result = get_small_result().save(tmp_path, outputs=["labels"])
    edit_labels(tmp_path, create_base_eraser(result.state.ed_frame))
    process = run_command("correct", tmp_path, "--sex", "F", "--age", "0", "--reader", "AB")
    assert process.returncode == 0, process.stderr
    session = Session(tmp_path, "CD")
    request = {"study": tmp_path.name, "revision": lvmesh.load(tmp_path).revision}
    apply_corrections(session, request | {"corrections": [{"kind": "SignOff", "decision": "accepted"}]})
    session.output_scheduler.close()
    document = read_measurements(tmp_path)
    expected = [("EditedLabels", "AB"), ("Demographics", "AB"), ("SignOff", "CD")]
    assert [(item["kind"], item["reader"]) for item in document["corrections"]] == expected
    assert (document["settings"]["sex"], document["settings"]["age_years"]) == ("f", 0)


def test_rerun_keeps_sex_age_and_sign_off_unless_it_gives_new_values(tmp_path):
    cine = get_small_result().cine

    def segment_and_save(**options):
        return lvmesh.segment(cine, options=lvmesh.Options(**options)).save(tmp_path, outputs=())

    segment_and_save(sex="f", age_years=50).correct(accept=True, reader="A").save(tmp_path, outputs=())
    saved = segment_and_save(age_years=51)
    assert (saved.options.sex, saved.options.age_years, saved.sign_off_step.reader) == ("f", 51, "A")


@pytest.mark.parametrize("values", [{"sex": "female"}, {"age_years": 1956}, {"age_years": float("nan")}])
def test_invalid_sex_or_age_is_refused(result, values):
    with pytest.raises(lvmesh.InputError):
        result.correct(**values)
