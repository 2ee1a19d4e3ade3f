"""The table of outputs: what each group of files depends on, and how it is written."""

import logging
import shutil
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from lvmesh.errors import LvmeshError
from lvmesh.measurements.reference_ranges import compute_ranges_digest
from lvmesh.options import DICOM_OUTPUTS, has_dicom_extra
from lvmesh.outputs.file_names import (
    DICOM,
    IMAGE,
    LONG_AXIS,
    MESHES,
    OUTDATED_DICOM,
    REPORT,
    SLICER,
    THUMBNAIL,
    VOLUME_MESH,
)
from lvmesh.readers import LongAxisStudy, Study
from lvmesh.results.base import BaseResult
from lvmesh.results.record import build_document
from lvmesh.results.serialization import compute_digest, get_archive
from lvmesh.tables.files import PAGE
from lvmesh.tables.register import is_cohort

type Writer = Callable[[Path], object]
"""Writes one group's files below the given directory, at their paths relative to the result directory."""


@dataclass(frozen=True)
class OutputRequest:
    result: BaseResult
    directory: Path
    stl: bool

    @property
    def surface_inputs(self) -> tuple[object, ...]:
        return self.result.labels_key, self.result.state.ed_frame, self.result.state.es_frame

    @property
    def motion_inputs(self) -> tuple[object, ...]:
        return *self.surface_inputs, get_archive(self.result.automatic).digest, self.result.state.long_axis

    @property
    def scan_digest(self) -> str:
        return get_archive(self.result.scan).digest

    @property
    def report_location(self) -> tuple[str, str | None]:
        """The result's name, and the relative URL of its cohort's page if it has one."""
        directory = self.directory.resolve()
        return directory.name, f"../{PAGE}" if is_cohort(directory.parent) else None


@dataclass(frozen=True)
class Output:
    compute_key: Callable[[OutputRequest], str]
    """Returns a digest of everything that the files depend on. They are regenerated when it changes."""
    prepare_writer: Callable[[OutputRequest], Writer | None]
    """Does the imports, which could deadlock in two threads. Returns None if the files cannot be made."""
    needs_stack: bool = True
    """Whether a result of only long-axis views goes without it."""


def compute_output_keys(result: BaseResult, names: Collection[str], directory: Path) -> dict[str, str]:
    """Return the key of each group that the `--outputs` values in `names` stand for."""
    request = OutputRequest(result, directory, "stl" in names)
    if "labels" in names and result.study.provenance["format"] == "DICOM":
        names = {*names, "image"}
    if "labels" in names and result.state.long_axis and result.state.long_axis.views:
        names = {*names, "long-axis"}
    return {
        name: output.compute_key(request)
        for name, output in OUTPUTS.items()
        if name in names and (result.has_stack or not output.needs_stack)
    }


def stage_outputs(
    result: BaseResult, group_names: Collection[str], directory: Path, staging_directory: Path, *, stl: bool
) -> dict[str, Path]:
    """Write each group that `result` can give into its own directory, and return those by group name."""
    request = OutputRequest(result, directory, stl)
    writers = {
        name: writer
        for name in sorted(group_names, reverse=True)
        if (writer := OUTPUTS[name].prepare_writer(request))
    }
    if result.has_stack and writers.keys() & {"labels", "report", "dicom", "slicer"}:
        _ = result.labels  # Computed once, before the threads share it.
    staged = {name: staging_directory / name for name in writers}
    # DICOM files name the patient. If they are staged here, deleting the visible directory also removes what
    # a killed save left.
    dicom_writers = {name: writers.pop(name) for name in DICOM_OUTPUTS & writers.keys()}
    staged |= {name: directory / DICOM / staging_directory.name / name for name in dicom_writers}
    for root in staged.values():
        root.mkdir(parents=True)
    # Compression and NumPy release the GIL.
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda name: writers[name](staged[name]), writers))
    # On this thread, because suppressing pydicom's warnings, which quote patient data, is not thread-safe.
    for name, write in dicom_writers.items():
        write(staged[name])
    return staged


def _prepare_labels(request: OutputRequest) -> Writer:
    from lvmesh.outputs.labels import write_labels

    return lambda root: write_labels(request.result.study, request.result.labels, root)


def _prepare_image(request: OutputRequest) -> Writer | None:
    from lvmesh.outputs.labels import write_image

    study, source = request.result.study, request.result.scan.directory
    if study.dicom is not None:
        return lambda root: write_image(study, root)
    # A loaded result has only a crop of the scan, but its directory may have the full image.
    if source and source != request.directory.resolve() and (source / IMAGE).is_file():
        return lambda root: shutil.copyfile(source / IMAGE, root / IMAGE)
    return None


def _prepare_long_axis(request: OutputRequest) -> Writer:
    from lvmesh.outputs.long_axis import write_views

    long_axis, sources = request.result.state.long_axis, request.result.study.long_axis
    return lambda root: write_views(long_axis.views if long_axis else (), sources, root / LONG_AXIS)


