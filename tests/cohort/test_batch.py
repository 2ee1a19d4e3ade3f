"""The results that `batch` keeps, recomputes and refuses to replace."""

import gzip
import os
import shutil
import zipfile

import pandas as pd
import pytest
from click.testing import CliRunner
from support.dicom_forms import write_classic
from support.studies import edit_labels, read_contents, read_measurements, replace_voxels, save_frames

import lvmesh
from lvmesh.cli.app import app
from lvmesh.cohort import task
from lvmesh.cohort.studies import Entry
from lvmesh.results import volume_meshing
from lvmesh.results.corrections import PinnedFrame, SignOff

pytestmark = pytest.mark.usefixtures("in_this_process")


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "out"


def run_batch(studies, output_directory, **choices):
    return lvmesh.batch(studies, output_directory, **{"outputs": ["labels"]} | choices)


def invoke_command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def read_table(output_directory, name="cohort.csv"):
    return pd.read_csv(output_directory / name, dtype={"study": str}).set_index("study")


def create_entry_with_weight(path, weight_kg):
    return Entry(path, options=lvmesh.Options(height_cm=180, weight_kg=weight_kg))


def swap_phases(directory):
    """A correction that changes every number."""
    lvmesh.load(directory).correct(PinnedFrame("ed", 1), PinnedFrame("es", 0)).save(directory)


def erase_basal_slices(directory):
    edit_labels(directory, lambda labels: labels[0, :4].fill(0))


def test_failed_study_has_a_row_until_forget_failed(studies, tmp_path, output_directory):
    (tmp_path / "bad.nii.gz").write_bytes(studies[0].read_bytes()[:5000])
    rows = lvmesh.batch([Entry(studies[0], "007"), tmp_path / "bad.nii.gz"], output_directory)
    assert (
        rows == lvmesh.cohort_rows(output_directory)
        and rows[0]["edv_ml"] == read_measurements(output_directory / "007")["edv_ml"]
    )
    assert rows[1]["status"] == "failed" and "truncated or corrupt" in rows[1]["reasons"]
    page = (output_directory / "cohort.html").read_text("utf-8")
    assert "./007/thumbnail.jpg" in page and "./007/report.html" in page
    assert "../cohort.html" in (output_directory / "007" / "report.html").read_text("utf-8")

    assert [row["study"] for row in run_batch([studies[1]], output_directory)] == ["sa"]
    assert list(read_table(output_directory).index) == ["007", "bad", "sa"]
    assert invoke_command("tables", output_directory, "--forget-failed").exit_code == 0
    assert list(read_table(output_directory).index) == ["007", "sa"]


def test_cohort_with_ids_contains_no_name_or_path(phantom, tmp_path, output_directory, caplog):
    source_directory = tmp_path / "Quixote"
    good = save_frames(phantom.cine, phantom.cine.voxels[[2]], source_directory / "Quixote_ED.nii.gz")
    (source_directory / "Quixote cut.nii.gz").write_bytes(good.read_bytes()[:5000])
    for name in ("Quixote a.nii.gz", "Quixote b.nii.gz"):
        save_frames(phantom.cine, phantom.cine.voxels[:2], source_directory / "Quixote two" / name)
    with zipfile.ZipFile(source_directory / "Quixote.zip", "w") as archive:
        archive.writestr("Quixote/Quixote.nii", b"short")
    (source_directory / "Quixote.mhd").write_text(
        "NDims = 3\nDimSize = 64 64 8\nElementType = MET_UCHAR\nElementDataFile = Don Quixote.raw\n"
    )
    paths = [good, *sorted(set(source_directory.iterdir()) - {good}), source_directory / "Quixote absent"]
    lines = [f"P{number},Don Quixote,{path}" for number, path in enumerate(paths)]
    (tmp_path / "m.csv").write_text("\n".join(["patient_id,name,path", *lines]), "utf-8")

    done = invoke_command("batch", tmp_path / "m.csv", "-o", output_directory)
    assert list(read_table(output_directory).status == "failed") == [False] + [True] * 5
    assert "Quixote" not in f"{done.output} {done.exception} {caplog.text}"
    for path in filter(os.path.isfile, output_directory.rglob("*")):
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                content = b"".join(map(archive.read, archive.namelist()))
        assert b"Quixote" not in content + bytes(path) and bytes(tmp_path) not in content, path


