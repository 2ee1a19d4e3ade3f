import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import dcmread, uid
from scipy.spatial.transform import Rotation
from support.dicom_files import (
    PATIENT_ID,
    assign_series,
    build_classic_series,
    build_enhanced_image,
    copy_images,
    flatten_slices,
    format_decimals,
    get_pixels,
    set_attributes,
    write_datasets,
)
from support.dicom_forms import DICOM_FORMS, write_classic
from support.patterns import assert_same_scan, build_oblique_affine, generate_random_cine

from lvmesh.errors import InputError
from lvmesh.readers import read_study

CINE = generate_random_cine()


def generate_cosine_cine(frames):
    """Return a cine whose grey values follow a cosine over the cycle."""
    cine = generate_random_cine((8, 8, 5, frames))
    wave = 1000 + 500 * np.cos(2 * np.pi * np.arange(frames) / frames)
    return replace(cine, voxels=np.rint(wave)[:, None, None, None] * np.ones_like(cine.voxels))


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("form", DICOM_FORMS)
def test_equivalent_forms_give_the_same_cine(form, tmp_path):
    study = read_study(DICOM_FORMS[form](CINE, tmp_path))
    cine = study.cine
    assert_same_scan(cine, CINE)
    assert cine.concerns == ()
    assert cine.voxels.dtype == (np.float32 if form == "rescaled" else np.uint16)
    assert cine.times_ms is None if "untimed" in form else np.allclose(cine.times_ms, CINE.times_ms)
    assert ("Slice 2 was acquired again; the later one is used." in study.provenance["notes"]) == (
        "repeat" in form
    )
    assert any("corrupt" in note for note in study.provenance["notes"]) == (form == "whole study")
    serialised = json.dumps(study.provenance)
    assert not any(
        identifier in serialised
        for identifier in (PATIENT_ID, "1.2.826", "20240229", "some text", tmp_path.name)
    )


@settings(max_examples=20, deadline=None)
@given(
    rotation_vector=st.tuples(*[st.floats(-1.7, 1.7)] * 3),
    gaps=st.lists(st.floats(6, 14), min_size=1, max_size=3),
    frames=st.sampled_from([1, 2, 5]),
    per_slice=st.booleans(),
    random=st.randoms(use_true_random=False),
)
def test_image_order_depends_only_on_position_and_trigger_time(
    tmp_path_factory, rotation_vector, gaps, frames, per_slice, random
):
    cine = generate_random_cine(
        (4, 3, len(gaps) + 1, frames), build_oblique_affine(Rotation.from_rotvec(rotation_vector))
    )
    cine = replace(cine, stack=replace(cine.stack, slice_mm=np.cumsum([0, *gaps])))
    slices = build_classic_series(cine)
    for images in slices if per_slice else ():
        assign_series(images, random.randint(1, 99))
    images = random.sample(flatten_slices(slices), len(slices) * frames)
    for number, image in enumerate(images):
        image.InstanceNumber = number
    assert_same_scan(read_study(write_datasets(images, tmp_path_factory.mktemp("study"))).cine, cine)


def test_missing_slice_keeps_true_positions_and_requires_review(tmp_path):
    slices = build_classic_series(CINE)
    cine = read_study(write_datasets(flatten_slices(slices[:3] + slices[4:]), tmp_path)).cine
    np.testing.assert_allclose(cine.stack.slice_mm, [0, 8, 16, 32, 40], atol=1e-3)
    assert cine.concerns == ("A slice is missing after slice 2; volumes use the true positions.",)


