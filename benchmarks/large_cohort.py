"""Time the commands on a large cohort: `large_cohort.py [--studies N] [PART ...]`.

The cohort is copies of two real results, each with its own identity and volumes. Pages need Chromium.
"""

import argparse
import json
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

from shared import unpack_cines
from speed import LVMESH, report_timing

import lvmesh
from lvmesh.outputs.file_names import LABELS, MEASUREMENTS, REPORT, STORED
from lvmesh.tables import PAGE

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.browser import launch_chromium
from support.cohorts import register_groups
from support.reviews import serve_in_subprocess

PAGE_REPEATS = 3
COMPLETE_STUDY = "s00000"
MAX_LINK_COUNT = 1000
"""NTFS allows 1,023 hard links to a file."""


def write_cohort(cohort, results, count):
    """Every `MAX_LINK_COUNT`th study is a whole result. The others link the files that are only read."""
    rng, groups = random.Random(0), {f"s{number:05}": "ABC"[number % 3] for number in range(count)}
    for number, name in enumerate(groups):
        if number % MAX_LINK_COUNT == 0 or number == count - 1:
            source = cohort / name
            results[number == count - 1].save(source)
            document = json.loads((source / MEASUREMENTS).read_bytes())
            paths = [LABELS, REPORT, *(f"{STORED}/{path.name}" for path in (source / STORED).glob("*.zip"))]
            continue
        (cohort / name / STORED).mkdir(parents=True)
        for path in paths:
            (cohort / name / path).hardlink_to(source / path)
        changes = {
            key: round(document[key] * rng.gauss(1, 0.1), 4) for key in ("edv_ml", "ef_percent", "mass_g")
        }
        changes["input"] = document["input"] | {"identity": name}
        (cohort / name / MEASUREMENTS).write_text(json.dumps(document | changes))
    register_groups(cohort, groups)


def time_correction(cohort):
    report_timing("correct, a basal slice", [*LVMESH, "correct", cohort / COMPLETE_STUDY, "--es-base", 3], 0)
    report_timing("correct, sign off", [*LVMESH, "correct", cohort / COMPLETE_STUDY, "--accept"], 0)


def time_review(cohort):
    with launch_chromium() as browser:
        page, started = browser.new_page(), time.perf_counter()
        with serve_in_subprocess(cohort) as client:
            page.goto(f"{client.address}#{COMPLETE_STUDY}")
            page.wait_for_selector("#numbers table")
            print(f"review, until the first study is shown: {time.perf_counter() - started:.2f} s")
            started = time.perf_counter()
            status, response = client.post_corrections(
                COMPLETE_STUDY, {"kind": "SignOff", "decision": "rejected"}
            )
            assert status == 200, response
            print(f"review, a sign-off: {time.perf_counter() - started:.2f} s")
            while client.post_json("visit", study=COMPLETE_STUDY)[1]["hasPendingOutputs"]:
                time.sleep(0.2)
            print(f"review, until the tables hold it: {time.perf_counter() - started:.1f} s")


def time_atlas(cohort):
    report_timing("atlas", [*LVMESH, "atlas", cohort, "-o", cohort.with_name("atlas")], 0)


def time_comparison(cohort):
    report_timing(
        "compare --automatic",
        [*LVMESH, "compare", cohort, "--automatic", "-o", cohort.with_name("compare")],
        0,
    )


def time_page(cohort):
    steps = {
        "Open the page": lambda page: page.goto((cohort / PAGE).as_uri()),
        "Sort by name": lambda page: page.evaluate("document.querySelector('[data-key=study]').click()"),
        "Search": lambda page: page.fill("#search", "s00"),
    }
    seconds = {title: [] for title in steps}
    with launch_chromium() as browser:
        for _ in range(PAGE_REPEATS):
            page = browser.new_page()
            for title, step in steps.items():
                started = time.perf_counter()
                step(page)
                page.wait_for_function("() => document.querySelector('#studies td')")
                page.evaluate("new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)))")
                seconds[title].append(time.perf_counter() - started)
            page.close()
    for title, durations in seconds.items():
        print(f"{title}: {statistics.median(durations):.2f} s (median of {PAGE_REPEATS})")


def main():
    parts = {
        "correct": time_correction,
        "review": time_review,
        "page": time_page,
        "compare": time_comparison,
        "atlas": time_atlas,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--studies", type=int, default=10_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        cohort, cines = Path(directory, "cohort"), unpack_cines(Path(directory))
        results = [lvmesh.segment(cines[name]) for name in ("siemens-mixed-views", "SC-HF-I-04")]
        write_cohort(cohort, results, arguments.studies)
        report_timing("tables, the first time", [*LVMESH, "tables", cohort], 0)
        for name in arguments.parts:
            parts[name](cohort)


if __name__ == "__main__":
    main()
