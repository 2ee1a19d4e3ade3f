"""Wall time and peak memory of whole processes, side by side: `speed.py [PART ...]`."""

import argparse
import io
import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
import threading
import time
import timeit
from contextlib import suppress
from pathlib import Path

import nibabel
import numpy as np
import psutil
from scipy import ndimage
from shared import DATA, unpack_cines

import lvmesh
from lvmesh.readers import read_study

ROOT, RELEASE = Path(__file__).parents[1], "63251e0"
LVMESH = [sys.executable, "-m", "lvmesh"]
COHORT_SIZE, DRAG_COUNT = 20, 200
DRAG_SCRIPT = """
import json, sys
source, cine, directory, drags = sys.argv[1:]
sys.path.insert(0, source)
import lvmesh
from lvmesh.results.corrections import Drag
result = lvmesh.segment(cine)
for frame, index, from_mm, to_mm in json.loads(drags):
    result = result.correct(Drag(frame, index, "endocardium", tuple(from_mm), tuple(to_mm)))
result.save(directory)
"""


def write_cine(study, path, zoom=1.0):
    """Write `study` resampled to 256 × 256 × 10 slices × 30 frames, times `zoom` in plane."""
    cine = read_study(study).cine
    voxels = ndimage.zoom(cine.voxels[:, 1:11], (30 / len(cine.voxels), 1, 1, 1), order=1)
    if zoom != 1:
        voxels = np.array([[ndimage.zoom(plane, zoom, order=1) for plane in frame] for frame in voxels])
    steps = [*(np.array(cine.stack.pixel_mm) / zoom), cine.stack.slice_mm[1], 1]
    image = nibabel.Nifti1Image(voxels.T, cine.stack.to_patient * steps)
    image.header.set_xyzt_units("mm", "msec")
    image.header["pixdim"][4] = cine.cycle_ms / 30
    nibabel.save(image, path)
    return path


def time_command(command, sampling_interval_s, clear_output=True):
    """Return the seconds of `command`, and its process tree's RSS in MB every `sampling_interval_s`."""
    if clear_output and "-o" in command:
        # An output directory that is up to date would not be written again.
        shutil.rmtree(command[command.index("-o") + 1], ignore_errors=True)
    started = time.perf_counter()
    process, memory_mb = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL), []
    parent = psutil.Process(process.pid)

    def sample_memory():
        while process.returncode is None:
            with suppress(psutil.Error):
                memory_mb.append(
                    sum(item.memory_info().rss for item in [parent, *parent.children(True)]) / 1e6
                )
            time.sleep(sampling_interval_s)

    if sampling_interval_s:
        threading.Thread(target=sample_memory, daemon=True).start()
    if process.wait():
        raise SystemExit(f"{command} failed")
    return time.perf_counter() - started, memory_mb


def report_timing(name, command, repeats=5):
    """Print the median time and the peak memory. Memory is sampled in a separate warm-up run."""
    first, memory_mb = time_command(command, 0.01)
    seconds = np.median([time_command(command, 0)[0] for _ in range(repeats)]) if repeats else first
    print(f"{name:42} {seconds:7.2f} s {max(memory_mb):6.0f} MB", flush=True)
    return seconds


def build_release_command(directory):
    """Extract version 0.3.0 from the git history to `directory`, and return its command line."""
    archive = subprocess.run(
        ["git", "archive", RELEASE, "src"], capture_output=True, check=True, cwd=ROOT
    ).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(directory, filter="data")
    start = f"import sys; sys.path.insert(0, {str(directory / 'src')!r}); from lvmesh.cli import main; main()"
    return [sys.executable, "-c", start]


def compare_commands(commands, repeats, study_count=0):
    """Print the times of `commands` relative to the first. Runs are interleaved to cancel speed drift.

    With a `study_count`, the ratio is that of studies an hour, and one run gives both time and memory.
    """
    warm_up = [time_command(command, 0.25 if study_count else 0.005) for command in commands.values()]
    rounds = [[time_command(command, 0) for command in commands.values()] for _ in range(repeats)]
    seconds = np.median([[run[0] for run in runs] for runs in rounds or [warm_up]], axis=0)
    for name, (_, memory_mb), item in zip(commands, warm_up, seconds, strict=True):
        ratio = f"{item / seconds[0]:6.2f} ×"
        if study_count:
            ratio = f"{seconds[0] / item:6.2f} × at {3600 * study_count / item:.0f} an hour"
        print(f"{name:42} {item:7.2f} s {max(memory_mb):6.0f} MB {ratio}", flush=True)


def compare_with_release(cine, studies, output):
    programs = {"0.3.0": build_release_command(output.with_name("release")), "now": LVMESH}
    cines = cine.with_name("cines")
    subprocess.run([sys.executable, DATA / "sunnybrook/write_cines.py", cines], check=True)
    for name, arguments in (
        ("default outputs", ["segment", cine]),
        ("labels, no strain", ["segment", cine, "--outputs", "labels", "--no-strain"]),
        ("DICOM with long-axis views", ["segment", studies["siemens-mixed-views"]]),
        ("Sunnybrook cines", ["batch", *sorted(cines.iterdir())[:COHORT_SIZE]]),
        ("two-frame studies", ["batch", *sorted(DATA.glob("acdc/patient*"))[:COHORT_SIZE]]),
    ):
        commands = {
            f"{name}, {key}": [*program, *arguments, "-o", output] for key, program in programs.items()
        }
        if arguments[0] == "batch":
            compare_commands(commands, 0, COHORT_SIZE)
        else:
            compare_commands(commands, 5)


