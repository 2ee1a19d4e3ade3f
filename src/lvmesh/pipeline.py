"""The pipeline of `segment` and `fit`, which differ only in their evidence."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lvmesh.adaptation.series import Initialisation, Scheme, adapt_series
from lvmesh.anatomy.base_choices import BaseChoices
from lvmesh.anatomy.chamber import Chamber
from lvmesh.anatomy.heart import EmptyHeart, Heart
from lvmesh.anatomy.papillary import PapillaryMuscles
from lvmesh.anatomy.structures import LV, RV
from lvmesh.anatomy.ventricle import Ventricle
from lvmesh.arrays import Bools
from lvmesh.cores import count_available_cores, limit_blas_threads
from lvmesh.corrections.candidates import Candidates
from lvmesh.errors import InputError, ModelError, NoShortAxisStackError, NoVentricleError
from lvmesh.evidence.maps import Evidence
from lvmesh.geometry.affine import Spacing, is_short_axis_normal
from lvmesh.geometry.cine import Cine
from lvmesh.inputs import AnyStudy, resolve_study
from lvmesh.localisation.from_network import initialise_from_network, run_networks
from lvmesh.localisation.right import adapt_right
from lvmesh.localisation.series_options import SeriesOptions
from lvmesh.measurements.measurements import Frame
from lvmesh.measurements.phases import Phases, pin_named_phases, select_phases
from lvmesh.measurements.volumes import compute_ejection_fraction_percent
from lvmesh.model.file import Model, get_basal_weights, get_long_axis_networks, load_model
from lvmesh.options import Features, Options
from lvmesh.quality.evidence import collect_evidence
from lvmesh.quality.refusal import validate_short_axis
from lvmesh.readers import LongAxisStudy, Study, read_long_axis_study
from lvmesh.results.automatic import AutomaticSegmentation, Origin
from lvmesh.results.papillary import find_muscles
from lvmesh.results.result import Result
from lvmesh.results.scan import Scan
from lvmesh.results.valve_plane import apply_valve_planes
from lvmesh.tracking.slices import track_slices
from lvmesh.tracking.values import LongAxis, Tracks, select_reference_view


@dataclass(frozen=True, eq=False)
class Observation:
    """What one source of evidence (a network, grey-value profiles or labels) shows of a study."""

    features: str
    series_options: SeriesOptions
    start: Initialisation
    """Of the left ventricle."""
    maps: dict[str, Evidence]
    """By structure name. Each structure other than the left ventricle that has maps is adapted to them."""
    frame_numbers: list[int]
    """The cine frame of each frame of `start` and `maps`."""
    has_image: bool = True
    epicardium_mask: Bools | None = None
    """As in `Ventricle`."""
    label_frames: tuple[Frame, ...] | None = None
    label_provenance: dict[str, Any] | None = None
    labelled_muscles: PapillaryMuscles | None = None


def segment(
    study: AnyStudy,
    *,
    spacing_mm: Spacing | None = None,
    features: Features | None = None,
    model: Path | str | Model | None = None,
    options: Options | None = None,
    threads: int | None = None,
) -> Result:
    """Segment both ventricles in every frame of `study`.

    `study` is a file, a directory, a zip or a list of them; a nibabel image; a `Cine`; or an
    (x, y, slice, frame) array with its `spacing_mm`. `features` defaults to `network` if the model has one,
    and `threads` to all cores. A study of only long-axis cines gives the measures of those views.
    """
    options = options or Options()
    if spacing_mm is not None:
        options = replace(options, spacing_mm=spacing_mm)
    model = model if isinstance(model, Model) else load_model(model)
    features, threads = choose_features(model, features), threads or count_available_cores()
    check_convention(model, features, options.convention)
    study = resolve_study(study, options)
    with limit_blas_threads():
        if isinstance(study, LongAxisStudy):
            return segment_views(study, model, options, threads)
        try:
            observation = observe_image(study.cine, model, features, options, threads)
            return run_pipeline(study, observation, model, options, threads)
        except NoVentricleError:
            if result := _segment_without_stack(study, model, options, threads):
                return result
            raise


def _segment_without_stack(study: Study, model: Model, options: Options, threads: int) -> Result | None:
    """Measure the views of a `study` whose stack shows no ventricle, if that is no short-axis cine."""
    from lvmesh.tracking.long_axis import has_long_axis_planes

    if options.no_long_axis or not study.files:
        return None
    cine = study.cine
    # By geometry alone, a stack of long-axis planes cannot be told from a short-axis stack.
    if has_long_axis_planes(cine, get_long_axis_networks(model)):
        note = "The stack's planes are long-axis views, so there are no short-axis measures."
    elif len(cine.voxels) == 1 or (study.dicom and not is_short_axis_normal(cine.stack.to_patient[:3, 2])):
        note = "The only stack shows no short-axis left ventricle, so there are no short-axis measures."
    else:
        return None
    try:
        views = read_long_axis_study(study.files, series=options.series, spacing_mm=options.spacing_mm)
    except InputError:
        return None
    provenance = views.provenance | {key: study.provenance[key] for key in ("sha256", "identity")}
    provenance["notes"] = [note, *provenance["notes"]]
    with suppress(NoShortAxisStackError):
        return segment_views(replace(views, provenance=provenance), model, options, threads)
    return None


def segment_views(study: LongAxisStudy, model: Model, options: Options, threads: int) -> Result:
    """Return the result of a study without a short-axis stack. Raises if no view shows a standard plane."""
    from lvmesh.tracking.long_axis import track_views

    long_axis = track_views(study.long_axis, get_long_axis_networks(model), threads)
    if not long_axis.views:
        raise NoShortAxisStackError(" ".join([study.stack_error, *long_axis.notes]))
    for name in ("ed_frame", "es_frame", "exclude_slices", "phase"):
        if getattr(options, name) not in (None, ()):
            raise InputError(f"--{name.replace('_', '-')} needs a short-axis stack, and the study has none.")
    is_cyclic = select_reference_view(long_axis.views).cycle_ms is not None
    origin = Origin("network", model.sha256, options, is_cyclic)
    automatic = AutomaticSegmentation(
        EmptyHeart(), [], origin, long_axis=long_axis, phases={LV.name: long_axis.phases}
    )
    study = replace(study, stack_error=LongAxisStudy.stack_error)
    return Result.from_automatic(Scan.from_heart(study, automatic.heart), automatic)


def check_convention(model: Model, features: str, convention: str) -> None:
    """Raise unless `features` of `model` can follow `convention`. Only a network has other conventions."""
    if convention == Options.convention:
        return
    if features != "network" or not model.networks:
        raise InputError(f'--convention {convention} applies only to network features, not to "{features}".')
    model.networks.boundary.get_convention_inputs(convention)


def choose_features(model: Model, requested: str | None) -> Features:
    parts: dict[Features, object] = {"network": model.networks, "profile": model.appearance}
    available = [name for name, part in parts.items() if part]
    for name in available:
        if requested in (None, name):
            return name
    raise ModelError(f'The model has no "{requested}" features; it has {" and ".join(available) or "none"}.')


def observe_image(
    cine: Cine, model: Model, features: Features, options: Options, threads: int
) -> Observation:
    series_options, maps = SeriesOptions.from_cine(cine, pin_named_phases(options, cine), exact=False), {}
    if features == "network":
        assert model.networks
        output = run_networks(cine, model.networks, threads, options.convention)
        weights = get_basal_weights(model, options.convention, LV.name)
        start = initialise_from_network(output, cine.stack, series_options, weights)
        maps = {LV.name: output.evidence} | ({RV.name: output.right} if model.networks.posed else {})
    else:
        from lvmesh.localisation.from_profiles import initialise_from_profiles

        assert model.appearance
        start = initialise_from_profiles(cine, model.shape, model.appearance, series_options)
    return Observation(features, series_options, start, maps, list(range(len(cine.voxels))))


def run_pipeline(
    study: Study, observation: Observation, model: Model, options: Options, threads: int = 1
) -> Result:
    """Adapt all structures to `observation`, select their ED and ES, and track them in `study`."""
    cine, start, series_options = study.cine, observation.start, observation.series_options
    frames, pins = observation.frame_numbers, pin_named_phases(options, study.cine)
    if options.phase and len(frames) > 1:
        raise InputError(f"--phase is for a study of one frame, and this one has {len(frames)}.")
    if options.papillary == "mass" and not (observation.has_image or observation.labelled_muscles):
        raise InputError("--papillary mass needs --image, because the labels show no papillary muscles.")
    left = replace(
        adapt_left_ventricle(start, model, series_options), epicardium_mask=observation.epicardium_mask
    )
    support = None
    if not series_options.exact:
        support = start.features.measure_support(left)
        validate_short_axis(left, series_options.excluded, support, start.levels)

    def select_chamber_phases(chamber: Chamber) -> Phases:
        return select_phases(chamber.region_volumes_ml[0], frames, pins.ed_frame, pins.es_frame)

    left_phases = select_chamber_phases(left)
    # These depend on the left ventricle, and run concurrently. A task waits only for earlier ones.
    with ThreadPoolExecutor(threads) as pool:
        heart_future = pool.submit(_adapt_other_chambers, left, observation, model, options.convention)
        views_future = pool.submit(_track_views, study, left, observation, model, options, threads)

        def bound_and_track_stack() -> tuple[Heart | None, Tracks | None]:
            bounded = None
            if options.volumes == "valve-plane":
                heart, long_axis = heart_future.result()[0], views_future.result()
                bounded = apply_valve_planes(heart, long_axis, options.exclude_slices)
            return bounded, _track_stack(cine, bounded.left if bounded else left, observation, options)

        stack_future = pool.submit(bound_and_track_stack)
    (heart, bases), long_axis = heart_future.result(), views_future.result()
    bounded, tracks = stack_future.result()
    phases = {LV.name: left_phases} | {
        item.structure.name: select_chamber_phases(item) for item in heart.others
    }
    evidence = collect_evidence(
        heart,
        frames,
        left_phases.ed,
        cine,
        start,
        observation.maps,
        edge_support=support,
        has_image=observation.has_image,
        error_models=model.calibration.ef_errors
        if model.calibration and observation.features == "network"
        else {},
    )
    short_axis_ef_percent = None
    if long_axis and left_phases.es is not None:
        short_axis_ef_percent = _measure_ef_percent(cine, left, observation, options, left_phases)
    automatic = AutomaticSegmentation(
        bounded or heart,
        frames,
        Origin(
            observation.features, model.sha256, options, series_options.cyclic, observation.label_provenance
        ),
        evidence,
        options.exclude_slices,
        observation.label_frames,
        candidates=None if series_options.exact else Candidates.from_evidence(heart, observation.maps),
        tracks=tracks,
        long_axis=long_axis,
        phases=dict(phases),
        requested_volumes=options.volumes,
        bases=bases,
        short_axis_ef_percent=short_axis_ef_percent,
        labelled_muscles=observation.labelled_muscles,
    )
    return Result.from_automatic(Scan.from_heart(study, automatic.heart), automatic)


def _track_views(
    study: Study,
    left: Ventricle,
    observation: Observation,
    model: Model,
    options: Options,
    threads: int,
) -> LongAxis | None:
    """Track the long-axis views. They are registered to the stack only if `left` has all its frames."""
    if not study.long_axis or options.no_long_axis:
        return None
    from lvmesh.tracking.long_axis import ShortAxis, track_views  # Slow to import.

    stack = ShortAxis.from_ventricle(study.cine, left) if observation.has_image else None
    return track_views(study.long_axis, get_long_axis_networks(model), threads, stack)


def _track_stack(cine: Cine, left: Ventricle, observation: Observation, options: Options) -> Tracks | None:
    series_options = observation.series_options
    is_trackable = observation.has_image and series_options.series and left.has_epicardium.all()
    if options.no_strain or not is_trackable:
        return None
    return track_slices(cine, left, series_options.excluded, cyclic=series_options.cyclic)


def _measure_ef_percent(
    cine: Cine, left: Ventricle, observation: Observation, options: Options, phases: Phases
) -> float:
    frames = observation.frame_numbers
    if options.papillary == "mass":
        labelled, has_image = observation.labelled_muscles, observation.has_image
        muscles = find_muscles(cine, left, frames, options.exclude_slices, labelled, has_image=has_image)
        left = muscles.count_as_mass(left, frames) if muscles else left
    mesh_frames = [frames.index(phases.get_frame(phase)) for phase in ("ed", "es")]
    return compute_ejection_fraction_percent(*left.region_volumes_ml[0, mesh_frames].tolist())


def adapt_left_ventricle(
    start: Initialisation, model: Model, series_options: SeriesOptions, scheme: Scheme = "coupled"
) -> Ventricle:
    scheme = scheme if series_options.series else "alone"
    return Ventricle(
        adapt_series(start, model.shape, model.motion, scheme, cyclic=series_options.cyclic), start.placement
    )


def _adapt_other_chambers(
    left: Ventricle, observation: Observation, model: Model, convention: str
) -> tuple[Heart, dict[str, BaseChoices]]:
    """Return the heart, and each chamber's basal choices by name.

    A chamber is left out if its maps show none. So is the right ventricle if `model` lacks its shape.
    """
    heart, series_options = Heart(left), observation.series_options
    bases = {LV.name: observation.start.bases}
    for name, maps in observation.maps.items():
        shape = model.right_shape if name == RV.name else None
        if name == LV.name or (name == RV.name and shape is None):
            continue
        weights = None if series_options.exact else get_basal_weights(model, convention, RV.name)
        chamber, bases[name] = adapt_right(maps, left, shape, series_options, weights)
        if chamber:
            heart = heart.replace_chambers(replace(chamber, structure_name=name))
    return heart, {name: choices for name, choices in bases.items() if choices}