def test_cohort_contains_no_series_uid(phantom, tmp_path, output_directory):
    study = write_classic(replace_voxels(phantom.cine, phantom.cine.voxels[:1]), tmp_path / "study")
    (row,) = run_batch([Entry(study, "a", lvmesh.Options(series="1.2.840.99.77"))], output_directory)
    assert "No series matches" in row["reasons"]
    assert not any(
        b"840.99.77" in path.read_bytes() for path in output_directory.rglob("*") if path.is_file()
    )


def test_an_unexpected_error_does_not_quote_the_path(studies, output_directory, monkeypatch):
    def raise_value_error(entry, job):
        raise ValueError(f"Cannot parse {entry.path}")

    monkeypatch.setattr(task, "read_input", raise_value_error)
    (row,) = run_batch([Entry(studies[0], "P1")], output_directory)
    assert "ValueError" in row["reasons"] and "sa.nii" not in row["reasons"]


def test_study_is_recomputed_only_if_input_or_settings_change(studies, output_directory, monkeypatch):
    measured, measure = [], task._compute_result
    monkeypatch.setattr(
        task, "_compute_result", lambda *arguments: measured.append(arguments) or measure(*arguments)
    )

    def is_redone(path, outputs=("labels",), **options):
        measured.clear()
        assert run_batch([Entry(path, "a", lvmesh.Options(**options))], output_directory, outputs=outputs)[0][
            "edv_ml"
        ]
        return bool(measured)

    assert is_redone(studies[0], ["labels", "meshes"])
    os.utime(studies[0])
    assert not is_redone(studies[0])
    labels = output_directory / "a" / "labels.nii.gz"
    original_bytes = labels.read_bytes()
    for damage in (labels.unlink, lambda: labels.write_bytes(original_bytes[:500])):
        damage()
        assert not is_redone(studies[0]) and labels.read_bytes() == original_bytes
    assert is_redone(studies[0], [], height_cm=150)
    assert (output_directory / "a" / "labels.nii.gz").exists() and any(
        (output_directory / "a" / "meshes").iterdir()
    )
    assert is_redone(studies[1], height_cm=150)


def test_corrected_study_keeps_name_and_row_when_studies_are_added(studies, output_directory):
    (automatic,) = run_batch([studies[0]], output_directory)
    swap_phases(output_directory / "sa")
    corrected = read_table(output_directory).loc["sa"]
    assert corrected.corrected and corrected.edv_ml == pytest.approx(automatic["esv_ml"], rel=0.02)

    run_batch(studies[:2], output_directory)
    run_batch([studies[2]], output_directory)
    run_batch([studies[1]], output_directory)
    assert list(read_table(output_directory).index) == ["sa", "1001_sa", "1002_sa"]
    assert (
        read_table(output_directory).loc["sa"].equals(corrected)
        and read_table(output_directory).esv_ml.nunique() == 3
    )


def test_segment_and_correct_update_the_tables(studies, output_directory):
    run_batch([studies[0]], output_directory)
    assert (
        invoke_command(
            "segment", studies[1], "-o", output_directory / "by-hand", "--outputs", "none"
        ).exit_code
        == 0
    )
    assert invoke_command("correct", output_directory / "sa", "--reject", "--note", "Blurred").exit_code == 0
    assert (
        list(read_table(output_directory).index) == ["sa", "by-hand"]
        and read_table(output_directory).sign_off["sa"] == "rejected"
    )
    assert "Blurred" in (output_directory / "cohort.html").read_text("utf-8")
    assert invoke_command("correct", output_directory / "sa", "--undo").exit_code == 0
    assert read_table(output_directory).sign_off.isna().all()


def test_label_edit_is_flagged_then_fitted_and_survives_reruns(studies, output_directory, monkeypatch):
    (first,) = run_batch([create_entry_with_weight(studies[3], 80)], output_directory)
    erase_basal_slices(output_directory / "sa")
    monkeypatch.setattr(task, "__version__", "an upgrade")
    (pending_row,) = run_batch([create_entry_with_weight(studies[3], 80)], output_directory)
    assert pending_row["status"] == "review" and "run `lvmesh fit`" in pending_row["reasons"]

    lvmesh.fit(output_directory / "sa").save(output_directory / "sa")
    fitted = read_table(output_directory).loc["sa"]
    assert fitted.corrected and fitted.edv_ml < first["edv_ml"] - 10
    (lighter,) = run_batch([create_entry_with_weight(studies[3], 45)], output_directory)
    assert lighter["corrected"] and lighter["edv_ml"] == pytest.approx(fitted.edv_ml)
    assert lighter["edv_ml_m2"] == pytest.approx(fitted.edv_ml / 1.5, rel=1e-3)
    assert run_batch([create_entry_with_weight(studies[3], 80)], output_directory, overwrite=True) == [first]


