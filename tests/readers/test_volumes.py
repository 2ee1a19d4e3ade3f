import gzip
import hashlib
import os
import re
import subprocess
import sys
import zipfile
from dataclasses import replace

import nibabel as nib
import nrrd
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from support.patterns import assert_same_scan, build_oblique_affine, generate_random_cine
from support.volume_forms import VOLUME_FORMS, build_nifti_image, clear_sform, save_nifti, write_nifti

from lvmesh.errors import InputError
from lvmesh.readers import (
    compute_file_stamp,
    compute_fingerprint,
    describe_study,
    read_study,
    redact_file_names,
)

CINE = generate_random_cine()
UNTIMED = ("no time step", "nrrd by ITK", "mha", "mhd", "nhdr with", "converted")


@pytest.mark.parametrize("form", VOLUME_FORMS)
def test_equivalent_forms_give_the_same_cine(form, tmp_path):
    cine = read_study(VOLUME_FORMS[form](CINE, tmp_path)).cine
    assert_same_scan(cine, CINE)
    assert cine.voxels.flags.c_contiguous
    assert cine.voxels.dtype.isnative
    assert cine.stack.oriented
    assert cine.concerns == ()
    assert cine.times_ms is None if form.startswith(UNTIMED) else np.allclose(cine.times_ms, CINE.times_ms)


@settings(max_examples=40, deadline=None)
@given(
    rotation_vector=st.tuples(*[st.floats(-1.7, 1.7)] * 3),
    axes=st.permutations(range(3)),
    flips=st.sets(st.integers(0, 2)),
    edit=st.sampled_from([None, clear_sform]),
)
def test_voxel_positions_are_invariant_to_orientation_and_axis_order(
    tmp_path_factory, rotation_vector, axes, flips, edit
):
    cine = generate_random_cine((5, 4, 6, 1), build_oblique_affine(Rotation.from_rotvec(rotation_vector)))
    path = write_nifti(cine, tmp_path_factory.mktemp("cine"), axes=axes, flips=tuple(flips), edit=edit)
    assert_same_scan(read_study(path).cine, cine, mm_tolerance=0.1)


def test_slightly_skewed_axes_are_kept(tmp_path):
    affine = build_oblique_affine()
    affine[:3, :3] += [[0, 0.01, 0.2], [0.01, 0, 0], [0, 0, 0]]
    cine = generate_random_cine(affine=affine)
    assert_same_scan(read_study(write_nifti(cine, tmp_path)).cine, cine)


def test_scaling_is_applied_and_nans_become_background(tmp_path):
    image = build_nifti_image(CINE, dtype=np.float32)
    image.dataobj[0, 0] = np.nan
    assert (read_study(save_nifti(image, tmp_path / "nan.nii")).cine.voxels[:, :, 0, 0] == 0).all()
    scaled = nib.Nifti1Image(CINE.voxels.T * 0.001 - 5, image.affine, dtype=np.int16)
    scaled.to_filename(tmp_path / "scaled.nii")
    voxels = read_study(tmp_path / "scaled.nii").cine.voxels
    np.testing.assert_allclose(voxels, CINE.voxels * 0.001 - 5, atol=1e-4)


@pytest.mark.parametrize(
    ("step", "unit"), [(1, "unknown"), (1, "sec"), (1, "msec"), (35, "sec"), (np.nan, "msec")]
)
def test_a_placeholder_time_step_gives_no_times(step, unit, tmp_path):
    def edit_header(header):
        header["pixdim"][4] = step
        header.set_xyzt_units("mm", unit)

    assert read_study(write_nifti(CINE, tmp_path, edit=edit_header)).cine.times_ms is None


def test_conflicting_sform_and_pixdim_spacings_require_review(tmp_path):
    def edit_header(header):
        header["pixdim"][3] = 6

    cine = read_study(write_nifti(CINE, tmp_path, edit=edit_header)).cine
    assert_same_scan(cine, generate_random_cine(affine=build_oblique_affine(spacing_mm=(1.25, 1.5, 6))))
    assert "different spacings: 1.25 × 1.5 × 6 mm in pixdim, which is used" in cine.concerns[0]


