"""The page in headless Chromium, used with a mouse: its scenes, its controls, and what it says."""

import queue
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from mercer import explorer
from mercer.cli.explore import open_browser
from mercer.explorer.choices import curve_losses, plane_kernels, plane_losses
from mercer.plot import style


def differ(before, after):
    return before[0] != after[0] and before[1] != after[1]


def test_each_scene_follows_a_drag_and_a_slider(tab):
    for scene in ["data", *(scene.name for scene in explorer.lessons())]:
        first = tab.show(scene)
        if scene == "rings":
            expect(tab.locator("#lift .sheet")).to_have_count(1)
            tab.select_option("#kernel", "homogeneous")
            assert differ(first, first := tab.settled())
        x, y = tab.centre(tab.locator(".point" if scene == "regression" else ".point.on").last)
        tab.drag((x, y), (x + 4, y - 7))
        assert differ(first, dragged := tab.settled()), scene

        slider = tab.locator(".slider:visible input").first
        box = slider.bounding_box()
        slider.click(position={"x": box["width"] / 12, "y": box["height"] / 2})
        assert differ(dragged, tab.settled()), scene
        expect(tab.locator("#status")).to_have_text("certified optimal")
        expect(tab.locator("#held-out:not(.stale)")).to_have_text(re.compile(r"^\d"))


def test_a_point_outside_the_street_does_not_matter(tab):
    before, idle = tab.show("hard-margin"), tab.locator(".point:not(.on):has(.class-1)").first
    x, y = tab.centre(idle)
    tab.drag((x, y), (x + 40, y))
    assert tab.settled()[0] == before[0]
    assert tab.centre(idle)[0] == pytest.approx(x + 40, abs=1)


def test_the_nearest_point_is_described_dragged_and_deleted(tab, lesson):
    points = lesson("outlier").points
    square = min(range(len(points)), key=lambda k: abs(points[k][0] - 0.74) + abs(points[k][1] + 0.41))
    tab.show("outlier")
    for x, y, _ in points:
        tab.mouse.move(*tab.pixel(x, y))
        assert f"at ({x:g}, {y:g})".replace("-", "−") in tab.inner_text("#tooltip")

    before, (x, y) = tab.places(), tab.pixel(*points[square][:2])
    tab.drag((x, y), (x + 60, y - 30))
    assert [k for k, place in enumerate(tab.places()) if place != before[k]] == [square]
    tab.click("#undo")
    tab.mouse.click(x, y, button="right")
    assert tab.places() == before[:square] + before[square + 1 :]


def test_points_at_one_place_are_counted_and_each_class_can_be_picked(tab):
    tab.show("soft-margin?points=0,0,0;0,0,1;0,0,1;1,1,0&n=4")
    assert tab.locator("#counts text").all_text_contents() == ["3"]
    for point, name in ((0, "−1"), (2, "+1")):
        tab.mouse.move(*tab.centre(tab.points.nth(point)))
        expect(tab.locator("#tooltip")).to_contain_text(f"Class {name}")
        expect(tab.locator("#tooltip")).to_contain_text("One of 3 points here")
    tab.drag(tab.centre(tab.points.first), tab.pixel(-1, 0))
    assert tab.locator("#counts text").all_text_contents() == ["2"]


def test_adding_reading_and_deleting(tab):
    tab.show("hard-margin")
    tab.click("#clear")
    tab.says("two classes")
    tab.mouse.click(*tab.pixel(-1, 0))
    tab.get_by_role("button", name="+1").click()
    tab.mouse.click(*tab.pixel(1, 0))
    tab.mouse.click(*tab.pixel(1.5, 0))
    tab.settled()
    assert float(tab.inner_text("#width")) == pytest.approx(2, abs=0.02)
    for point, expected in ((1, [0.5, 1, 0]), (2, [0, 1.5, 0])):  # α, the margin and the slack
        tab.mouse.move(*tab.centre(tab.points.nth(point)))
        assert list(map(float, tab.locator("#tooltip dd").all_inner_texts())) == pytest.approx(expected, abs=0.02)

    tab.keyboard.press("Delete")
    tab.mouse.click(*tab.pixel(1, 0), button="right")
    tab.get_by_role("button", name="delete").click()
    expect(tab.points).to_have_count(1)
    tab.mouse.click(*tab.pixel(-1, 0))
    expect(tab.points).to_have_count(0)


def test_a_conflict_is_shown_and_copied_and_a_finite_c_ends_it(tab):
    tab.show("outlier")
    tab.drag(tab.centre(tab.points.last), tab.pixel(0.9, 0.5))
    tab.says("No hard margin")
    expect(tab.points.last).to_have_class("point conflict")
    tab.click("#copy")
    tab.says("Copied a Python script that shows the conflict")
    assert "except NotSeparableError" in tab.evaluate("navigator.clipboard.readText()")
    tab.press("#C-slider", "Home")
    expect(tab.locator(".conflict")).to_have_count(0)
    expect(tab.locator("#status")).to_have_text("certified optimal")
    tab.click("#clear")
    tab.click("#copy")
    tab.says("There is no script to copy")


def test_a_constant_function_has_a_sentence_and_no_margin(tab):
    tab.show("rings?C=1")
    tab.says("f is constant, so there is no boundary and no margin")
    expect(tab.locator("#fit .margin")).to_have_count(0)
    expect(tab.locator("#width")).to_have_text("∞")


