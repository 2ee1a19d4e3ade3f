from dataclasses import is_dataclass
from types import NoneType
from typing import Union, get_args, get_origin, get_type_hints

import pytest

from lvmesh.formatting import format_number
from lvmesh.measurements.catalogue import MEASURES, format_section
from lvmesh.measurements.definitions import SECTIONS
from lvmesh.measurements.measurements import Measurements
from lvmesh.tables.rows import PROVENANCE_COLUMNS


@pytest.mark.parametrize(
    ("value", "decimals", "expected"),
    [
        (10.4968, 0, "10"),
        (61.46, 0, "61"),
        (10.5, 0, "11"),
        (10.49996, 0, "11"),  # stored as 10.5, which is all that the cohort page receives
        (-18.25, 1, "-18.3"),
        (1.005, 2, "1.00"),  # below the tie in binary, as for toFixed
        (-0.04, 1, "0.0"),
    ],
)
def test_format_number_matches_javascript_to_fixed_of_stored_value(value, decimals, expected):
    assert format_number(value, decimals) == expected


def list_scalar_paths(annotation, path=""):
    """Yield the dotted path of each scalar in the type `annotation`. Sequences of any length are skipped."""
    annotation = getattr(annotation, "__value__", annotation)
    if is_dataclass(annotation):
        for name, field_type in get_type_hints(annotation).items():
            yield from list_scalar_paths(field_type, f"{path}.{name}".lstrip("."))
    elif get_origin(annotation) is Union:
        for member in set(get_args(annotation)) - {NoneType}:
            yield from list_scalar_paths(member, path)
    elif get_origin(annotation) is not tuple:
        yield path
    elif get_args(annotation) == (float, float):
        yield from (f"{path}.0", f"{path}.1")


def test_every_scalar_of_measurements_is_a_column_of_the_cohort_table():
    # Statuses and sign-offs have their own columns. The right atrium's strain is never set.
    paths = {path for path in list_scalar_paths(Measurements) if not path.startswith("sign_off")}
    paths = {path for path in paths if not path.endswith("quality.status")}
    paths -= {"right_atrium.reservoir_strain_percent"}
    column_paths = {measure.path for measure in MEASURES.values() if not measure.reduce}
    assert paths - set(PROVENANCE_COLUMNS.values()) == column_paths


def test_headings_and_dicom_codes_are_unique():
    headings = [measure.heading for measure in MEASURES.values()]
    codes = [measure.dicom.value for measure in MEASURES.values() if measure.dicom]
    assert len(set(headings)) == len(headings)
    assert len(set(codes)) == len(codes)


def test_indexed_columns_refer_to_indexed_measures_of_same_section():
    for measure in MEASURES.values():
        if measure.indexed_column:
            indexed = MEASURES[measure.indexed_column]
            assert (indexed.role, indexed.section) == ("indexed", measure.section)
            assert indexed.unit == f"{measure.unit}/m²"


def test_get_value_follows_nested_paths_and_returns_none_for_missing_keys():
    document = {"ef_range_percent": [51.123456, 58], "right_ventricle": {"edv_ml": 140, "indexed": None}}
    assert MEASURES["ef_low_percent"].get_value(document) == 51.1235
    assert MEASURES["rv_edv_ml"].get_value(document) == 140
    assert MEASURES["rv_edv_ml_m2"].get_value(document) is None
    assert MEASURES["twist_deg"].get_value(document) is None


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        ({"edv_ml": 142.2, "cavity_ml": 142.2, "mass_g": 99.5}, "EDV 142 mL, Mass 100 g"),
        ({"cavity_ml": 142.2, "mass_g": 99.5}, "Cavity 142 mL, Mass 100 g"),
    ],
)
def test_format_section_uses_cavity_volume_only_for_unknown_phase(document, expected):
    assert format_section(document, SECTIONS["left_ventricle"]) == expected