@pytest.mark.parametrize(
    ("axes", "spacing_mm"),
    [((0, 1, 2), (1.25, 1.5, 8)), ((2, 0, 1), (1.25, 1.5, 8)), ((2, 0, 1), (8, 1.25, 1.5))],
)
def test_an_identity_header_needs_a_spacing(axes, spacing_mm, tmp_path):
    path = save_nifti(nib.Nifti1Image(CINE.voxels.T.transpose(*axes, 3), np.eye(4)), tmp_path / "cine.nii")
    with pytest.raises(InputError, match=r"1 × 1 × 1 mm cannot be true.*--spacing"):
        read_study(path)
    assert "--spacing" in describe_study(path).problem
    cine = read_study(path, spacing_mm=spacing_mm).cine
    assert (*cine.stack.pixel_mm, cine.stack.slice_mm[1]) == (1.25, 1.5, 8)
    np.testing.assert_array_equal(cine.voxels, CINE.voxels)


def test_acdc_gets_its_spacing_from_pixdim(shared_data):
    cine = read_study(shared_data / "acdc/patient090/patient090_4d.nii.gz").cine
    assert (*cine.stack.pixel_mm, cine.stack.slice_mm[1]) == pytest.approx((1.78571, 1.78571, 10))
    assert cine.times_ms is None
    assert not cine.stack.oriented


@pytest.mark.parametrize(
    "form", ["nifti", "nifti-2", "nrrd, time first", "nrrd by ITK", "mha", "zipped nifti"]
)
@pytest.mark.parametrize("kept_count", [0, 100, 5000, -20])
def test_truncated_file_error_includes_file_name(form, kept_count, tmp_path):
    path = VOLUME_FORMS[form](CINE, tmp_path)
    path.write_bytes(path.read_bytes()[:kept_count])
    with pytest.raises(InputError, match=f"{path.name} (is truncated or corrupt|holds no readable)"):
        read_study(path)


@pytest.mark.parametrize("after_voxels", [0, 100_000])
def test_modified_byte_fails_gzip_checksum(tmp_path, after_voxels):
    path = write_nifti(CINE, tmp_path)
    data = bytearray(gzip.compress(gzip.decompress(path.read_bytes()) + bytes(after_voxels)))
    path.write_bytes(data)
    read_study(path)
    data[-6] ^= 1
    path.write_bytes(data)
    with pytest.raises(InputError, match="truncated or corrupt"):
        read_study(path)


def test_oversized_header_raises_input_error(tmp_path):
    header = build_nifti_image(CINE).header
    header.set_data_shape((4000, 4000, 4000, 30))
    (tmp_path / "a.nii").write_bytes(header.binaryblock + bytes(300))
    (tmp_path / "a.mha").write_text(
        "DimSize = 90000 90000 9\nElementType = MET_SHORT\nElementDataFile = LOCAL\n"
    )
    (tmp_path / "a.nrrd").write_text(
        "NRRD0005\ntype: int\ndimension: 3\nsizes: 90000 90000 9\nencoding: raw\n\n"
    )
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="over the limit"):
            read_study(path)


def test_oversized_zip_raises_input_error(tmp_path):
    with zipfile.ZipFile(tmp_path / "study.zip", "w") as archive:
        archive.writestr("cine.nii", b"small")
        archive.filelist[0].file_size = 2**40
    with pytest.raises(InputError, match="claims more than the limit"):
        read_study(tmp_path / "study.zip")


def test_zip_is_read_without_extracting_files(tmp_path):
    (inner := tmp_path / "inner").mkdir()
    with zipfile.ZipFile(inner / "study.zip", "w") as archive:
        archive.writestr("../up.nii.gz", write_nifti(CINE, inner).read_bytes())
    before = set(tmp_path.rglob("*"))
    assert read_study(inner / "study.zip").files == (inner / "study.zip",)
    assert set(tmp_path.rglob("*")) == before


