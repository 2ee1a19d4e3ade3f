"""Tables that reuse their unchanged rows equal those that are written from nothing."""

import random
import shutil

import openpyxl
import pytest
from support.cohorts import register_groups, write_population, write_result

from lvmesh.tables import cohort_rows, listings, long_tables, refresh, workbook
from lvmesh.tables.files import STATE_DIRECTORY, TABLE_NAMES

NOTES = ['<row r="3"></sheetData>', "<r>a & b</r>", " two\nlines\x01 ", "=1+1", "é" * 80, ""]


@pytest.fixture
def cohort(tmp_path):
    write_population(tmp_path, 8)
    refresh(tmp_path)
    return tmp_path


def assert_equals_full_refresh(cohort):
    refresh(cohort)
    actual = {name: (cohort / name).read_bytes() for name in TABLE_NAMES}
    (cohort / STATE_DIRECTORY / "index.json").unlink()
    refresh(cohort)
    assert [name for name in TABLE_NAMES if (cohort / name).read_bytes() != actual[name]] == []


def test_random_changes_give_the_same_bytes_as_a_full_refresh(cohort):
    rng = random.Random(0)
    for step in range(18):
        name = f"patient{rng.randrange(10):05}"
        if step % 6 == 5:
            shutil.rmtree(cohort / name, ignore_errors=True)
        else:
            write_result(
                cohort,
                name,
                ef_percent=rng.choice([60, 60.0, 35.5]),
                sign_off={"decision": "accepted", "note": rng.choice(NOTES)},
                reference_ranges_digest="a",
                reference={"ef_percent": {"position": rng.choice(["below", "above", "within"])}},
            )
        assert_equals_full_refresh(cohort)


def test_change_of_a_curve_alone_reaches_its_table(cohort):
    for volume_ml in (111.25, 222.25):
        write_result(
            cohort, "patient00002", frames=[{"time_ms": 0, "cavity_ml": volume_ml, "myocardium_ml": 9}]
        )
        refresh(cohort)
        assert f",{volume_ml}," in (cohort / "curves.csv").read_text("utf-8")


def test_change_of_a_kept_column_reaches_every_table(cohort):
    register_groups(cohort, {row["study"]: "new" for row in cohort_rows(cohort)})
    assert_equals_full_refresh(cohort)


def test_rows_are_not_copied_from_an_outdated_table(cohort):
    outdated = {name: (cohort / name).read_bytes() for name in TABLE_NAMES}
    write_result(cohort, "patient00002", ef_percent=35.25)
    refresh(cohort)
    expected = {name: (cohort / name).read_bytes() for name in TABLE_NAMES}
    for name, content in outdated.items():
        (cohort / name).write_bytes(content)
    refresh(cohort)
    assert {name: (cohort / name).read_bytes() for name in TABLE_NAMES} == expected


def test_only_changed_rows_are_encoded(cohort, monkeypatch):
    expanded, omitted, write_members = [], [], workbook._write_members
    monkeypatch.setattr(long_tables, "expand_curves", lambda curves: expanded.append(curves) or [])
    monkeypatch.setattr(
        workbook,
        "_write_members",
        lambda *arguments: omitted.append(arguments[-1]) or write_members(*arguments),
    )
    write_result(cohort, "patient00002")
    refresh(cohort)
    assert len(expanded) == 1 and omitted == [{0, 1, 3, 4, 5, 6}]


@pytest.mark.parametrize("note", NOTES[:2])
def test_markup_in_a_copied_row_stays_text(cohort, note):
    write_result(cohort, "patient00002", sign_off={"decision": "accepted", "note": note})
    refresh(cohort)
    write_result(cohort, "patient00004")
    refresh(cohort)
    rows = list(openpyxl.load_workbook(cohort / "cohort.xlsx").active.values)
    assert len(rows) == 9 and note in rows[3]


def test_cache_that_lacks_a_few_changes_gives_current_rows(cohort, monkeypatch):
    monkeypatch.setattr(listings, "MAX_UNCACHED_FRACTION", 0.2)
    cache = cohort / STATE_DIRECTORY / "rows.json"
    before = cache.read_bytes()
    write_result(cohort, "patient00002", ef_percent=35.25)
    assert refresh(cohort)[2]["ef_percent"] == cohort_rows(cohort)[2]["ef_percent"] == 35.25
    assert cache.read_bytes() == before
    shutil.rmtree(cohort / "patient00003")
    refresh(cohort)
    assert b"patient00003" not in cache.read_bytes()