def test_uneven_spacing_requires_review(tmp_path):
    uneven = replace(CINE, stack=replace(CINE.stack, slice_mm=np.array([0.0, 8, 16, 27, 32, 40])))
    cine = read_study(DICOM_FORMS["series per slice"](uneven, tmp_path)).cine
    assert_same_scan(cine, uneven)
    assert "5.0 to 11.0 mm apart" in cine.concerns[0]


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("frames", [9, 16])
def test_slice_with_different_phase_count_is_resampled_in_time(frames, timed, tmp_path):
    slices = build_classic_series(generate_cosine_cine(12))
    slices[1] = assign_series(build_classic_series(generate_cosine_cine(frames))[1], 6, NominalInterval=720)
    for image in slices[1]:
        image.TriggerTime = format_decimals(image.TriggerTime * 0.8)[0]
    study = read_study(
        write_datasets(
            set_attributes(flatten_slices(slices), **{} if timed else {"TriggerTime": None}), tmp_path
        )
    )
    assert_same_scan(study.cine, generate_cosine_cine(12), grey_tolerance=32)
    assert "slice 1 are resampled in time" in study.provenance["notes"][0]
    assert study.cine.concerns == ()


@pytest.mark.parametrize("missing_index", [0, 4, 11])
def test_missing_image_is_interpolated_and_requires_review(missing_index, tmp_path):
    slices = build_classic_series(generate_cosine_cine(12))
    del slices[3][missing_index]
    cine = read_study(write_datasets(flatten_slices(slices), tmp_path)).cine
    assert_same_scan(cine, generate_cosine_cine(12), grey_tolerance=70)
    np.testing.assert_array_equal(
        np.delete(cine.voxels, missing_index, 0), np.delete(generate_cosine_cine(12).voxels, missing_index, 0)
    )
    assert "missing from slice 3" in cine.concerns[0]


def test_prospective_gating_keeps_true_times_and_is_not_a_whole_cycle(tmp_path):
    full = generate_cosine_cine(12)
    slices = [images[: 10 if index == 2 else 9] for index, images in enumerate(build_classic_series(full))]
    cine = read_study(write_datasets(flatten_slices(slices), tmp_path)).cine
    np.testing.assert_array_equal(cine.voxels, full.voxels[:9])
    assert (cine.whole_cycle, cine.cycle_ms) == (False, 900)


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({}, (True, 900)),
        ({"NominalInterval": 0}, (None, None)),
        ({"NominalInterval": None, "HeartRate": 50}, (False, 1200)),
        ({"NominalInterval": None, "ImageType": ["ORIGINAL", "PRIMARY", "M", "RETRO"]}, (True, 900)),
        ({"NominalInterval": 500}, (None, None)),
    ],
)
def test_cycle_length_is_set_only_from_header_values(attributes, expected, tmp_path):
    cine = read_study(
        write_datasets(flatten_slices(build_classic_series(generate_cosine_cine(5), **attributes)), tmp_path)
    ).cine
    assert (cine.whole_cycle, cine.cycle_ms) == expected


@pytest.mark.parametrize(
    ("size", "weight", "expected"), [(1.72, 80, (172, 80)), (172, 0, (172, None)), (0, 1, (None, None))]
)
def test_height_and_weight_are_read_unless_they_are_placeholders(size, weight, expected, tmp_path):
    cine = read_study(
        write_datasets(
            flatten_slices(
                build_classic_series(generate_cosine_cine(2), PatientSize=size, PatientWeight=weight)
            ),
            tmp_path,
        )
    ).cine
    assert (cine.height_cm, cine.weight_kg) == expected


def test_slice_with_different_field_of_view_is_resampled_to_stack_grid(tmp_path):
    slices = build_classic_series(CINE)
    for image in assign_series(slices[0], 6):
        along_x, along_y = np.reshape(image.ImageOrientationPatient, (2, 3))
        image.PixelData = np.pad(get_pixels(image), [(2, 0), (0, 4)]).T.tobytes()
        image.Rows, image.Columns = image.Columns + 4, image.Rows + 2
        image.ImagePositionPatient = format_decimals(image.ImagePositionPatient - 2 * 1.5 * along_y)
        image.ImageOrientationPatient = format_decimals([along_y, along_x])
        image.PixelSpacing = image.PixelSpacing[::-1]
    study = read_study(write_datasets(flatten_slices(slices), tmp_path))
    assert_same_scan(study.cine, CINE, grey_tolerance=0.5)
    assert "field of view of slice 0" in study.provenance["notes"][0]


