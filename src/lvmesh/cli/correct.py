"""`lvmesh correct`: apply, list and undo the corrections and the sign-off of a result."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from click import Choice, argument, echo, option

from lvmesh.cli import arguments as arg
from lvmesh.cli.startup import import_nibabel
from lvmesh.cli.study import print_result
from lvmesh.errors import InputError
from lvmesh.options import parse_slices

if TYPE_CHECKING:
    from lvmesh.measurements.reference_ranges import ReferenceRanges
    from lvmesh.results import Result

_FRAME = "N|auto"


@argument("result", type=Path)
@option("--ed-base", type=int, metavar="N", help="The basal slice at ED. Slices count from 0.")
@option("--es-base", type=int, metavar="N", help="The same at ES.")
@option("--ed-apex", type=int, metavar="N", help="The last slice with a cavity at ED.")
@option("--es-apex", type=int, metavar="N", help="The same at ES.")
@option(
    "--ventricle",
    type=Choice(["left", "right"]),
    default="left",
    show_default=True,
    help="The ventricle whose base or apex is given.",
)
@option("--ed-frame", metavar=_FRAME, help="Pin end-diastole to this frame, or unpin it.")
@option("--es-frame", metavar=_FRAME, help="The same for end-systole.")
@option("--exclude-slices", metavar="N,N", help="Further slices to ignore.")
@option("--include-slices", metavar="N,N", help="Excluded slices to count again.")
@arg.subject_options
@option("--labels", type=Path, metavar="FILE", help="An edited copy of the result's labels.")
@option(
    "--from-json", type=Path, metavar="FILE", help="A list of corrections, such as drags and drawn contours."
)
@option("--accept", is_flag=True, help="Sign the result off as right, until its contours change.")
@option("--reject", is_flag=True, help="Sign it off as unusable.")
@option("--reopen", is_flag=True, help="Take the sign-off back.")
@option("--note", metavar="TEXT", help="A note for the report and the tables.")
@arg.reader
@option("--undo", is_flag=True, help="Take back the last correction.")
@arg.reference_ranges
@option("--outputs", default="", metavar="LIST", help="Further outputs to write, such as stl or slicer.")
def run_correct(
    result: Path,
    labels: Path | None,
    from_json: Path | None,
    undo: bool,
    outputs: str,
    ventricle: str,
    reader: str | None,
    reference_ranges: ReferenceRanges | None,
    **option_values: Any,
) -> None:
    """Correct a result, sign it off, or undo that. No scan is needed.

    RESULT is a result directory. Corrections add up, and a rerun keeps them. With no option, they are listed.
    """
    import_nibabel()
    from lvmesh.results import load, read_summary, update
    from lvmesh.results.edited_files import apply_label_edits, resolve_label_file
    from lvmesh.tables.listings import PENDING_EDIT_MESSAGE

    settings = {
        name: _parse_setting(name, value)
        for name, value in option_values.items()
        if value is not None and value is not False
    }
    corrections = _read_corrections(from_json) if from_json else []
    if undo and (settings or labels or from_json):
        raise InputError("--undo must be used alone: give the new corrections in a second command.")

    if not (undo or settings or labels or from_json or outputs) and reference_ranges is None:
        print_result(load(result))
        if (summary := read_summary(result)) and summary.has_pending_edit():
            echo(f"  Review: {PENDING_EDIT_MESSAGE}")
        return
    undone: list[str] = []

    def apply_changes(stored: Result) -> Result:
        if undo and stored.label_files:
            raise InputError(f"The labels in {result} were edited: run `lvmesh fit` on them first.")
        if undo:
            undone.extend(item.describe() for step in stored.steps[-1:] for item in step.corrections)
            return stored.undo()
        if labels and (summary := read_summary(result)):
            stored = apply_label_edits(stored, [resolve_label_file(summary, labels)], reader=reader)
        return (
            stored.correct(*corrections, ventricle=ventricle, reader=reader, **settings)
            if settings or corrections
            else stored
        )

    saved = update(
        result,
        apply_changes,
        outputs=arg.parse_outputs(outputs),
        reader=reader,
        reference_ranges=reference_ranges,
    )
    for sentence in undone:
        echo(f"Undone: {sentence}")
    print_result(saved)


def _parse_setting(name: str, value: Any) -> Any:
    if name.endswith("_slices"):
        return parse_slices(value)
    if name.endswith("_frame") and value != "auto":
        if not value.removeprefix("-").isdecimal():
            raise InputError(f'A frame is a number counted from 0, or "auto", not "{value}".')
        return int(value)
    return value


def _read_corrections(path: Path) -> list[Any]:
    from lvmesh.results.corrections import from_json

    try:
        corrections = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON: {error}.") from error
    return [from_json(item) for item in (corrections if isinstance(corrections, list) else [corrections])]