def test_corrected_result_of_other_images_fails_the_row(studies, output_directory):
    (first,) = run_batch([Entry(studies[0], "a")], output_directory)
    swap_phases(output_directory / "a")
    original_contents = read_contents(output_directory / "a")
    (row,) = run_batch([Entry(studies[1], "a")], output_directory)
    assert (row["status"], row["edv_ml"]) == ("failed", None) and "other images" in row["reasons"]
    assert read_contents(output_directory / "a") == original_contents

    lvmesh.load(output_directory / "a").correct(SignOff("accepted", "")).save(output_directory / "a")
    assert read_table(output_directory).status["a"] == "failed"
    (row,) = run_batch([Entry(studies[0], "a")], output_directory)
    assert row["sign_off"] == "accepted" and row["edv_ml"] < first["edv_ml"]


def test_fitted_result_is_not_matched_to_other_scan_with_its_name(
    phantom, studies, tmp_path, output_directory
):
    run_batch([Entry(studies[0], "a")], output_directory)
    user_content = save_frames(phantom.cine, phantom.labels[[2, 5]], tmp_path / "mine.nii.gz")
    lvmesh.fit(user_content, image=studies[1]).save(output_directory / "sa")
    (row,) = run_batch([studies[2]], output_directory)
    assert (row["study"], row["corrected"]) == ("1002_sa", False) and len(read_table(output_directory)) == 3
    assert run_batch([Entry(studies[2], "sa")], output_directory)[0]["status"] == "failed"


def test_moved_or_unreachable_scans_keep_their_rows(phantom, tmp_path, output_directory, caplog):
    scans, moved = tmp_path / "scans" / "a", tmp_path / "archive" / "a"
    write_classic(replace_voxels(phantom.cine, phantom.cine.voxels[[2, 6]]), scans)
    run_batch([scans], output_directory)
    swap_phases(output_directory / "a")
    rows = lvmesh.cohort_rows(output_directory)

    shutil.move(scans, moved)
    assert run_batch([scans], output_directory) == rows and "could not be reached" in caplog.text
    scans.mkdir()  # The mount point of an unmounted drive.
    assert run_batch([scans], output_directory) == rows
    (moved / ".DS_Store").write_bytes(b"clutter")
    (moved / "notes.txt").write_text("Seen.")
    assert run_batch([moved], output_directory) == rows == lvmesh.cohort_rows(output_directory)


def test_manifest_named_cohort_csv_is_not_overwritten(studies, output_directory):
    output_directory.mkdir()
    (output_directory / "cohort.csv").write_text(manifest := f"id,path\nP1,{studies[0]}\n", "utf-8")
    for _ in range(2):
        assert (
            invoke_command(
                "batch",
                "--manifest",
                output_directory / "cohort.csv",
                "-o",
                output_directory,
                "--outputs",
                "none",
            ).exit_code
            == 0
        )
    assert (output_directory / "cohort.csv").read_text("utf-8") == manifest
    assert list(read_table(output_directory, "cohort-2.csv").index) == ["P1"]


def test_only_selected_columns_are_stored_and_selection_persists(studies, tmp_path, output_directory):
    def run_manifest(lines, *options):
        (tmp_path / "m.csv").write_text("\n".join(["id,path,Group,Sex,surname", *lines]), "utf-8")
        return invoke_command(
            "batch", tmp_path / "m.csv", "-o", output_directory, "--outputs", "none", *options
        )

    assert (
        run_manifest([f"a,{studies[0]},DCM,F,Quixote"], "--keep", "sex", "--group-by", "group").exit_code == 0
    )
    assert run_manifest([f"b,{studies[1]},NOR,,Panza"]).exit_code == 0
    assert [(row["sex"], row["group"]) for row in lvmesh.cohort_rows(output_directory)] == [
        ("F", "DCM"),
        (None, "NOR"),
    ]
    assert list(pd.read_excel(output_directory / "cohort.xlsx", "Groups").columns[1:]) == ["DCM", "NOR"]
    assert not any(b"Quixote" in path.read_bytes() for path in output_directory.rglob("*") if path.is_file())

    assert "no column" in str(invoke_command("tables", output_directory, "--group-by", "surname").exception)
    assert invoke_command("tables", output_directory, "--keep", "none").exit_code == 0
    assert not any(b"DCM" in path.read_bytes() for path in output_directory.rglob("*.[cj]s*"))


