"""The public result: what `segment`, `fit` and `load` return, and how it is saved and updated."""

from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NoReturn, Self

import numpy as np

from lvmesh.arrays import Floats, Ints
from lvmesh.errors import InputError, OutputError
from lvmesh.options import DEFAULT_OUTPUTS, check_number
from lvmesh.outputs.file_names import LABELS
from lvmesh.results.base import BaseResult
from lvmesh.results.loading import read_result, wrap_read_errors
from lvmesh.results.record import build_document
from lvmesh.results.saving import refresh_outputs, save_result, update_result
from lvmesh.storage.summary import Summary, read_with_retry
from lvmesh.tables.reference_file import RangesSource, resolve_ranges
from lvmesh.tables.rows import build_row


class Result(BaseResult):
    """Immutable: `correct` and `undo` return a new result, which `save` then stores."""

    def save(
        self,
        folder: Path | str,
        *,
        outputs: Collection[str] = DEFAULT_OUTPUTS,
        overwrite: bool = False,
        reference_ranges: RangesSource | None = None,
        batch: dict[str, Any] | None = None,
    ) -> Self:
        """Write the result directory `folder`, and return the result as stored.

        Corrections and outputs that `folder` holds for the same scan are kept. `overwrite` discards those
        corrections, and replaces files that the user changed. `reference_ranges` is the path of a lab's
        limits, or `none`; by default the directory keeps its own. `batch` records a cohort's input hashes.
        """
        ranges = resolve_ranges(reference_ranges)
        return save_result(self, Path(folder), outputs, overwrite=overwrite, batch=batch, ranges=ranges)

    @property
    def vertices(self) -> Floats:
        """(frame, vertex, 3) in RAS mm, for the frames in `frame_numbers`. The endocardium comes first."""
        return self.ventricle.vertices_in_patient()

    @property
    def triangles(self) -> Ints:
        """(triangle, 3) vertex indices of the template, wound so that normals point away from the cavity."""
        triangles = self.ventricle.mesh.template.triangles
        return triangles[:, ::-1] if self.ventricle.placement.mirrored else triangles

    def get_contours(
        self, frame: int, slice: int, space: Literal["pixel", "mm", "patient"] = "pixel"
    ) -> dict[str, Floats]:
        """Return the closed contours that the report draws in one image, by surface.

        Args:
            frame: an index of the cine's frames that is in `frame_numbers`.
            slice: an index of the slices of `labels`.
            space: `pixel` gives (point, 2) column and row, counted from the first pixel's centre, and `mm`
                the same in mm, as corrections take them. `patient` gives (point, 3) in RAS mm.
        """
        stack = self.cine.stack
        check_number("slice", slice, stack.shape[0])
        mesh_frame, contours = self.state.get_mesh_frame(frame), {}
        if space not in ("pixel", "mm", "patient"):
            raise InputError(f'space must be "pixel", "mm" or "patient", not "{space}".')
        for surface, contours_mm in self._slice_contours_mm.items():
            if np.isnan(points := contours_mm[mesh_frame, slice].astype(float)).any():
                continue
            if space == "patient":
                points = stack.transform_to_patient(np.insert(points, 2, stack.slice_mm[slice], axis=1))
            contours[surface] = points / stack.pixel_mm if space == "pixel" else points
        return contours

    @cached_property
    def _slice_contours_mm(self) -> dict[str, Floats]:
        from lvmesh.report.contours import collect_slice_contours_mm

        return collect_slice_contours_mm(self.build_view_model())

    def to_dict(self) -> dict[str, Any]:
        """The content of `measurements.json`, without the entries that describe files."""
        return build_document(self)

    def to_row(self, study: str | None = None) -> dict[str, Any]:
        """The values of its row in `cohort.csv`, for a DataFrame. `study` is the row's name."""
        return build_row(self.to_dict(), study)

    def __repr__(self) -> str:
        return f"<lvmesh.Result: {self.measurements.summary()}>"

    def _repr_png_(self) -> bytes | None:
        from lvmesh.report.stills import render_summary_png

        return render_summary_png(self.build_view_model())


class PartialResult(Result):
    """A result that lvmesh 0.2 saved without labels: its measurements, and its meshes if it has any."""

    _summary: Summary

    def __init__(self, summary: Summary) -> None:
        from lvmesh.results.format_1 import decode_document

        with wrap_read_errors(summary.directory):
            origin, measurements, frame_numbers = decode_document(summary.document)
        vars(self).update(_summary=summary, measurements=measurements, revision=summary.revision)
        vars(self).update(_origin=origin, _frame_numbers=frame_numbers)

    origin = property(lambda self: self._origin)
    options = property(lambda self: self._origin.options)
    frame_numbers = property(lambda self: self._frame_numbers)
    scan = automatic = state = property(lambda self: self._raise_missing_labels())

    @property
    def vertices(self) -> Floats:
        from lvmesh.results.format_1_files import read_vertices

        with wrap_read_errors(self._summary.directory):
            vertices = read_vertices(self._summary)
        return self._raise_missing_labels() if vertices is None else vertices

    @property
    def triangles(self) -> Ints:
        from lvmesh.results.format_1_files import orient_triangles

        return orient_triangles(self.vertices[0])

    def save(self, folder: Path | str, **options: Any) -> NoReturn:
        self._raise_missing_labels()

    def to_dict(self) -> dict[str, Any]:
        return dict(self._summary.document)

    def _repr_png_(self) -> None:
        return None

    def _raise_missing_labels(self) -> NoReturn:
        from lvmesh.results.format_1 import create_missing_labels_error

        raise create_missing_labels_error(self._summary)


def load(folder: Path | str) -> Result:
    """Load the result in `folder`, with its corrections. The scan is not needed.

    An interrupted save is completed. Edits of label files count only after `fit` or `correct`.
    """

    def read(summary: Summary) -> tuple[Summary, Result]:
        is_partial = not summary.archive_paths and not (summary.directory / LABELS).is_file()
        return summary, PartialResult(summary) if is_partial else read_result(summary, Result)

    summary, result = read_with_retry(Path(folder), read)
    if summary.is_interrupted():
        with suppress(OutputError):  # The directory may be read-only.
            refresh_outputs(folder, known=result)
    return result


def update(
    folder: Path | str,
    change: Callable[[Result], Result],
    *,
    known: Result | None = None,
    revision: str | None = None,
    draw: bool = True,
    outputs: Collection[str] = (),
    reader: str | None = None,
    reference_ranges: RangesSource | None = None,
) -> Result:
    """Load, change and save the result in `folder` under one lock. Pending label edits are applied first.

    Args:
        known: a result that avoids the loading if it is still the directory's.
        revision: the revision that the caller last saw. Any other raises `StaleError`.
        draw: if False, outdated outputs are removed and not regenerated: call `refresh_outputs` afterwards.
        outputs: outputs to add to those that the directory has.
        reader: the name that is recorded for pending label edits.
        reference_ranges: as for `Result.save`.
    """
    return update_result(
        Path(folder),
        change,
        lambda summary: read_result(summary, Result, known),
        outputs,
        revision=revision,
        defer_outputs=not draw,
        reader=reader,
        ranges=resolve_ranges(reference_ranges),
    )
