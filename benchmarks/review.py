"""Latency of the review page, in Chromium against the real server: `review.py [waits|fuzz]`."""

import argparse
import random
import shutil
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from shared import unpack_cines

import lvmesh
from lvmesh import tables
from lvmesh.tables.register import lock_register

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.browser import drag_mouse, launch_chromium, read_contour_mm, to_screen_pixels
from support.request_fuzz import build_valid_corrections, find_failures
from support.reviews import serve_in_subprocess

REPEATS = 7
FUZZED_REQUESTS = 4_000
INSPECTION_S = 0.8
"""A reviewer looks at the result of one action for at least this long before the next."""
LATENCY_SCRIPT = """id => {
  let start;
  for (const on of ["pointerup", "keydown"]) addEventListener(on, () => (start = performance.now()), true);
  window.latency = new Promise((resolve) => {
    const finish = () => requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - start)));
    new MutationObserver(finish).observe(document.getElementById(id), { childList: true });
  });
}"""


def measure_latency_ms(page, action, *arguments):
    """From the release of the mouse, or the key, until the new numbers are painted."""
    time.sleep(INSPECTION_S)
    page.evaluate(LATENCY_SCRIPT, "numbers")
    action(*arguments)
    return page.evaluate("latency")


def open_page(browser, address):
    page = browser.new_page(viewport={"width": 1366, "height": 768}, reduced_motion="reduce")
    page.goto(address)
    page.wait_for_selector("#numbers table")
    return page


def write_cohort(directory, result, size):
    result.save(directory / "00000")
    for number in range(1, size):
        shutil.copytree(directory / "00000", directory / f"{number:05}")
    with lock_register(directory):
        pass
    tables.cohort_rows(directory)  # As `batch` leaves it.


def measure_corrections(browser, directory, result):
    write_cohort(directory, result, REPEATS + 1)
    latencies = {"drag": [], "base decision": [], "next study": []}
    with serve_in_subprocess(directory) as client:
        page = open_page(browser, client.address)
        viewport, at_es = page.locator("#viewport"), page.locator("#strip [aria-label$='at ES']")
        for _ in range(REPEATS):
            at_es.nth(at_es.count() // 2).click()
            outline = read_contour_mm(viewport, "endocardium")
            drag_points = to_screen_pixels(
                viewport, [outline[0], 0.8 * outline[0] + 0.2 * outline.mean(axis=0)]
            )
            latencies["drag"].append(measure_latency_ms(page, drag_mouse, page, *drag_points))
            at_es.filter(has=page.locator(".endocardium")).nth(1).click()
            latencies["base decision"].append(
                measure_latency_ms(page, page.get_by_label("LV base here").click)
            )
            latencies["next study"].append(measure_latency_ms(page, page.keyboard.press, "a"))
        page.close()
    return latencies


def measure_latencies(temporary_directory, cines):
    with launch_chromium() as browser:
        for name in ("siemens-mixed-views", "SC-HF-I-04"):
            result = lvmesh.segment(cines[name])
            for action, times_ms in measure_corrections(browser, temporary_directory / name, result).items():
                print(f"{name}, {action}: median {median(times_ms):.0f} ms, at most {max(times_ms):.0f} ms")


def fuzz_requests(temporary_directory, cines):
    result = lvmesh.segment(cines["siemens-mixed-views"])
    result.save(temporary_directory / "study")
    frame, index = result.measurements.ed_frame, result.cine.stack.shape[0] // 2
    valid_corrections = build_valid_corrections(
        frame, index, result.heart.left.compute_outlines_mm()[0][frame, index, 0].tolist()
    )
    with serve_in_subprocess(temporary_directory / "study") as client:
        failures = find_failures(client, "study", valid_corrections, random.Random(1), FUZZED_REQUESTS)
    print(*failures, f"{len(failures)} faults in {FUZZED_REQUESTS} damaged requests", sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["waits", "fuzz"], default="waits")
    part = {"waits": measure_latencies, "fuzz": fuzz_requests}[parser.parse_args().part]
    with tempfile.TemporaryDirectory() as temporary_directory:
        part(Path(temporary_directory), unpack_cines(Path(temporary_directory) / "cines"))
