"""Conversion of the options of `lvmesh correct`, and the keywords of `Result.correct`, to corrections."""

from collections.abc import Iterator, Sequence
from typing import Literal, get_args

from lvmesh.errors import InputError
from lvmesh.measurements.measurements import SignOff
from lvmesh.options import Options, Phase, Sex
from lvmesh.results import corrections as kinds

type FramePin = int | Literal["auto"] | None
"""A frame, `auto` to unpin the phase, or None to leave it unchanged."""

SUBJECT_SETTINGS = ("height_cm", "weight_kg", "sex", "age_years")
SCALAR_SETTINGS = ("ed_frame", "es_frame", *SUBJECT_SETTINGS)


def build_slice_corrections(included: Sequence[int], excluded: Sequence[int]) -> Iterator[kinds.Correction]:
    # By length, because the slices may be an array.
    if len(included):
        yield kinds.IncludedSlices(tuple(included))
    if len(excluded):
        yield kinds.ExcludedSlices(tuple(excluded))


def build_pins(ed_frame: FramePin, es_frame: FramePin) -> Iterator[kinds.Correction]:
    for phase, frame in zip(get_args(Phase), (ed_frame, es_frame), strict=True):
        if frame is not None:
            yield kinds.PinnedFrame(phase, None if frame == "auto" else int(frame))


def build_end_corrections(
    kind: type[kinds.BasalSlice | kinds.ApicalSlice], side: str, ed_slice: int | None, es_slice: int | None
) -> Iterator[kinds.Correction]:
    for phase, index in zip(get_args(Phase), (ed_slice, es_slice), strict=True):
        if index is not None:
            yield kind(phase, int(index), side)


def build_subject_corrections(
    height_cm: float | None, weight_kg: float | None, sex: Sex | None, age_years: float | None
) -> Iterator[kinds.Correction]:
    if height_cm is not None or weight_kg is not None:
        yield kinds.BodySize(height_cm, weight_kg)
    if sex is not None or age_years is not None:
        yield kinds.Demographics(sex, age_years)


def build_sign_off(
    in_force: SignOff | None, *, accept: bool, reject: bool, reopen: bool, note: str | None
) -> SignOff | None:
    """Return the requested sign-off, if any. It keeps whichever of the decision and the note is not given."""
    if accept + reject + reopen > 1:
        raise InputError("Give only one of accept, reject and reopen.")
    in_force = in_force or SignOff(None)
    if accept or reject:
        return SignOff("accepted" if accept else "rejected", in_force.note if note is None else note)
    if reopen:
        return SignOff(None, note or "")
    return None if note is None else SignOff(in_force.decision, note)


def select_changed_settings(options: Options, previous: Options) -> Options:
    """Return only the `SCALAR_SETTINGS` and exclusions that are in `options` and not in `previous`."""
    new = {name: getattr(options, name) for name in SCALAR_SETTINGS}
    return Options(
        exclude_slices=tuple(sorted(set(options.exclude_slices) - set(previous.exclude_slices))),
        **{name: value for name, value in new.items() if value != getattr(previous, name)},
    )


def convert_settings_to_corrections(options: Options, in_force: Options) -> list[kinds.Correction]:
    """Return the corrections that apply the settings of `options` that `in_force` lacks."""
    new = select_changed_settings(options, in_force)
    return [
        *build_slice_corrections((), new.exclude_slices),
        *build_pins(new.ed_frame, new.es_frame),
        *build_subject_corrections(new.height_cm, new.weight_kg, new.sex, new.age_years),
    ]
