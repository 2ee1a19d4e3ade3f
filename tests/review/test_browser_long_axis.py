"""Long-axis views in the review page and the report."""

from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from support.browser import drag_mouse, needs_chromium, read_contour_mm, to_screen_pixels
from support.long_axis_views import create_long_axis, create_view
from support.reviews import press_when_enabled, read_measures, save_change, serve_in_thread
from support.synthetic_results import make_synthetic_result, make_viewed_result, make_viewed_study

from lvmesh import segment
from lvmesh.errors import InputError
from lvmesh.geometry.long_axis import LongAxisView
from lvmesh.measurements.findings import Quality, QualityFinding
from lvmesh.report.page import render_report
from lvmesh.results import Result, load
from lvmesh.results.corrections import DrawnViewContour
from lvmesh.results.scan import Scan

pytestmark = needs_chromium
STACK_FRAME_COUNT, VIEW_FRAME_COUNT = 12, 24


@pytest.fixture(scope="module")
def result():
    """A stack with a four- and a three-chamber view, which have twice as many frames."""
    base = make_synthetic_result(0, STACK_FRAME_COUNT)
    names = ("four-chamber", "three-chamber")
    long_axis = create_long_axis(
        *(create_view(name, VIEW_FRAME_COUNT, source=index) for index, name in enumerate(names))
    )
    views = tuple(replace(view, frames=view.frames[::2]) for view in long_axis.views)
    long_axis = replace(
        long_axis, views=views, phases=(base.measurements.ed_frame, base.measurements.es_frame)
    )
    source = LongAxisView(np.zeros((VIEW_FRAME_COUNT, 100, 100), np.uint8), (2.0, 2.0), np.eye(4))
    scan = Scan.from_heart(base.study.replace_views([source, source]), base.heart)
    return Result.from_automatic(scan, replace(base.automatic, long_axis=long_axis))


def read_max_volume_ml(page, atrium):
    return int(page.locator(f"[data-section={atrium}] b").first.inner_text())


def test_atria_and_all_hinges_are_corrected_in_any_view_frame(open_tab, result, tmp_path):
    result.save(tmp_path / "study", outputs=())
    with serve_in_thread(tmp_path / "study") as client:
        page = open_tab(client.address, "study")
        viewport = page.locator("#viewport")
        page.get_by_label("Enlarge the four-chamber view").click()
        frame = result.state.long_axis.views[0].es_frame | 1  # No frame of the stack maps to an odd one.
        page.locator("#atria-1 g.left_atrium circle").nth(frame - 1).click(force=True)
        page.keyboard.press("ArrowRight")
        assert viewport.locator(".label").inner_text() == f"four-chamber, frame {frame}"

        initial_ml, contour_mm = (
            read_max_volume_ml(page, "left_atrium"),
            read_contour_mm(viewport, "left_atrium"),
        )
        target_mm = contour_mm[8] + (8, 0)
        save_change(page, lambda: drag_mouse(page, *to_screen_pixels(viewport, [contour_mm[8], target_mm])))
        dragged_mm = read_contour_mm(viewport, "left_atrium")
        assert np.linalg.norm(dragged_mm - target_mm, axis=1).min() < 2
        assert dragged_mm[[0, -1]] == pytest.approx(contour_mm[[0, -1]], abs=0.1)
        assert read_max_volume_ml(page, "left_atrium") > initial_ml

        initial_ml, contour_mm = (
            read_max_volume_ml(page, "right_atrium"),
            read_contour_mm(viewport, "right_atrium"),
        )
        page.get_by_title("Draw the right atrium").click()
        points_mm = contour_mm[::4] * (1, 1.2) - (0, 0.2 * contour_mm[0, 1])
        for position in to_screen_pixels(viewport, points_mm):
            page.mouse.click(*position)
        save_change(page, lambda: page.keyboard.press("Enter"))
        assert read_contour_mm(viewport, "right_atrium")[16] == pytest.approx(points_mm[4], abs=1)
        assert read_max_volume_ml(page, "right_atrium") > initial_ml

        for view, valve, side in (("four", "tricuspid", 1), ("three", "aortic", 1), ("three", "mitral", 0)):
            page.get_by_label(f"Enlarge the {view}-chamber view").click()
            hinge_mm = read_contour_mm(viewport, f"hinges.{valve}")[side]
            positions = to_screen_pixels(viewport, [hinge_mm, hinge_mm + np.array([0, 3])])
            save_change(page, lambda positions=positions: drag_mouse(page, *positions))
            assert read_contour_mm(viewport, f"hinges.{valve}")[side] - hinge_mm == pytest.approx(
                [0, 3], abs=0.5
            )
        aortic_end_mm = read_contour_mm(viewport, "endocardium")[-1]
        assert np.linalg.norm(read_contour_mm(viewport, "hinges.mitral") - aortic_end_mm, axis=1).min() > 5
    assert [item.status for item in load(tmp_path / "study").correction_statuses] == ["in_force"] * 5


