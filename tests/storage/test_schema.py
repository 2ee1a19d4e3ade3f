import json
import zipfile
from dataclasses import dataclass, fields
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest
from support.releases import extract_fixture

import lvmesh
from lvmesh.geometry.long_axis import LongAxisView
from lvmesh.results import serialization
from lvmesh.results.corrections import MovedHinge
from lvmesh.storage import schema
from lvmesh.storage.archive import Archive, read_archive


@pytest.fixture
def result(tmp_path):
    return lvmesh.load(extract_fixture("release-0.3/corrected", tmp_path))


def write_and_read(value, record_type, directory):
    archive = Archive(value)
    (path := directory / f"test-{archive.digest}.zip").write_bytes(archive.compress())
    return read_archive(path, record_type)


@pytest.mark.parametrize(
    "runtime_type", serialization._RECORD_TYPES, ids=lambda runtime_type: runtime_type.__name__
)
def test_record_has_exactly_the_fields_of_its_runtime_class(runtime_type):
    if issubclass(runtime_type, msgspec.Struct):
        names = set(runtime_type.__struct_fields__)
    else:
        names = {field.name for field in fields(runtime_type) if field.init}
    stored = set(serialization._RECORD_TYPES[runtime_type].__struct_fields__)
    assert stored == names - set(serialization._UNSTORED_FIELDS.get(runtime_type, ()))


def test_runtime_field_without_a_schema_field_fails_to_encode(monkeypatch):
    @dataclass
    class ExtendedStep:
        id: str = "0"
        corrections: tuple = ()
        workstation: str = "B"

    monkeypatch.setitem(serialization._RECORD_TYPES, ExtendedStep, schema.Step)
    with pytest.raises(msgspec.ValidationError, match="unknown field `workstation`"):
        serialization.to_record(ExtendedStep())


def test_values_that_equal_their_defaults_are_omitted():
    # Parsing creates objects that are equal to the defaults, but not identical.
    valve, volumes, step_mm = json.loads('["mitral", "short-axis", 1.0]')
    values = {
        "valve": MovedHinge(0, 0, 0, (1.0, 2.0), valve),
        "volumes": lvmesh.Options(volumes=volumes),
        "slice_step_mm": LongAxisView(np.zeros((1, 2, 2)), (1.0, 1.0), np.eye(4), slice_step_mm=step_mm),
    }
    for key, value in values.items():
        assert key not in msgspec.to_builtins(serialization.to_record(value), enc_hook=np.shape)


@pytest.mark.parametrize(
    ("correction", "message"),
    [
        ({"kind": "SignOff", "decision": None, "note": "", "reader": "B"}, "unknown field `reader`"),
        ({"kind": "SignOff", "note": ""}, "missing required field `decision`"),
        ({"kind": "SignOff", "decision": None, "note": 1}, "Expected `str`"),
        ({"kind": "Smoothing"}, "Invalid value 'Smoothing'"),
    ],
)
def test_archive_that_violates_the_schema_is_rejected(correction, message, tmp_path):
    with pytest.raises(msgspec.ValidationError, match=message):
        write_and_read({"id": "0", "corrections": [correction]}, schema.Step, tmp_path)


def test_unknown_measurement_is_rejected(result):
    tree = serialization.encode_measurements(result.measurements)
    assert serialization.decode_measurements(tree) == result.measurements
    tree["frames"][0]["atrium_ml"] = 1.0
    with pytest.raises(msgspec.ValidationError, match="unknown field `atrium_ml`"):
        serialization.decode_measurements(tree)


@pytest.mark.parametrize(
    "array",
    [
        np.arange(24, dtype=">i2").reshape(2, 3, 4).T,
        np.array([np.nan, -np.inf, 1e-30], np.float32),
        np.broadcast_to(np.int16(-5), (3, 4)),
        np.zeros((0, 2)),
        np.array([True, False]),
    ],
    ids=["big-endian view", "non-finite", "broadcast", "empty", "bool"],
)
def test_array_round_trip_is_exact(array, tmp_path):
    decoded = write_and_read(schema.PolygonMesh(array, array), schema.PolygonMesh, tmp_path).rings_mm
    np.testing.assert_array_equal(decoded, array, strict=True)


def test_result_that_was_encoded_differently_can_be_corrected(result, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(
            "lvmesh.storage.archive.json", SimpleNamespace(dumps=lambda tree, **_: json.dumps(tree))
        )
        patch.setattr(serialization, "_archive_cache", {})
        saved = result.save(tmp_path / "copy", outputs=[])
    assert lvmesh.load(tmp_path / "copy").revision != saved.revision
    lvmesh.load(tmp_path / "copy").correct(height_cm=171).save(tmp_path / "copy", outputs=[])
    assert lvmesh.load(tmp_path / "copy").corrections[-1].height_cm == 171


def test_saved_archives_name_no_python_class_and_keep_the_revision(result, tmp_path):
    result.save(tmp_path / "copy", outputs=[])
    assert lvmesh.load(tmp_path / "copy").revision == result.revision
    for path in (tmp_path / "copy" / "stored").glob("*.zip"):
        with zipfile.ZipFile(path) as archive:
            content = archive.read("values.json")
        assert json.loads(content)["format"] == 3 and b"$type" not in content
