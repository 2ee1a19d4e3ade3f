"""A subprocess that regenerates the output files of some studies, then their cohort's tables.

It reads `[parent_directory, [study, ...]]` as JSON from stdin. It writes `{study: error or null}` to stdout,
with the tables' error under the empty name.
"""

import gc
import json
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from lvmesh import tables
from lvmesh.errors import format_error
from lvmesh.results import refresh_outputs


def regenerate_outputs(parent_directory: Path, studies: list[str]) -> dict[str, str | None]:
    with tables.deferred():
        errors = {study: _capture_error(refresh_outputs, parent_directory / study) for study in studies}
    is_cohort = tables.is_cohort(parent_directory)
    return errors | {"": _capture_error(tables.refresh, parent_directory) if is_cohort else None}


def _capture_error(action: Callable[[Path], object], directory: Path) -> str | None:
    try:
        action(directory)
    except Exception as error:
        return format_error(error)
    return None


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # After Ctrl-C, the server waits for this process.
    gc.set_threshold(200_000)  # As in the command: the rows of a large cohort hold no cycles.
    directory_name, study_names = json.load(sys.stdin)
    errors_by_study = regenerate_outputs(Path(directory_name), study_names)
    with suppress(OSError), sys.stdout:  # The pipe is closed if the server was killed.
        json.dump(errors_by_study, sys.stdout)
