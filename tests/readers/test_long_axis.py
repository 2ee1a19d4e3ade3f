import re
from dataclasses import replace

import nibabel as nib
import nrrd
import numpy as np
import pytest
from pydicom.uid import generate_uid
from scipy.spatial.transform import Rotation
from support.dicom_files import (
    assign_series,
    build_classic_series,
    build_enhanced_image,
    flatten_slices,
    set_attributes,
    write_datasets,
)
from support.patterns import (
    SHORT_AXIS,
    assert_same_scan,
    build_oblique_affine,
    generate_random_cine,
    get_index_affine,
)
from support.studies import replace_voxels
from support.volume_forms import write_nifti

from lvmesh.errors import InputError, NoShortAxisStackError
from lvmesh.inputs import resolve_study
from lvmesh.options import Options
from lvmesh.readers import LongAxisStudy, describe_study, read_long_axis_study, read_study

CINE = generate_random_cine((16, 16, 5, 6))
CENTRE = get_index_affine(CINE.stack)[:3] @ [8, 8, 2, 1]


def generate_plane(rotation_deg=0, *, tilt_deg=90, frames=8, distance_mm=0, seed=1):
    """Return a cine whose first slice passes `distance_mm` from the stack's centre."""
    rotation = SHORT_AXIS * Rotation.from_euler("xz", [tilt_deg, rotation_deg], degrees=True)
    origin = CENTRE + rotation.apply([-10, -10, distance_mm])
    return generate_random_cine((14, 12, 2, frames), build_oblique_affine(rotation, origin=origin), seed)


def build_series(cine, number, **attributes):
    return build_classic_series(cine, series=number, **attributes)[0]


def write_view(cine, path, axes=(0, 1, 2)):
    values, affine = cine.voxels.T[:, :, :1].transpose(*axes, 3), get_index_affine(cine.stack)[:, [*axes, 3]]
    if path.suffix == ".nrrd":
        directions = np.vstack([affine[:3, :3].T, [np.nan] * 3])
        nrrd.write(
            str(path), values, {"space": "RAS", "space directions": directions, "space origin": affine[:3, 3]}
        )
    else:
        nib.Nifti1Image(values, affine).to_filename(path)
    return path


def assert_is_view_of(view, cine):
    np.testing.assert_array_equal(view.voxels, cine.voxels[:, 0])
    assert view.pixel_mm == pytest.approx(cine.stack.pixel_mm)
    np.testing.assert_allclose(view.to_patient, cine.stack.to_patient, atol=1e-4)


def test_views_are_selected_by_geometry_and_coded_attributes(tmp_path):
    views = [
        generate_plane(0, frames=8),
        generate_plane(60, frames=11, tilt_deg=75),
        generate_plane(120, frames=5),
    ]
    incomplete = build_series(generate_plane(20), 19)
    write_datasets(
        [
            *flatten_slices(build_classic_series(CINE)),
            *build_series(generate_plane(2, distance_mm=1, seed=2), 30, AcquisitionTime="090000"),
            *build_series(views[0], 11, SeriesDescription="short axis"),
            *build_series(views[1], 12),
            build_enhanced_image(build_series(views[2], 13)),
            *build_series(generate_plane(30, tilt_deg=45), 14, SeriesDescription="4CH"),
            *build_series(
                generate_plane(30),
                15,
                FrameOfReferenceUID="1.2.3",
                StudyInstanceUID="1.2.4",
                StudyDate="20200101",
            ),
            *build_series(generate_plane(40), 16, FlipAngle=10),
            *build_series(generate_plane(80), 17, ImageType=["ORIGINAL", "PRIMARY", "P"]),
            *build_series(generate_plane(100, distance_mm=200), 18),
            *incomplete[:3],
            *incomplete[4:],
            *build_series(views[1], 20, ImageType=["ORIGINAL", "PRIMARY", "ND"], AcquisitionTime="110000"),
        ],
        tmp_path,
    )
    study = read_study(tmp_path)
    assert_same_scan(study.cine, CINE)
    assert [view.series for view in study.long_axis] == [11, 12, 13]
    for view, expected in zip(study.long_axis, views, strict=True):
        assert_is_view_of(view, expected)
        np.testing.assert_allclose(view.times_ms, expected.times_ms, atol=1e-3)
    description = describe_study(tmp_path)
    assert description.long_axis_views == 3
    assert {item.number: item.reason for item in description.series if not item.used} == {
        14: "not perpendicular to the short-axis slices",
        15: "from another patient or examination",
        16: "has the low flip angle of tagging or flow",
        17: "flow or phase images",
        18: "outside the short-axis stack",
        19: "a cine that has lost images",
        20: "replaced by a repeat of its plane",
        30: "replaced by a repeat of its plane",
    }
    noted = [int(re.search(r"series (\d+)", note)[1]) for note in study.provenance["notes"]]
    assert noted == [15, 16, 18, 19, 20, 30]
    without = read_study(tmp_path, use_long_axis=False)
    assert "(3 found) are not used" in without.provenance["notes"][-1]
    assert (without.long_axis, without.identity) == ((), study.identity)


