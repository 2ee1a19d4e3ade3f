"""Reading a result directory. Nothing here writes, so no lock is needed."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import msgspec

from lvmesh.anatomy.heart import Heart
from lvmesh.errors import InputError, LvmeshError, NoShortAxisStackError
from lvmesh.outputs.file_names import STORED
from lvmesh.results.base import BaseResult
from lvmesh.results.scan import Scan
from lvmesh.results.serialization import decode_measurements, from_record, get_archive
from lvmesh.storage import schema
from lvmesh.storage.archive import read_archive
from lvmesh.storage.summary import Summary, read_with_retry


class _Surfaces(msgspec.Struct):
    """The fields of `schema.Automatic` and `schema.Outcome` that `read_heart` decodes."""

    heart: schema.Heart | None = None
    frame_numbers: list[int] = []
    state: _Surfaces | None = None


def read_result[R: BaseResult](summary: Summary, result_type: type[R], cached: R | None = None) -> R:
    """Load the result that `summary` describes, or return `cached` if it is that result."""
    ranges = summary.reference_ranges
    identity = summary.directory.resolve(), summary.revision, ranges
    if (
        cached
        and not cached.label_files
        and (cached.scan.directory, cached.revision, cached.reference_ranges) == identity
    ):
        return cached
    with wrap_read_errors(summary.directory):
        if not (paths := summary.archive_paths):
            from lvmesh.results.format_1 import reconstruct_result

            result = reconstruct_result(summary, result_type)
            # Encoding validates the values of `measurements.json` now, and not during a later save.
            get_archive(result.scan), get_archive(result.automatic)
            return result
        images = read_archive(
            paths["images"], schema.CroppedScan if summary.has_stack else schema.LongAxisStudy
        )
        scan = Scan.from_cropped(from_record(images), summary.directory)
        automatic = from_record(read_archive(paths["automatic"], schema.Automatic))
        outcome = read_archive(paths["corrected"], schema.Outcome)
        if outcome.state is None:
            result = result_type.from_automatic(scan, automatic)
        else:
            state, steps, checkpoints = from_record((outcome.state, outcome.steps, outcome.checkpoints))
            result = result_type(scan, automatic, state, steps, previous_states=dict(checkpoints))
        measurements = decode_measurements(outcome.measurements)
        return replace(result, reported_measurements=measurements, reference_ranges=ranges)


def read_heart(directory: Path | str) -> tuple[Heart, list[int]]:
    """Return the corrected surfaces and their frame numbers, without decoding the images."""

    def read_surfaces(summary: Summary) -> tuple[Heart, list[int]]:
        if not summary.has_stack:
            raise NoShortAxisStackError("The result has only long-axis views, and so no surface meshes.")
        if not (paths := summary.archive_paths):
            result = read_result(summary, BaseResult)
            return result.heart, result.frame_numbers
        with wrap_read_errors(summary.directory):
            surfaces = read_archive(
                paths["corrected" if summary.document["steps"] else "automatic"], _Surfaces
            )
            surfaces = surfaces.state or surfaces
            assert surfaces.heart
            return from_record(surfaces.heart), surfaces.frame_numbers

    return read_with_retry(Path(directory), read_surfaces)


@contextmanager
def wrap_read_errors(directory: Path) -> Iterator[None]:
    try:
        yield
    except LvmeshError, MemoryError:
        raise
    except FileNotFoundError as error:
        raise InputError(
            f"The result in {directory} lacks {Path(error.filename or STORED).name}: copy the whole"
            f' directory, including "{STORED}", or segment the scan again with --overwrite.'
        ) from error
    except Exception as error:
        raise InputError(
            f"The result in {directory} is damaged, or is from a newer lvmesh: restore it from a copy,"
            " or segment the scan again with --overwrite."
        ) from error
