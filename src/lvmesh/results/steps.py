"""A result's history: groups of corrections, each with its time and its reader."""

import os
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

from lvmesh.errors import InputError
from lvmesh.results.corrections import METADATA_CORRECTIONS, Correction, SignOff

MAX_READER_LENGTH = 100


@dataclass(frozen=True, eq=False)
class Step:
    """Corrections that were applied together, and are undone together."""

    id: str
    corrections: tuple[Correction, ...]
    time: str | None = None
    """ISO 8601, in UTC. None for a step of lvmesh 0.3."""
    reader: str | None = None

    @classmethod
    def from_corrections(cls, corrections: tuple[Correction, ...], reader: str | None) -> Self:
        """Return a step with a new id and the current time."""
        time = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        return cls(os.urandom(8).hex(), corrections, time, normalise_reader(reader))

    def describe_origin(self) -> str:
        """Return the reader and the time as far as they are known, as in "AB, 2026-03-01 14:05 UTC"."""
        return ", ".join(filter(None, [self.reader, self.time and f"{self.time[:16].replace('T', ' ')} UTC"]))


def normalise_reader(reader: str | None) -> str | None:
    """Return `reader` without surrounding spaces; None if it is blank."""
    reader = (reader or "").strip()
    if len(reader) > MAX_READER_LENGTH or not reader.isprintable():
        raise InputError(f"A reader's name must be one line of at most {MAX_READER_LENGTH} characters.")
    return reader or None


def find_sign_off_step(steps: tuple[Step, ...]) -> Step | None:
    """Return the step that made the last decision. One that only changes its note does not count."""
    deciding_step, previous = None, SignOff(None)
    for step in steps:
        for correction in step.corrections:
            if isinstance(correction, SignOff):
                if correction.decision != previous.decision or correction.note == previous.note:
                    deciding_step = step
                previous = correction
            elif previous.decision == "accepted" and not isinstance(correction, METADATA_CORRECTIONS):
                previous = SignOff(None)  # The acceptance has lapsed.
    return deciding_step