def test_views_in_one_series_are_separated(tmp_path):
    write_datasets(
        flatten_slices(build_classic_series(CINE))
        + assign_series(build_series(generate_plane(0), 0) + build_series(generate_plane(90), 0), 7),
        tmp_path,
    )
    assert [view.series for view in read_study(tmp_path).long_axis] == [7, 7]


@pytest.mark.parametrize("kept_count", [200, -30])
def test_corrupt_view_is_skipped_with_note(kept_count, tmp_path):
    write_datasets(flatten_slices(build_classic_series(CINE)) + build_series(generate_plane(0), 11), tmp_path)
    path = write_datasets(build_series(generate_plane(90), 12), tmp_path / "view") / "IM00003"
    path.write_bytes(path.read_bytes()[:kept_count])
    study = read_study(tmp_path)
    assert ([view.series for view in study.long_axis], study.cine.concerns) == ([11], ())
    assert "long-axis cine of series 12" in study.provenance["notes"][-1]


def test_explicit_view_files_replace_study_views(tmp_path):
    views = [generate_plane(rotation_vector, seed=rotation_vector) for rotation_vector in (0, 50, 100)]
    write_datasets(
        flatten_slices(build_classic_series(CINE)) + build_series(generate_plane(140), 11), tmp_path / "study"
    )
    paths = [
        write_view(views[0], tmp_path / "a.nii.gz", axes=(2, 0, 1)),
        write_view(views[1], tmp_path / "b.nrrd"),
        write_datasets(build_series(views[2], 12), tmp_path / "c"),
    ]
    study = read_study(tmp_path / "study", long_axis=paths)
    for view, expected in zip(study.long_axis, views, strict=True):
        assert_is_view_of(view, expected)
    assert paths[0] in study.files
    assert describe_study(tmp_path / "study", long_axis=paths).long_axis_views == 3


def test_unusable_view_file_gives_note_without_file_name(tmp_path):
    write_datasets(flatten_slices(build_classic_series(CINE)), tmp_path / "study")
    truncated = write_view(generate_plane(), tmp_path / "Smith.nii")
    truncated.write_bytes(truncated.read_bytes()[:-100])
    causes = {
        tmp_path / "Smith": "does not exist",
        truncated: "truncated or corrupt",
        write_view(generate_plane(tilt_deg=5), tmp_path / "Smith2.nii"): "not perpendicular",
        write_view(generate_plane(45, frames=1), tmp_path / "Smith3.nii"): "has one frame",
        write_datasets(
            set_attributes(build_series(generate_plane(), 3), PatientID="other"), tmp_path / "Smith4"
        ): "another patient",
    }
    study = read_study(tmp_path / "study", long_axis=list(causes))
    assert study.long_axis == ()
    notes = study.provenance["notes"]
    assert [sum(cause in note for note in notes) for cause in causes.values()] == [1] * len(notes)
    assert "Smith" not in " ".join(notes)


