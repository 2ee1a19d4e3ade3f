"""Metadata from a volume's file name and sidecar files: cardiac phase, body size and repetition time."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass

from lvmesh.options import HEIGHTS_CM, WEIGHTS_KG, Phase
from lvmesh.readers.files import InputFile

ACDC_INFO = "Info.cfg"
MAX_SIDECAR_BYTES = 1 << 20
SUFFIX = re.compile(r"\.\w+(\.gz)?$", re.IGNORECASE)
ACDC_NAME = re.compile(r"_(?:frame(\d+)|4d)(?:_gt)?$", re.IGNORECASE)
INFO_LINE = re.compile(r"""\s*(\w+)\s*:\s*["']?(\d+(?:\.\d*)?)["']?\s*(?:[#;].*)?""")
PHASE_WORDS: dict[Phase, frozenset[str]] = {
    "ed": frozenset({"ed", "diastole", "diastolic", "enddiastole", "enddiastolic"}),
    "es": frozenset({"es", "systole", "systolic", "endsystole", "endsystolic"}),
}
LABEL_WORDS = frozenset(
    {"gt", "label", "labels", "labelmap", "seg", "segmentation", "mask", "masks", "pred", "prediction"}
)


@dataclass(frozen=True)
class Hints:
    phase: Phase | None = None
    height_cm: float | None = None
    weight_kg: float | None = None


def get_stem(file: InputFile) -> str:
    return SUFFIX.sub("", file.location.name)


def has_label_name(file: InputFile) -> bool:
    return not LABEL_WORDS.isdisjoint(_split_name_words(file))


def remove_phase_words(file: InputFile) -> str | None:
    """Return the lower-case stem of `file` without its `PHASE_WORDS`, or None if it has none."""
    parts = re.findall(r"[a-z]+|[^a-z]+", get_stem(file).lower())
    kept = [part for part in parts if not any(part in words for words in PHASE_WORDS.values())]
    return "".join(kept) if len(kept) < len(parts) else None


def read_hints(file: InputFile) -> Hints:
    """Return the phase and body size of `file`. `Info.cfg` applies only to files named as ACDC's are."""
    phases = [phase for phase, words in PHASE_WORDS.items() if words & _split_name_words(file)]
    match = ACDC_NAME.search(get_stem(file))
    info = read_acdc_info(file) if match else {}
    if match and match[1]:
        phases += [phase for phase in PHASE_WORDS if info.get(phase) == int(match[1])]
    return Hints(
        phases[0] if len(set(phases)) == 1 else None,
        filter_range(info.get("height", 0), HEIGHTS_CM),
        filter_range(info.get("weight", 0), WEIGHTS_KG),
    )


def read_acdc_info(file: InputFile) -> dict[str, float]:
    """Return the numbers in the `Info.cfg` beside `file`, if there is one, by lower-case key."""
    lines = _read_text(file.get_sibling(ACDC_INFO)).splitlines()
    return {entry[1].lower(): float(entry[2]) for entry in map(INFO_LINE.fullmatch, lines) if entry}


def list_sidecars(file: InputFile) -> list[InputFile]:
    """Return the possible sidecar files of `file`, whether or not they exist."""
    return [file.get_sibling(ACDC_INFO), file.get_sibling(f"{get_stem(file)}.json")]


def read_repetition_time_ms(file: InputFile) -> float | None:
    """Return RepetitionTime from the BIDS sidecar of `file`, as dcm2niix writes it, or None."""
    with suppress(ValueError, KeyError, TypeError, RecursionError):
        return 1000 * float(json.loads(_read_text(list_sidecars(file)[1]))["RepetitionTime"])
    return None


def filter_range(value: float, limits: tuple[float, float]) -> float | None:
    """Return `value` to three decimals if it is within the inclusive `limits`, else None."""
    return round(value, 3) if limits[0] <= value <= limits[1] else None


def _split_name_words(file: InputFile) -> set[str]:
    return set(re.findall(r"[a-z]+", get_stem(file).lower()))


def _read_text(file: InputFile) -> str:
    """Return the text of `file`, or an empty string if it cannot be read."""
    with suppress(OSError), file.open() as stream:
        return stream.read(MAX_SIDECAR_BYTES).decode("utf-8-sig", errors="replace")
    return ""
