"""Runs the manual's `sh` and `python` examples. Other blocks need a cluster, real scans or an hour."""

import re
import shlex
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
import pytest
from support.dicom_forms import write_classic
from support.studies import run_command, save_frames

import lvmesh
from lvmesh.simulation.libraries import MODULES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def list_examples(page):
    return re.findall(r"^```(sh|python|csv)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if list_examples(page)], ids=lambda page: page.name)
def test_documented_examples_run_successfully(page, phantom, phantom_dataset, tmp_path):
    if page.name == "simulation.md" and not all(map(find_spec, MODULES)):
        pytest.skip('needs the "simulation" extra')
    save_frames(phantom.cine, phantom.cine.voxels, tmp_path / "cine.nii.gz")
    for index in range(3):  # Statistics would count scans with equal grey values once.
        save_frames(phantom.cine, phantom.cine.voxels + index, tmp_path / f"{1001 + index}/sa.nii.gz")
    write_classic(phantom.cine, tmp_path / "study")
    shutil.copytree(phantom_dataset, tmp_path / "labelled")
    for language, text in list_examples(page):
        table_name = "ranges.csv" if text.startswith("measure,") else "manifest.csv"
        name = {"csv": table_name, "python": "example.py"}.get(language)
        if name:
            (tmp_path / name).write_text(text, "utf-8")
        if language == "python":
            subprocess.run([sys.executable, name], cwd=tmp_path, check=True)
        for line in text.splitlines() if language == "sh" else ():
            process = run_command(*shlex.split(line, comments=True)[1:], cwd=tmp_path)
            assert process.returncode == 0, f"{line}: {process.stderr}"
    if page.name == "simulation.md":
        for program in sorted((ROOT / "examples").glob("*.py")):
            subprocess.run([sys.executable, program], cwd=tmp_path, check=True)
    if page.name == "first-cohort.md":
        check_cohort_walk_through(tmp_path)


def check_cohort_walk_through(directory):
    groups = pd.read_excel(directory / "cohort/cohort.xlsx", "Group statistics")
    assert groups.query("measure == 'ef_percent'").set_index("group").n.to_dict() == {
        "control": 1,
        "patient": 2,
    }
    assert "corrected manually in 1 of 3" in (directory / "cohort/methods.txt").read_text("utf-8")
    agreement = {
        name: pd.read_csv(directory / name / "agreement.csv", index_col="measure").loc["esv_ml"]
        for name in ("readers", "visits", "corrections")
    }
    assert [row.n for row in agreement.values()] == [3, 1, 3]
    assert agreement["readers"].bias < 0  # The second reader counted one slice fewer.


def test_citation_names_the_current_version():
    assert f"\nversion: {lvmesh.__version__}\n" in (ROOT / "CITATION.cff").read_text("utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_link_targets_and_anchors_exist(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#([^)]+)", page.read_text("utf-8")):
        headings = re.findall(
            r"^#+ (.*)", (page.parent / (target or page.name)).read_text("utf-8"), re.MULTILINE
        )
        assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_ci_runs_the_readmes_test_command():
    (command,) = re.findall(r"^python3.*pytest.*", PAGES[0].read_text("utf-8"), re.MULTILINE)
    assert command in (ROOT / ".ci" / "run").read_text("utf-8")


@pytest.mark.parametrize("directory", ["benchmarks", "models"])
def test_documented_scripts_import(directory):
    """They are outside the package, so a renaming can break them unnoticed."""
    pytest.importorskip("torch", reason='some scripts need the "train" extra')
    names = sorted(path.stem for path in (ROOT / directory).glob("*.py"))
    subprocess.run([sys.executable, "-c", f"import {', '.join(names)}"], cwd=ROOT / directory, check=True)