def test_sibling_view_files_are_read_and_label_files_skipped(tmp_path):
    write_nifti(CINE, tmp_path, name="sa.nii.gz")
    write_view(generate_plane(), tmp_path / "la_4ch.nii.gz")
    write_view(
        replace(generate_plane(), voxels=generate_plane().voxels // 900), tmp_path / "seg_la_4ch.nii.gz"
    )
    (view,) = read_study(tmp_path).long_axis
    assert_is_view_of(view, generate_plane())


def test_real_views_contain_published_mitral_centre(dicom_studies):
    study = read_study(dicom_studies / "siemens-mixed-views")
    assert [view.series for view in study.long_axis] == [14001, 16001, 17001, 19001, 22001]
    # The mitral centre that the biv-me project publishes, in RAS, lies in the three views that it used.
    for view in study.long_axis[:3]:
        assert abs(np.linalg.solve(view.to_patient, [1.7, -33.7, -27.7, 1])[2]) < 6


def generate_uids(datasets, *keywords):
    return set_attributes(datasets, **{keyword: generate_uid() for keyword in keywords})


@pytest.mark.parametrize(
    ("keywords", "has_series_per_slice", "is_registered"),
    [
        (["StudyInstanceUID"], False, True),
        (["StudyInstanceUID", "FrameOfReferenceUID"], True, True),
        (["FrameOfReferenceUID"], False, False),
        (["StudyInstanceUID", "FrameOfReferenceUID"], False, False),
    ],
)
def test_new_uids_for_each_series_keep_the_views(keywords, has_series_per_slice, is_registered, tmp_path):
    slices = build_classic_series(CINE)
    stack_series = [assign_series(images, 20 + index) for index, images in enumerate(slices)]
    if not has_series_per_slice:
        stack_series = [assign_series(flatten_slices(slices), 5)]
    write_datasets(
        flatten_slices(
            generate_uids(images, *keywords) for images in [*stack_series, build_series(generate_plane(), 11)]
        ),
        tmp_path,
    )
    study = read_study(tmp_path)
    (view,) = study.long_axis
    assert_is_view_of(view, generate_plane())
    assert view.is_registered == is_registered
    assert any("do not share" in note for note in study.provenance["notes"]) != is_registered


def test_dicom_views_of_only_ed_and_es_are_read(tmp_path):
    write_datasets(
        flatten_slices(build_classic_series(CINE))
        + build_series(generate_plane(0), 11)[:4:3]
        + build_series(generate_plane(90), 12)[:2],
        tmp_path,
    )
    study = read_study(tmp_path)
    (view,) = study.long_axis
    np.testing.assert_array_equal(view.voxels, generate_plane(0).voxels[:4:3, 0])
    assert "series 12 was left out" in study.provenance["notes"][0]


@pytest.mark.parametrize("are_given", [False, True])
def test_ed_and_es_files_of_a_view_are_joined(are_given, tmp_path):
    view = replace(
        generate_plane(frames=2),
        voxels=generate_plane(frames=2).voxels // 10 + generate_plane(frames=1, seed=3).voxels,
    )
    stack_path = write_nifti(CINE, tmp_path, name="001_SA_CINE.nii")
    paths = [
        write_view(replace_voxels(view, view.voxels[[index]]), tmp_path / f"001_LA_{phase}.nii")
        for index, phase in ((1, "ES"), (0, "ED"))
    ]
    study = read_study(stack_path, long_axis=paths) if are_given else read_study(tmp_path)
    (actual,) = study.long_axis
    assert_is_view_of(actual, view)


@pytest.mark.parametrize("is_dicom", [False, True])
def test_each_plane_of_a_long_axis_stack_is_a_view(is_dicom, tmp_path):
    planes = generate_random_cine((14, 12, 5, 8), get_index_affine(generate_plane(distance_mm=-16).stack))
    if is_dicom:
        write_datasets(
            flatten_slices(build_classic_series(CINE) + build_classic_series(planes, series=11)), tmp_path
        )
    else:
        write_nifti(CINE, tmp_path, name="sa.nii")
        write_nifti(planes, tmp_path, name="la.nii")
    study = read_study(tmp_path)
    assert_same_scan(study.cine, CINE)
    registered = [view.voxels for view in study.long_axis if view.is_registered]
    np.testing.assert_array_equal(registered[1], planes.voxels[:, 2 if is_dicom else 1])


@pytest.mark.parametrize("is_dicom", [False, True])
def test_study_of_long_axis_cines_alone_is_read(is_dicom, tmp_path):
    three_planes, other = (
        generate_random_cine((14, 12, 3, 8), get_index_affine(generate_plane().stack)),
        generate_plane(90, seed=2),
    )
    if is_dicom:
        write_datasets(
            flatten_slices(build_classic_series(three_planes, series=11, PatientWeight=70))
            + build_series(other, 12),
            tmp_path,
        )
    else:
        write_nifti(three_planes, tmp_path, name="4ch.nii")
        write_view(other, tmp_path / "2ch.nii")
    with pytest.raises(NoShortAxisStackError):
        read_study(tmp_path)
    study = resolve_study(tmp_path, Options())
    assert isinstance(study, LongAxisStudy) and study.weight_kg == (70 if is_dicom else None)
    assert [view.is_registered for view in study.long_axis] == [True] * 4
    assert_is_view_of(study.long_axis[-1 if is_dicom else 0], other)
    assert describe_study(tmp_path).long_axis_views == 4
    assert read_long_axis_study(sorted(tmp_path.iterdir())[::-1]).identity == study.identity
    with pytest.raises(NoShortAxisStackError, match="short-axis"):
        _ = study.cine
    with pytest.raises(NoShortAxisStackError):
        resolve_study(tmp_path, Options(no_long_axis=True))


def test_long_axis_cines_of_two_patients_are_rejected(tmp_path):
    write_datasets(
        build_series(generate_plane(0), 11) + build_series(generate_plane(90), 12, PatientID="other"),
        tmp_path,
    )
    with pytest.raises(InputError, match="several patients"):
        read_long_axis_study(tmp_path)
    assert [view.series for view in read_long_axis_study(tmp_path, series="12").long_axis] == [12]


def test_dicom_views_with_only_a_pixel_size_are_unregistered(tmp_path):
    no_geometry = {"ImagePositionPatient": None, "ImageOrientationPatient": None}
    write_datasets(
        build_series(generate_plane(0), 11, **no_geometry)
        + build_series(generate_plane(seed=2), 12, **no_geometry),
        tmp_path,
    )
    alone = resolve_study(tmp_path, Options())
    write_datasets(flatten_slices(build_classic_series(CINE)), tmp_path / "stack")
    for study in (alone, read_study(tmp_path)):
        assert [(view.series, view.is_registered) for view in study.long_axis] == [(11, False), (12, False)]
        assert study.long_axis[0].pixel_mm == (1.25, 1.5)


@pytest.mark.parametrize("axes", ["x, y, time", "x, y, 1, time"])
def test_volume_views_with_only_a_pixel_size_are_unregistered(axes, phantom, tmp_path):
    (directory := tmp_path / "views").mkdir()
    expected = [phantom.cine.voxels[:, 4], phantom.cine.voxels[:, 8, ::-1]]
    for name, frames in zip(("2ch.nii", "4ch.nii"), expected, strict=True):
        values = frames.T if axes == "x, y, time" else frames.T[:, :, None]
        nib.Nifti1Image(values, np.diag([1.5, 1.5, 1, 1])).to_filename(directory / name)
    for study in (
        resolve_study(directory, Options()),
        read_study(write_nifti(CINE, tmp_path), long_axis=directory),
    ):
        np.testing.assert_array_equal([view.voxels for view in study.long_axis], expected)
        assert {(view.pixel_mm, view.is_registered) for view in study.long_axis} == {((1.5, 1.5), False)}


def test_view_with_a_placeholder_pixel_size_needs_a_spacing(tmp_path):
    nib.Nifti1Image(generate_plane().voxels.T[:, :, :1], np.eye(4)).to_filename(tmp_path / "4ch.nii")
    with pytest.raises(InputError, match="placeholder"):
        resolve_study(tmp_path, Options())
    assert resolve_study(tmp_path, Options(spacing_mm=(1.8, 1.7, 8))).long_axis[0].pixel_mm == (1.8, 1.7)


def write_unoriented(values, path, spacing_mm=(1.5, 1.5, 1)):
    nib.Nifti1Image(values, np.diag([*spacing_mm, 1])).to_filename(path)
    return path


@pytest.mark.parametrize("frames", [[0, 4], slice(None)])
def test_frames_on_the_third_axis_are_a_view_alone_and_beside_a_stack(frames, phantom, tmp_path):
    expected = phantom.cine.voxels[frames, 4]
    path = write_unoriented(expected.T, tmp_path / "la.nii", (1.3, 1.8, 1))
    write_nifti(CINE, tmp_path)
    for source in (path, tmp_path):
        (view,) = resolve_study(source, Options()).long_axis
        np.testing.assert_array_equal(view.voxels, expected)
        assert view.pixel_mm == pytest.approx((1.3, 1.8))
        assert describe_study(source).long_axis_views == 1


def test_ed_and_es_files_of_views_on_one_grid_are_paired_by_name(phantom, tmp_path):
    expected = [phantom.cine.voxels[[0, 4], index] for index in (4, 8)]
    for name, frames in zip(("2ch", "4ch"), expected, strict=True):
        for phase, image in zip(("ED", "ES"), frames, strict=True):
            write_unoriented(image.T[..., None], tmp_path / f"{phase}_{name}.nii")
    np.testing.assert_array_equal(
        [view.voxels for view in read_long_axis_study(tmp_path).long_axis], expected
    )


def test_unoriented_cine_of_three_planes_beside_a_stack_is_read_as_views(tmp_path):
    write_nifti(CINE, tmp_path)
    write_unoriented(CINE.voxels.T[:, :, :3], tmp_path / "la.nii", (1.5, 1.5, 8))
    assert len(read_study(tmp_path).long_axis) == 3