def test_aborted_repeat_acquisition_is_not_selected(tmp_path):
    slices = build_classic_series(CINE)
    blank = bytes(len(slices[0][0].PixelData))
    repeat = assign_series(copy_images(slices[2][:2]), 9, AcquisitionTime="120000", PixelData=blank)
    assert_same_scan(read_study(write_datasets(flatten_slices(slices) + repeat, tmp_path)).cine, CINE)


def test_monochrome1_values_are_inverted(tmp_path):
    inverted = replace(CINE, voxels=4095 - CINE.voxels)
    images = flatten_slices(
        build_classic_series(inverted, PhotometricInterpretation="MONOCHROME1", BitsStored=12, HighBit=11)
    )
    assert_same_scan(read_study(write_datasets(images, tmp_path)).cine, CINE)


def test_spacing_option_overrides_header_spacing(tmp_path):
    write_datasets(
        flatten_slices(build_classic_series(generate_cosine_cine(2), PixelSpacing=[0.01, 0.01])), tmp_path
    )
    with pytest.raises(InputError, match="--spacing"):
        read_study(tmp_path)
    stack = read_study(tmp_path, spacing_mm=(2, 3, 10)).cine.stack
    assert (*stack.pixel_mm, *stack.slice_mm) == pytest.approx((2, 3, 0, 10, 20, 30, 40))


@pytest.mark.parametrize("kept_count", [140, 420, 900, -50])
@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.JPEGLosslessSV1], ids=["plain", "jpeg"])
def test_truncated_stack_file_error_includes_file_name(kept_count, syntax, tmp_path, capfd):
    path = write_classic(generate_random_cine((32, 32, 3, 3)), tmp_path, syntax=syntax) / "IM00004"
    path.write_bytes(path.read_bytes()[:kept_count])
    with pytest.raises(InputError, match=r"^IM00004 is truncated or corrupt\.$"):
        read_study(tmp_path)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("syntax", [uid.JPEGLosslessSV1, uid.JPEG2000Lossless, uid.JPEGLSLossless])
def test_corrupt_compressed_image_error_includes_file_name(syntax, tmp_path, capfd):
    path = write_classic(generate_random_cine((32, 32, 2, 2)), tmp_path, syntax=syntax) / "IM00002"
    data = bytearray(path.read_bytes())
    start = data.index(b"\xff\x4f\xff\x51" if syntax == uid.JPEG2000Lossless else b"\xff\xd8\xff")
    data[start + 4 : start + 60] = bytes(56)
    path.write_bytes(data)
    with pytest.raises(InputError, match=r"^IM00002 is truncated or corrupt\.$"):
        read_study(tmp_path)
    assert capfd.readouterr() == ("", "")


def test_only_selected_stack_is_decoded(tmp_path):
    write_datasets(
        flatten_slices(build_classic_series(CINE, series=9, ScanningSequence="IR", PixelData=b"\0\0")),
        tmp_path / "other",
    )
    assert_same_scan(read_study(write_classic(CINE, tmp_path)).cine, CINE)


def test_corrupt_file_that_may_be_end_slice_requires_review(tmp_path):
    path = (
        write_datasets(
            [
                build_enhanced_image(assign_series(images, i))
                for i, images in enumerate(build_classic_series(CINE))
            ],
            tmp_path,
        )
        / "IM00000"
    )
    path.write_bytes(path.read_bytes()[:300])
    assert "may have held slices" in read_study(tmp_path).cine.concerns[0]


def test_oversized_header_raises_input_error(tmp_path):
    with pytest.raises(InputError, match="over the limit"):
        read_study(
            write_datasets(
                flatten_slices(build_classic_series(generate_cosine_cine(2), Rows=60000, Columns=60000)),
                tmp_path,
            )
        )


def test_sha256_ignores_file_names_and_unselected_series(tmp_path):
    before = read_study(write_classic(CINE, tmp_path)).provenance["sha256"]
    (tmp_path / "IM00000").rename(tmp_path / "z")
    write_datasets(build_classic_series(CINE, series=9, ScanningSequence="IR")[0], tmp_path, prefix="other")
    assert read_study(tmp_path).provenance["sha256"] == before
    (tmp_path / "z").write_bytes((tmp_path / "z").read_bytes()[:-1] + b"\x07")
    assert read_study(tmp_path).provenance["sha256"] != before