def _prepare_meshes(request: OutputRequest) -> Writer:
    from lvmesh.measurements.vertex_strain import compute_vertex_arrays
    from lvmesh.outputs.meshes import write_meshes

    result = request.result
    return lambda root: write_meshes(
        result.heart,
        root / MESHES,
        frame_numbers=result.frame_numbers,
        times_ms=result.cine.times_ms,
        ed_frame=result.state.get_mesh_frame(result.state.ed_frame),
        stl=request.stl,
        arrays=compute_vertex_arrays(result.motion, result.heart.placement) if result.motion else None,
    )


def _prepare_report(request: OutputRequest) -> Writer:
    from lvmesh.report.page import render_report

    view_model = request.result.build_view_model(*request.report_location)
    return lambda root: (root / REPORT).write_bytes(render_report(view_model).encode(errors="replace"))


def _prepare_thumbnail(request: OutputRequest) -> Writer:
    from lvmesh.report.stills import render_thumbnail_jpeg

    view_model = request.result.build_view_model()
    return lambda root: (root / THUMBNAIL).write_bytes(render_thumbnail_jpeg(view_model))


def _prepare_slicer(request: OutputRequest) -> Writer:
    from lvmesh.outputs.slicer import write_frames

    result = request.result
    frames = {result.state.get_frame("ed"), result.state.get_frame("es")}
    return lambda root: write_frames(result.study, result.labels, frames, root / SLICER)


def _prepare_volume_mesh(request: OutputRequest) -> Writer | None:
    """A meshing failure must not prevent the measurements or a correction from being saved."""
    from lvmesh.results.volume_meshing import volume_mesh

    try:
        mesh = volume_mesh(request.result)
    except LvmeshError as error:
        logging.getLogger("lvmesh").warning("%s gets no volume mesh. %s", request.directory.name, error)
        return None
    return lambda root: mesh.save(root / VOLUME_MESH)


def _prepare_dicom(request: OutputRequest) -> Writer | None:
    from lvmesh.outputs.dicom import write_dicom

    result = request.result
    if isinstance(result.study, LongAxisStudy):
        return _prepare_view_report(result, result.study)
    if (study := _find_dicom_study(result)) is None:
        return None
    document = build_document(result)
    return lambda root: write_dicom(study, result.labels, document, root / DICOM)


def _prepare_view_report(result: BaseResult, study: LongAxisStudy) -> Writer | None:
    from lvmesh.outputs.dicom import recover_references, write_view_report

    if not has_dicom_extra():
        return None
    references, directory = study.dicom_references, result.scan.directory
    if references is None and directory:
        references = recover_references(directory / DICOM) or recover_references(directory / OUTDATED_DICOM)
    document = build_document(result)
    return (lambda root: write_view_report(references, document, root / DICOM)) if references else None


def _prepare_structure_sets(request: OutputRequest) -> Writer | None:
    from lvmesh.outputs.dicom import write_structure_sets

    result = request.result
    if (study := _find_dicom_study(result)) is None:
        return None
    corrected = bool(build_document(result)["corrected"])
    return lambda root: write_structure_sets(
        study, result.heart, result.frame_numbers, root / DICOM, corrected=corrected
    )


def _find_dicom_study(result: BaseResult) -> Study | None:
    """Return the study with its references to the scan. A loaded result has them in its segmentations."""
    from lvmesh.outputs.dicom import recover_source

    if not has_dicom_extra():
        return None  # A correction is stored all the same, and the stale DICOM results are set aside.
    source, directory = result.study.dicom, result.scan.directory
    if source is None and directory:
        source = recover_source(directory / DICOM, result.cine) or recover_source(
            directory / OUTDATED_DICOM, result.cine
        )
    return None if source is None else replace(result.study, dicom=source)


def _compute_image_key(request: OutputRequest) -> str:
    study = request.result.study
    return compute_digest(study.provenance.get("identity"), study.grid.affine.round(3))


def _compute_still_key(request: OutputRequest) -> str:
    return compute_digest(*request.surface_inputs, request.scan_digest)


def _compute_result_key(request: OutputRequest) -> str:
    return compute_digest(request.result.revision, request.scan_digest)


def _compute_report_key(request: OutputRequest) -> str:
    ranges_digest = compute_ranges_digest(request.result.reference_ranges)
    return compute_digest(_compute_result_key(request), *request.report_location, ranges_digest)


OUTPUTS = {
    "labels": Output(lambda request: request.result.labels_key, _prepare_labels),
    "image": Output(_compute_image_key, _prepare_image),
    "long-axis": Output(
        lambda request: compute_digest(request.result.state.long_axis, request.scan_digest),
        _prepare_long_axis,
        needs_stack=False,
    ),
    "meshes": Output(lambda request: compute_digest(*request.motion_inputs, request.stl), _prepare_meshes),
    "report": Output(_compute_report_key, _prepare_report, needs_stack=False),
    "thumbnail": Output(_compute_still_key, _prepare_thumbnail, needs_stack=False),
    "slicer": Output(_compute_still_key, _prepare_slicer),
    "dicom": Output(_compute_result_key, _prepare_dicom, needs_stack=False),
    "rtstruct": Output(_compute_result_key, _prepare_structure_sets),
    "volume-mesh": Output(lambda request: compute_digest(*request.motion_inputs), _prepare_volume_mesh),
}
