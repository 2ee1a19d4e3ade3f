"""Conversion of any supported input type to a `Study`."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import numpy as np

from lvmesh.errors import InputError, NoShortAxisStackError
from lvmesh.geometry.cine import Cine
from lvmesh.options import Options
from lvmesh.readers import Study, read_long_axis_study, read_study, redact_file_names
from lvmesh.readers.contours.signature import find_images
from lvmesh.readers.files import normalise_paths
from lvmesh.readers.long_axis import add_explicit_views
from lvmesh.readers.volumes.layout import check_layout

if TYPE_CHECKING:
    from nibabel.spatialimages import SpatialImage

    from lvmesh.arrays import Voxels
    from lvmesh.readers.contours.reader import ContourFiles

type AnyStudy = str | PathLike[str] | Sequence[str | PathLike[str]] | SpatialImage | Voxels | Cine | Study


def resolve_study(study: AnyStudy, options: Options) -> Study:
    if isinstance(study, np.ndarray):
        if options.spacing_mm is None:
            raise InputError("An array needs its spacing: give spacing_mm=(x, y, slice), in mm.")
        study = Cine.from_array(study, spacing_mm=options.spacing_mm)
        check_layout(study.voxels)
    elif isinstance(study, Cine) and options.spacing_mm is not None:
        own_mm = (*study.stack.pixel_mm, float(np.median(study.stack.slab_mm)))
        if not np.allclose(own_mm, options.spacing_mm, rtol=0.01):
            raise InputError(f"spacing_mm is {options.spacing_mm}, but the Cine has its own: {own_mm}.")
    if isinstance(study, Cine):
        study = Study.from_cine(study)
        if options.long_axis:
            study = add_explicit_views(study, [Path(path) for path in options.long_axis])
    if isinstance(study, Study):
        return study
    if hasattr(study, "dataobj"):
        return _read_nibabel_image(study, options)
    paths: Sequence[Any] = study if isinstance(study, list | tuple) else [study]
    if not all(isinstance(path, str | PathLike) for path in paths):
        raise InputError(
            f"A study is one or more paths, a nibabel image, an array or a Cine, not {type(study).__name__}."
        )
    try:
        return read_study(
            paths,
            series=options.series,
            spacing_mm=options.spacing_mm,
            long_axis=options.long_axis,
            use_long_axis=not options.no_long_axis,
        )
    except NoShortAxisStackError as error:
        if options.no_long_axis:
            raise
        stack_error = str(error)
    try:
        views = read_long_axis_study(
            [*paths, *options.long_axis], series=options.series, spacing_mm=options.spacing_mm
        )
    except InputError as error:
        raise NoShortAxisStackError(f"{stack_error} {redact_file_names(error)}") from error
    provenance = views.provenance | {"notes": [stack_error, *views.provenance["notes"]]}
    return replace(views, provenance=provenance, stack_error=stack_error)


def resolve_contours(
    paths: Sequence[Path], image: AnyStudy | None, options: Options
) -> tuple[ContourFiles, Study]:
    """Parse the contour files at `paths`, and read their study: `image`, or else the one beside them."""
    from lvmesh.readers.contours.reader import parse_contour_files, select_contoured_stack

    contours = parse_contour_files(paths, options.structures)
    if (scan := find_images(paths[0]) if image is None else image) is None:
        raise InputError(
            "Contours need the DICOM study on which they were drawn: give it as --image, or in a manifest's"
            " image column."
        )
    if options.series or not isinstance(scan, str | PathLike | list | tuple):
        return contours, resolve_study(scan, options)
    return contours, select_contoured_stack(
        contours, normalise_paths(scan), lambda series: resolve_study(scan, replace(options, series=series))
    )


def _read_nibabel_image(image: Any, options: Options) -> Study:
    """Write `image` to a temporary file and read that, so that its header gets the same validation."""
    from nibabel.nifti1 import Nifti1Image

    if image.affine is None:
        raise InputError("The image has no affine: give its array and spacing_mm instead.")
    values = np.asanyarray(image.dataobj)
    copy = Nifti1Image(
        values, image.affine, Nifti1Image.header_class.from_header(image.header), dtype=values.dtype
    )
    with TemporaryDirectory() as directory:
        copy.to_filename(path := Path(directory) / "image.nii")
        study = resolve_study(path, options)
    return replace(study, files=(Path(name),) if (name := image.get_filename()) else ())