def test_sunnybrook_voxel_positions_match_image_position_patient(dicom_studies):
    cine = read_study(dicom_studies / "SC-HF-I-01").cine
    assert cine.voxels.shape == (20, 12, 256, 256)
    assert (cine.whole_cycle, cine.concerns) == (True, ())
    image = dcmread(dicom_studies / "SC-HF-I-01/dicom/48.dcm")
    corners = cine.stack.transform_to_patient(np.outer(cine.stack.slice_mm, [0, 0, 1])) * [-1, -1, 1]
    distances = np.linalg.norm(corners - image.ImagePositionPatient, axis=1)
    assert distances.min() < 0.01
    np.testing.assert_array_equal(cine.voxels[7, distances.argmin()], image.pixel_array)


@pytest.mark.parametrize(
    ("kept_count", "attributes", "cause"),
    [
        (range(4), {}, "Only 4 of the 20 phases"),
        (range(4), {"NominalInterval": None, "ImageType": ["ORIGINAL", "RETRO"]}, "Only 4 of the 20 phases"),
        (range(8), {"CardiacNumberOfImages": None}, "cover only 360 ms of a 900 ms beat"),
        ([*range(5), *range(11, 20)], {}, "No slice has a phase between 180 and 495 ms"),
        ([0, 1], {}, "only 45 ms apart"),
        ([0, 7], {}, None),
        (range(0, 20, 2), {}, None),
        (range(16), {}, None),
    ],
)
def test_phases_missing_from_all_slices_require_review(kept_count, attributes, cause, tmp_path):
    slices = build_classic_series(generate_random_cine((4, 4, 2, 20)), **attributes)
    concerns = read_study(
        write_datasets([images[frame] for images in slices for frame in kept_count], tmp_path)
    ).cine.concerns
    assert [cause in concern for concern in concerns] == ([True] if cause else [])


def test_deduplication_distinguishes_phases_with_identical_headers(tmp_path):
    images = flatten_slices(build_classic_series(CINE, TriggerTime=None, InstanceNumber=1))
    assert_same_scan(read_study(write_datasets(images + copy_images(images[::4]), tmp_path)).cine, CINE)


def test_stacks_are_separated_when_each_file_has_unique_series_uid(tmp_path):
    other = replace(CINE, voxels=CINE.voxels // 2, times_ms=CINE.times_ms * 1.1)
    stacks = ((5, CINE), (6, other))
    write_datasets(
        [
            assign_series([item], number)[0]
            for number, cine in stacks
            for item in flatten_slices(build_classic_series(cine))
        ],
        tmp_path,
    )
    with pytest.raises(InputError, match="2 equally good stacks"):
        read_study(tmp_path)
    assert_same_scan(read_study(tmp_path, series="6").cine, other)


def test_negative_values_of_12_bits_keep_their_sign(tmp_path):
    images = flatten_slices(build_classic_series(CINE, BitsStored=12, HighBit=11, PixelRepresentation=1))
    for image in images:
        image.PixelData = ((get_pixels(image) - 500) & 0x0FFF).tobytes()
    expected = replace(CINE, voxels=CINE.voxels.astype(int) - 500)
    assert_same_scan(read_study(write_datasets(images, tmp_path)).cine, expected)


def test_incomplete_jpeg_stream_raises_input_error(tmp_path, capfd):
    path = (
        write_classic(generate_random_cine((32, 32, 2, 2)), tmp_path, syntax=uid.JPEGLosslessSV1) / "IM00002"
    )
    data = path.read_bytes()
    path.write_bytes(data[:-400] + b"\xff\xd9" + data[-398:])
    with pytest.raises(InputError, match=r"^IM00002 is truncated or corrupt\.$"):
        read_study(tmp_path)
    assert capfd.readouterr() == ("", "")