def test_unsupported_input_raises_error_with_cause(tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "shot.png").write_bytes(b"\x89PNG")
    colours = np.zeros((8, 8, 4), [(channel, "u1") for channel in "RGB"])
    save_nifti(nib.Nifti1Image(colours, build_oblique_affine()), tmp_path / "colour.nii")
    nrrd.write(
        str(tmp_path / "colour.nrrd"), np.zeros((3, 8, 8), "u1"), {"kinds": ["RGB-color", "domain", "domain"]}
    )
    save_nifti(nib.Nifti1Image(CINE.voxels.T[:, :, :1], build_oblique_affine()), tmp_path / "slice.nii")
    (other := tmp_path / "other").mkdir()
    for name in ("scan.PAR", "scan.tar.gz"):
        (other / name).write_text("something else")
    nib.AnalyzeImage(CINE.voxels.T.astype("i2"), None).to_filename(other / "old.hdr")
    save_nifti(
        nib.Nifti1Image((CINE.voxels.T // 333 * (CINE.voxels.T > 600)), build_oblique_affine()),
        other / "labels.nii",
    )
    save_nifti(nib.Nifti1Image(np.ones((2, 10, 200), "i2"), build_oblique_affine()), other / "turned.nii")
    causes = {
        "absent": "does not exist",
        "empty": "is empty",
        "shot.png": "screenshots",
        "colour.nii": "colour image",
        "colour.nrrd": "colour image",
        "slice.nii": "single slice",
        "other/scan.PAR": "Philips PAR/REC format",
        "other/scan.tar.gz": "unpack it first",
        "other/old.hdr": "Analyze format",
        "other/labels.nii": "is a label image, not a scan",
        "other/turned.nii": "axes seem to be in the wrong order",
        ".": "colour.nii is a colour image",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause) as raised:
            read_study(tmp_path / name)
        assert not re.search(rf"\w\.\w|{tmp_path.name}", redact_file_names(raised.value))


def test_sha256_equals_hash_of_file_bytes(tmp_path):
    path = write_nifti(CINE, tmp_path)
    assert read_study(path).provenance["sha256"] == hashlib.sha256(path.read_bytes()).hexdigest()


@pytest.mark.parametrize("study", ["cine.mhd", "."])
def test_fingerprint_depends_only_on_content(study, tmp_path):
    VOLUME_FORMS["mhd"](CINE, tmp_path)
    before = compute_fingerprint(tmp_path / study)
    os.utime(tmp_path / "cine.raw", (0, 0))
    (tmp_path / "result").mkdir()
    (tmp_path / "result" / "measurements.json").write_text("{}")
    assert compute_fingerprint(tmp_path / study) == before
    VOLUME_FORMS["mhd"](generate_random_cine(seed=1), tmp_path)
    assert compute_fingerprint(tmp_path / study) != before


def test_nifti_is_read_without_other_formats_libraries(tmp_path):
    script = "import sys, lvmesh.readers as r; r.read_study(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output(
        [sys.executable, "-c", script, write_nifti(CINE, tmp_path)], text=True
    ).split()
    assert {"highdicom", "nrrd", "lvmesh.readers.dicom.reader"}.isdisjoint(modules)


def test_identity_depends_only_on_grey_values(tmp_path):
    paths = [VOLUME_FORMS[form](CINE, tmp_path) for form in ("zipped nifti", "nifti-2", "mha")]
    paths.append(write_nifti(CINE, tmp_path, name="float.nii", dtype=np.float64))
    assert len({read_study(path).identity for path in paths}) == 1
    voxels = CINE.voxels.copy()
    voxels[3, 2, 1, 0] += 1
    assert (
        read_study(write_nifti(replace(CINE, voxels=voxels), tmp_path)).identity
        != read_study(paths[0]).identity
    )


@pytest.mark.parametrize("compute_stamp", [compute_file_stamp, compute_fingerprint])
def test_stamp_ignores_system_files_and_includes_sidecars(compute_stamp, tmp_path):
    path = write_nifti(CINE, tmp_path, name="a_4d.nii")
    before = compute_stamp(tmp_path), compute_stamp(path)
    (tmp_path / ".DS_Store").write_bytes(b"window positions")
    assert (compute_stamp(tmp_path), compute_stamp(path)) == before
    (tmp_path / "Info.cfg").write_text("Weight: 70")
    assert set(before).isdisjoint({compute_stamp(tmp_path), compute_stamp(path)})


def test_unit_pixels_in_placeholder_header_require_review(tmp_path):
    path = save_nifti(nib.Nifti1Image(CINE.voxels.T, np.diag([1, 1, 10, 1])), tmp_path / "cine.nii")
    assert "may be a placeholder" in read_study(path).cine.concerns[0]
    assert read_study(path, spacing_mm=(1, 1, 10)).cine.concerns == ()
    assert (
        read_study(
            write_nifti(generate_random_cine(affine=build_oblique_affine(spacing_mm=(1, 1, 10))), tmp_path)
        ).cine.concerns
        == ()
    )
