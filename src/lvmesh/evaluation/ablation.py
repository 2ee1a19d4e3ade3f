"""The paper's Figs. 3 and 4: the contribution of each source of prior knowledge."""

from dataclasses import replace

from lvmesh.anatomy.heart import Heart
from lvmesh.anatomy.ventricle import Ventricle
from lvmesh.errors import ModelError, NoVentricleError
from lvmesh.evaluation.cases import Outcome
from lvmesh.evidence.profile import GreyValues, ProfileFeatures
from lvmesh.localisation.from_profiles import centre_mean_shape, initialise_from_profiles
from lvmesh.localisation.series_options import SeriesOptions
from lvmesh.model.file import Model
from lvmesh.options import Options
from lvmesh.pipeline import adapt_left_ventricle
from lvmesh.training.scan import LabelledScan

METHODS = (
    "centre of the volume",
    "centre + features + coupling",
    "initialisation",
    "gradient",
    "gradient + coupling",
    "features",
    "features + coupling, no shape modes",
    "features + coupling",
)


def run_ablation(scan: LabelledScan, model: Model) -> list[Outcome]:
    """Return the outcome of each of `METHODS` on the labelled frames of `scan`, each adapted alone."""
    if not model.appearance:
        raise ModelError("The ablation needs a model with `profile` features.")
    cine = replace(scan.cine, voxels=scan.cine.voxels[scan.labelled_frames], times_ms=None, phases=())
    series_options = replace(SeriesOptions.from_cine(cine, Options(), exact=False), series=False)
    try:
        start = initialise_from_profiles(cine, model.shape, model.appearance, series_options)
    except NoVentricleError as error:
        return [Outcome.from_failure(method, scan, str(error)) for method in METHODS]
    assert isinstance(start.features, ProfileFeatures)
    centred_start = centre_mean_shape(cine, model.shape)
    features = replace(start.features, grey=GreyValues.from_ventricle(cine.voxels, centred_start, 0))
    uninitialised = replace(
        start,
        placement=centred_start.placement,
        mesh=centred_start.mesh.select_frames([0] * len(cine.voxels)),
        features=features,
    )
    gradient = replace(start, features=replace(start.features, appearance=None))
    uncoupled = replace(start.settings, beta=0.0)
    rigid = replace(
        model, shape=replace(model.shape, modes=model.shape.modes[:0], deviations=model.shape.deviations[:0])
    )
    ventricles = [
        Ventricle(uninitialised.mesh, uninitialised.placement),
        adapt_left_ventricle(uninitialised, model, series_options),
        Ventricle(start.mesh, start.placement),
        adapt_left_ventricle(replace(gradient, settings=uncoupled), model, series_options),
        adapt_left_ventricle(gradient, model, series_options),
        adapt_left_ventricle(replace(start, settings=uncoupled), model, series_options),
        adapt_left_ventricle(start, rigid, series_options),
        adapt_left_ventricle(start, model, series_options),
    ]
    return [
        Outcome.from_heart(method, Heart(ventricle))
        for method, ventricle in zip(METHODS, ventricles, strict=True)
    ]
