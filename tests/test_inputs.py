"""The Python types that `segment` accepts, and studies of one or two frames."""

import nibabel as nib
import numpy as np
import pytest
from support.results import get_small_phantom, get_small_result
from support.studies import replace_voxels, save_frames

import lvmesh
from lvmesh.inputs import resolve_study


def test_nibabel_image_with_unit_sform_is_read_like_its_file(tmp_path):
    cine = get_small_phantom().cine
    image = nib.Nifti1Image(cine.voxels.T, np.eye(4))
    image.header.set_zooms((2.2, 2.2, 10, 1))
    image.header["vox_offset"] = 352
    (tmp_path / "acdc.nii").write_bytes(image.header.binaryblock + bytes(4) + cine.voxels.tobytes())
    from_file, from_image = (
        resolve_study(item, lvmesh.Options())
        for item in (tmp_path / "acdc.nii", nib.load(tmp_path / "acdc.nii"))
    )
    assert from_image.cine.stack.pixel_mm == from_file.cine.stack.pixel_mm == pytest.approx((2.2, 2.2))
    assert from_image.identity == from_file.identity == get_small_result().study.identity
    assert from_image.files == (tmp_path / "acdc.nii",)


def test_spacing_that_contradicts_a_cine_is_refused():
    cine = get_small_phantom().cine
    assert resolve_study(cine, lvmesh.Options(spacing_mm=(2.2, 2.2, 10))).cine is cine
    with pytest.raises(lvmesh.InputError, match="has its own"):
        resolve_study(cine, lvmesh.Options(spacing_mm=(2.2, 2.2, 8)))


def test_array_requires_spacing_and_gives_row_of_builtin_types():
    array = get_small_phantom().cine.voxels.T
    with pytest.raises(lvmesh.InputError, match="spacing_mm"):
        lvmesh.segment(array)
    with pytest.raises(lvmesh.InputError, match="not dict"):
        lvmesh.segment({})
    row = lvmesh.segment(array, spacing_mm=(2.2, 2.2, 10)).to_row("a")
    assert row["study"] == "a" and row["edv_ml"] == pytest.approx(
        get_small_result().measurements.edv_ml, rel=0.03
    )
    assert all(value is None or type(value) in (str, int, float, bool) for value in row.values())


@pytest.mark.parametrize(
    ("name", "phase", "key"),
    [
        ("heart", None, None),
        ("heart", "es", "esv_ml"),
        ("heart_ED", None, "edv_ml"),
        ("heart_ED", "es", "esv_ml"),
    ],
)
def test_single_frame_phase_comes_from_option_or_file_name(tmp_path, name, phase, key):
    heart = get_small_phantom()
    path = save_frames(heart.cine, heart.labels[:1], tmp_path / f"{name}.nii")
    result = lvmesh.fit(path, options=lvmesh.Options(phase=phase, height_cm=180, weight_kg=80))
    document = result.save(tmp_path / "out").to_dict()
    for measured in (document, document["right_ventricle"]):
        volumes = {
            name: measured[name] for name in ("edv_ml", "esv_ml", "ef_percent") if measured[name] is not None
        }
        assert volumes == ({key: measured["cavity_ml"]} if key else {})
    assert document["cavity_ml"] == pytest.approx(heart.cavity_ml[0], rel=0.03)
    assert (document["indexed"]["edv_ml_m2"] is not None) == (key == "edv_ml")
    assert repr(result).split()[1] == {None: "Cavity", "edv_ml": "EDV", "esv_ml": "ESV"}[key]


def test_pinned_frame_sets_phase_of_single_frame():
    cine = get_small_phantom().cine
    result = lvmesh.segment(replace_voxels(cine, cine.voxels[:1]))
    assert result.measurements.edv_ml is None
    assert result.correct(es_frame=0).measurements.esv_ml == result.measurements.cavity_ml


def test_phase_option_with_several_frames_raises_input_error():
    heart = get_small_phantom()
    with pytest.raises(lvmesh.InputError, match="one frame"):
        lvmesh.fit(replace_voxels(heart.cine, heart.labels), options=lvmesh.Options(phase="ed"))