def time_undo(cine, studies, output):
    """Time `correct --undo` after `DRAG_COUNT` drags. Each version replays what it has stored itself."""
    result, rng, drags = lvmesh.segment(cine), np.random.default_rng(0), []
    for _ in range(DRAG_COUNT):
        frame, index = int(rng.integers(30)), int(rng.integers(3, 7))
        point_mm = rng.choice(result.get_contours(frame, index, "mm")["endocardium"])
        drags.append([frame, index, point_mm.tolist(), (point_mm + rng.normal(0, 1, 2)).tolist()])
    programs = {"0.3.0": build_release_command(output.with_name("release")), "now": LVMESH}
    paths, commands = {"0.3.0": output.with_name("release") / "src", "now": ROOT / "src"}, {}
    for name, program in programs.items():
        directory = output.with_name(f"dragged-{name}")
        arguments = [paths[name], cine, directory, json.dumps(drags)]
        subprocess.run([sys.executable, "-c", DRAG_SCRIPT, *arguments], check=True)
        commands[f"undo after {DRAG_COUNT} drags, {name}"] = [*program, "correct", directory, "--undo"]
    compare_commands(commands, 3)


def compare_with_peers(cine, studies, output):
    script, labels = Path(__file__).with_name("peers.py"), output.with_suffix(".nii.gz")
    networks = {name: [sys.executable, script, name, cine, labels] for name in ("monai", "nnunet")}
    labels_only = [*LVMESH, "segment", cine, "-o", output, "--outputs", "labels", "--no-strain"]
    compare_commands({"labels, no strain": labels_only} | networks, 1)


def time_tenfold_cine(cine, studies, output):
    large = write_cine(studies["SC-HF-I-01"], cine.with_name("large.nii.gz"), 10**0.5)
    labels = output.with_name("given.nii.gz")
    report_timing("segment, ten times the voxels", [*LVMESH, "segment", large, "-o", output], 0)
    shutil.copy(output / "labels.nii.gz", labels)
    for arguments in (["correct", output, "--es-base", 7], ["fit", labels, "--image", large, "-o", output]):
        report_timing(f"{arguments[0]}, ten times the voxels", [*LVMESH, *arguments], 0)


def time_commands(cine, studies, output):
    volume, dicom = DATA / "acdc" / "patient001" / "patient001_frame01.nii.gz", studies["SC-HF-I-04"]
    ten_patients = [DATA / "acdc", "--only", "patient??0"]
    for name, arguments, repeats in (
        ("--help", ["--help"], 9),
        ("demo", ["demo", "-o", output], 3),
        ("info, DICOM", ["info", dicom], 3),
        ("segment, one volume", ["segment", volume, "-o", output], 3),
        ("segment, one volume, profile", ["segment", volume, "-o", output, "--features", "profile"], 3),
        ("segment, DICOM", ["segment", dicom, "-o", output], 3),
        ("segment, DICOM, with SEG and SR", ["segment", dicom, "-o", output, "--dicom"], 3),
        ("segment, the cine, profile", ["segment", cine, "-o", output, "--features", "profile"], 1),
        ("segment, the cine", ["segment", cine, "-o", output], 3),
        (
            "fit, the cine's labels",
            ["fit", output / "labels.nii.gz", "--image", cine, "-o", output.with_name("fit")],
            3,
        ),
        ("correct, the cine's basal slice", ["correct", output, "--es-base", 7], 0),
        ("correct, sign off", ["correct", output, "--accept"], 0),
        ("volume-mesh", ["volume-mesh", output, "-o", output.with_name("heart")], 0),
        (
            "train, profile, 10 patients",
            ["train", "--features=profile", *ten_patients, "-o", output.with_suffix(".lvmesh")],
            0,
        ),
        (
            "train, profile, 100 patients",
            ["train", "--features=profile", DATA / "acdc", "-o", output.with_suffix(".lvmesh")],
            0,
        ),
        ("evaluate, 10 patients", ["evaluate", *ten_patients], 0),
    ):
        report_timing(name, [*LVMESH, *arguments], repeats)

    for name, study in (("one volume", volume), ("the cine", cine)):
        seconds = []
        for _ in range(5):
            shutil.rmtree(output, ignore_errors=True)
            started = time.perf_counter()
            lvmesh.segment(study).save(output)
            seconds.append(time.perf_counter() - started)
        print(f"{'Python, segment and save, ' + name:42} {np.median(seconds):7.2f} s")
    seconds = timeit.repeat(lambda: lvmesh.load(output).measurements, number=1)
    print(f"{'Python, load the cine':42} {np.median(seconds):7.2f} s")


if __name__ == "__main__":
    parts = {
        "against_release": compare_with_release,
        "peers": compare_with_peers,
        "commands": time_commands,
        "tenfold": time_tenfold_cine,
        "undo": time_undo,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    with tempfile.TemporaryDirectory() as scratch:
        studies = unpack_cines(Path(scratch))
        cine = write_cine(studies["SC-HF-I-01"], Path(scratch) / "cine.nii.gz")
        for name in parser.parse_args().parts:
            parts[name](cine, studies, Path(scratch) / "out")