def test_batch_fits_a_directory_of_labels(phantom, tmp_path, output_directory):
    for name, frames in (("p1_ES", [7]), ("p1_ED", [2]), ("p2", [2, 5])):
        save_frames(phantom.cine, phantom.labels[frames], tmp_path / "labels" / f"{name}.nii.gz")
    rows = run_batch([tmp_path / "labels"], output_directory, fit=True)
    assert [row["study"] for row in rows] == ["p1", "p2"]
    assert [row["edv_ml"] for row in rows] == pytest.approx([phantom.cavity_ml[2]] * 2, rel=0.05)
    assert [row["esv_ml"] for row in rows] == pytest.approx(phantom.cavity_ml[[7, 5]], rel=0.07)
    assert run_batch([tmp_path / "labels"], output_directory, fit=True) == rows


def test_batch_fits_again_when_long_axis_views_are_added(phantom, tmp_path, output_directory):
    labels = save_frames(phantom.cine, phantom.labels[[2, 5]], tmp_path / "labels.nii.gz")
    view = save_frames(phantom.cine, phantom.cine.voxels, tmp_path / "view.nii.gz")
    run_batch([Entry(labels, "a")], output_directory, fit=True)
    run_batch([Entry(labels, "a", lvmesh.Options(long_axis=(view,)))], output_directory, fit=True)
    assert any(
        "long-axis views are not used" in note for note in read_measurements(output_directory / "a")["notes"]
    )


def test_tables_contain_strain_unless_no_strain(phantom, tmp_path, output_directory):
    cine = save_frames(phantom.cine, phantom.cine.voxels, tmp_path / "cine.nii.gz")
    assert run_batch([cine], output_directory, outputs=[], no_strain=True)[0]["tracking_status"] is None
    (row,) = run_batch([cine], output_directory, outputs=[])
    assert (
        row["circumferential_strain_percent"]
        == read_measurements(output_directory / "cine")["strain"]["circumferential_percent"]
        < 0
    )
    assert read_table(output_directory, "segments.csv").circumferential_strain_percent.notna().sum() >= 12


def test_outdated_volume_mesh_is_removed_when_remeshing_fails(studies, output_directory, monkeypatch, caplog):
    pytest.importorskip("mmgpy", reason='needs the "simulation" extra')
    run_batch([studies[0]], output_directory, outputs=["volume-mesh"])
    assert (output_directory / "sa" / "volume-mesh" / "heart.vtu").is_file()

    def raise_meshing_error(result):
        raise lvmesh.LvmeshError("The wall is too thin.")

    monkeypatch.setattr(volume_meshing, "volume_mesh", raise_meshing_error)
    swap_phases(output_directory / "sa")
    assert (
        read_table(output_directory).corrected["sa"]
        and not (output_directory / "sa" / "volume-mesh").exists()
    )
    (row,) = run_batch([studies[0]], output_directory, outputs=["volume-mesh"])
    assert row["corrected"] and "No volume mesh could be made of sa" in caplog.text


def test_results_are_not_written_into_a_study(studies):
    with pytest.raises(lvmesh.OutputError, match="into the study itself"):
        run_batch([studies[0].parent], studies[0].parent / "out")
    assert list(studies[0].parent.iterdir()) == [studies[0]]


def test_convention_is_rejected_without_network_features(studies, output_directory):
    for options in ({"fit": True}, {"features": "profile"}):
        with pytest.raises(lvmesh.InputError, match="--convention acdc applies only to network"):
            run_batch([studies[0]], output_directory, convention="acdc", **options)
    with pytest.raises(lvmesh.InputError, match="--convention acdc does not apply"):
        lvmesh.fit(studies[0], options=lvmesh.Options(convention="acdc"))
    assert not output_directory.exists()


def test_batch_options_reach_every_row(studies, output_directory):
    (row,) = run_batch([create_entry_with_weight(studies[0], 80)], output_directory, no_strain=True)
    settings = read_measurements(output_directory / "sa")["settings"]
    assert (settings["no_strain"], settings["weight_kg"]) == (True, 80)
    assert (row["convention"], row["volume_method"], row["lvmesh_version"]) == (
        "default",
        "short-axis",
        lvmesh.__version__,
    )