def test_later_atrial_contour_replaces_earlier_one_and_invalid_ones_are_rejected(result):
    contour_mm = result.state.long_axis.views[0].chambers_mm["left_atrium"][3, ::4]
    first, second = (
        DrawnViewContour(
            0, 3, "left_atrium", tuple(map(tuple, (contour_mm + np.array([0, shift_mm])).tolist()))
        )
        for shift_mm in (1, -2)
    )
    corrected = result.correct(accept=True).correct(first).correct(second)
    assert [item.status for item in corrected.correction_statuses[1:]] == ["replaced", "in_force"]
    assert corrected.measurements.sign_off is None
    for changes in (
        {"view": 2},
        {"frame": -1},
        {"structure": "aortic_root"},
        {"points_mm": ()},
        {"points_mm": ((0, 0),) * 3},
    ):
        with pytest.raises(InputError):
            result.correct(replace(first, **changes))


def test_valve_finding_shows_its_view_with_the_slice_line(browser, tmp_path):
    view_model = make_viewed_result().build_view_model()
    frame = view_model.measurements.es_frame
    finding = QualityFinding(
        "valve_contradicts_base", "left_ventricle", "base", "Too high.", "Compare.", 3, frame, 1
    )
    findings = [finding, replace(finding, text="Also too high.")]
    measurements = replace(view_model.measurements, quality=Quality.from_findings(findings))
    (tmp_path / "report.html").write_text(
        render_report(replace(view_model, measurements=measurements)), "utf-8"
    )
    with browser.new_page(reduced_motion="reduce") as page:
        page.goto((tmp_path / "report.html").as_uri())
        image_view, name = page.locator("#quality .finding-view").first, view_model.tracked_views[1].name
        items = page.locator("#quality li").all()
        assert [item.locator(".finding-view").count() for item in items[:2]] == [0, 1]
        expect(image_view.locator("span")).to_have_text([name, "Dashed: slice 3"])
        assert [image_view.locator(kind).count() for kind in (".slice-line", ".valve.mitral")] == [1, 1]
        image_view.click()
        expect(page.locator("#viewport .label")).to_contain_text(name)
        assert page.inner_text("dialog .position").endswith("ES")


def test_study_without_a_stack_is_reviewed_and_reported(open_tab, tmp_path):
    views = make_viewed_study().long_axis
    paths = [tmp_path / f"view{index}.nii" for index in range(len(views))]
    for view, path in zip(views, paths, strict=True):
        affine = view.to_patient @ np.diag([*view.pixel_mm, 8, 1])
        nib.save(nib.Nifti1Image(view.voxels.T[:, :, None], affine), path)
    saved = segment(paths).save(tmp_path / "study", outputs=["report", "thumbnail"])
    view_count = len(saved.state.long_axis.views)
    assert Image.open(tmp_path / "study" / "thumbnail.jpg").size == (160 * view_count, 320)
    with serve_in_thread(tmp_path / "study") as client:
        page = open_tab(client.address, "study")
        ef_percent, edv_ml, _ = read_measures(page)
        assert ef_percent == pytest.approx(saved.measurements.long_axis.ef_percent, abs=0.51)
        page.get_by_label("four-chamber at ED").click()
        for key in ("x", "b", "g", "g", "ArrowUp", "ArrowDown", "d"):
            page.keyboard.press(key)
        viewport = page.locator("#viewport")
        wall_mm = read_contour_mm(viewport, "endocardium")
        drag_mm = [wall_mm[0], 0.9 * wall_mm[0] + 0.1 * wall_mm[16]]
        save_change(page, lambda: drag_mouse(page, *to_screen_pixels(viewport, drag_mm)))
        assert read_measures(page)[1] < edv_ml
        save_change(page, lambda: press_when_enabled(page, "a"))

        with page.expect_popup() as popup:
            page.click("#report")
        report = popup.value
        expect(report.locator("#slices .valve.mitral")).to_have_count(view_count)
        assert report.inner_text("#quality h2") == "Accepted at review"
        assert report.locator(".main b").nth(1).inner_text() == str(read_measures(page)[1])
        assert report.locator("#mesh, #volume:visible").count() == 0