def test_a_sweep_runs_until_it_is_stopped_and_is_one_step(tab):
    tab.show("degree")
    sweep = tab.get_by_label("Sweep p")
    sweep.click()
    expect(tab.locator("output[for=degree-slider]")).not_to_have_text(re.compile("[13]"))
    tab.click("#undo")
    expect(sweep).to_have_attribute("aria-pressed", "false")
    assert tab.value("degree") == "3"
    tab.select_option("#kernel", "gaussian")
    expect(sweep).to_be_hidden()


def test_another_loss_leaves_the_hard_margin(tab):
    before = tab.show("hard-margin")
    assert tab.locator("#kernel option").all_inner_texts() == [choice.label for choice in plane_kernels().values()]
    assert tab.locator("#loss option").all_inner_texts() == [choice.label for choice in plane_losses().values()]
    tab.select_option("#loss", "logistic")
    assert differ(before, tab.settled())
    assert (tab.value("C"), tab.inner_text("#support")) == ("10,000", "32 of 32")


def test_tuning_says_what_happened(tab):
    before = tab.show("gamma?gamma=0.01")
    tab.click("#tune")
    tab.says("Tuned to C = ")
    assert differ(before, tab.settled())
    assert float(tab.value("gamma")) >= 0.3

    tab.hold("tune")
    for interrupt, words in (
        (lambda: tab.press("#C-slider", "Home"), "because you changed something"),
        (lambda: tab.click("#tune"), "nothing has changed"),
        (lambda: tab.click("nav [href='#degree']"), "because you changed something"),
    ):
        tab.click("#tune")
        expect(tab.locator("#tune")).to_have_text("Stop tuning")
        interrupt()
        tab.says(words)
        expect(tab.locator("#tune")).to_have_text("Tune")


def test_a_regression_names_its_band_and_its_chart(tab):
    tab.show("regression?kernel=gaussian")
    for loss, choice in curve_losses().items():
        tab.select_option("#loss", loss)
        expect(tab.locator("#key")).to_contain_text(choice.band)
        expect(tab.locator("#paths:not(.stale)")).to_contain_text("GCV" if loss == "squared" else "5-fold CV")
        expect(tab.locator("#fit .band")).to_have_count(1)
    tab.select_option("#loss", "squared")
    tab.click("#tune")
    tab.says("GCV is")
    expect(tab.locator("#held-out:not(.stale)")).to_be_visible()
    least, line = (tab.locator(f"#paths .{name}").bounding_box() for name in ("least", "current"))
    assert least["x"] + least["width"] / 2 == pytest.approx(line["x"] + line["width"] / 2, abs=0.5)


def test_each_support_vector_has_a_bump_that_it_picks_out(tab):
    tab.show("representer")
    ringed = tab.locator(".point.on, .point.past")
    assert tab.locator("#fit .bump").count() == ringed.count() > 3
    tab.mouse.move(*(pixel := tab.centre(ringed.nth(2))))
    top = tab.locator(".bump.picked").evaluate(
        """(bump) => {
            const corners = bump.getAttribute("d").slice(1, -1).split("L").map((pair) => pair.split(" ").map(Number));
            const height = ([, y]) => Math.abs(y - corners.at(-1)[1]);
            return corners.sort((a, b) => height(b) - height(a))[0][0] + bump.ownerSVGElement.getBoundingClientRect().x;
        }"""
    )
    assert top == pytest.approx(pixel[0], abs=6)


def test_a_files_columns_are_chosen_on_the_page_and_keep_their_edits(tab):
    tab.show("data")
    assert (tab.input_value("#across"), tab.input_value("#up")) == ("1", "2")  # column 0 numbers the rows
    tab.mouse.click(*tab.centre(tab.points.first), button="right")
    tab.select_option("#kernel", "linear")
    tab.select_option("#up", "3")
    expect(tab.locator("#note")).to_contain_text("27 of your 30 rows. Left out: 3 with a missing cell")
    expect(tab.locator("#flat .up")).to_contain_text("flower in cm")
    expect(tab.locator("#key")).to_contain_text("summer (9 of 10)")
    tab.reload()
    expect(tab.points).to_have_count(27)
    assert tab.input_value("#kernel") == "linear"
    tab.select_option("#across", "3")
    expect(tab.locator("#flat .up")).to_have_text("<i>x</i>")
    tab.select_option("#across", "1")
    tab.select_option("#up", "2")
    expect(tab.points).to_have_count(29)


def test_names_are_whole_and_stay_text(tab, hostile):
    tab.show("data")
    tab.mouse.move(*tab.centre(tab.points.first))
    expect(tab.locator("#tooltip")).to_contain_text(f"Class {hostile}at (100, 0)")
    key = tab.inner_text("#key")
    assert all(words in key for words in (hostile, "flower in spring", "flower in summer", "no tint: no class beats"))
    assert tab.get_by_role("button", name=re.compile("^add .* in summer$")).count() == 1
    expect(tab.locator("#flat .across")).to_have_text("<i>x</i>")
    expect(tab.locator("nav")).to_contain_text("a&amp;b.csv")
    expect(tab.locator("img[src=x], i")).to_have_count(0)


def test_the_file_that_the_browser_is_given_leads_to_the_page(browser, address, tmp_path, monkeypatch):
    opened, page = queue.Queue(), browser.new_page()
    monkeypatch.setattr("webbrowser.open", opened.put)
    open_browser(address, tmp_path)
    page.goto(opened.get(timeout=60))
    expect(page.locator(".point")).to_have_count(30)
    page.close()


def test_the_page_has_the_plots_colours():
    sheet = (Path(explorer.__file__).parent / "static/drawings.css").read_text("utf-8")
    assert tuple(re.findall(r"--colour: (#\w+)", sheet)) == style.COLOURS
