"""State that outlives a review server: the last open study, and the studies with outdated output files."""

import json
from contextlib import suppress
from pathlib import Path
from threading import Lock

from lvmesh.atomic import write_atomically

PROGRESS_FILE_NAME = ".lvmesh-review.json"


class ProgressFile:
    """It holds no correction, so write errors are ignored and a read-only directory can still be viewed."""

    def __init__(self, directory: Path) -> None:
        self._path, self._lock = directory / PROGRESS_FILE_NAME, Lock()
        self.last_study: str | None = None
        self.pending_studies: frozenset[str] = frozenset()
        with suppress(OSError, ValueError, LookupError, TypeError):
            stored = json.loads(self._path.read_bytes())
            self.pending_studies = frozenset(map(str, stored["undrawn"]))
            self.last_study = stored["study"] and str(stored["study"])

    def set_last_study(self, study: str) -> None:
        with self._lock:
            self._write_state(study, self.pending_studies)

    def set_pending(self, study: str, is_pending: bool) -> None:
        """Record whether the output files of `study` still have to be regenerated."""
        with self._lock:
            other_studies = self.pending_studies - {study}
            self._write_state(self.last_study, other_studies | {study} if is_pending else other_studies)

    def _write_state(self, last_study: str | None, pending_studies: frozenset[str]) -> None:
        if (last_study, pending_studies) != (self.last_study, self.pending_studies):
            self.last_study, self.pending_studies = last_study, pending_studies
            with suppress(OSError):
                state = {"study": last_study, "undrawn": sorted(pending_studies)}
                write_atomically(self._path, json.dumps(state))
