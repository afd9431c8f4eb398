"""The page in headless Chromium, used as a person would."""

import queue
import re

import pytest
from playwright.sync_api import expect

from mercer.cli.explore import open_browser
from mercer.explorer import lessons
from mercer.explorer.setting import kernel_menu, loss_menu

expect.set_options(timeout=60_000)  # a first fit may have to compile


@pytest.fixture
def page(browser, address):
    """A page that must log no error and load nothing from elsewhere."""
    page, faults = browser.new_page(base_url=address, viewport={"width": 1280, "height": 800}), []
    page.on("console", lambda message: message.type in ("error", "warning") and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: request.url.startswith(address) or faults.append(request.url))
    yield page
    page.close()
    assert not faults


def settled(page):
    """The objective and the outlines, once the fit is up to date."""
    expect(page.locator("body")).to_have_attribute("aria-busy", "false")
    return page.locator("#objective").inner_text(), page.locator("#outlines").inner_html()


def show(page, scene):
    page.goto(f"#{scene}")
    return settled(page)


def centre(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def hold(page, point, to):
    """Drag a point, and keep the button down."""
    page.mouse.move(*centre(point))
    page.mouse.down()
    page.mouse.move(*to, steps=3)


def differ(before, after):
    return before[0] != after[0] and before[1] != after[1]


@pytest.mark.parametrize("scene", [*(scene.name for scene in lessons()), "data"])
def test_each_scene_follows_a_drag_and_a_slider(page, scene):
    first = show(page, scene)
    if scene == "rings":
        expect(page.locator("#lift .sheet")).to_have_count(1)
        page.select_option("#kernel", "homogeneous")
        assert differ(first, first := settled(page))
    support = page.locator(".point.on").last
    x, y = centre(support)
    hold(page, support, (x + 4, y - 7))
    assert differ(first, dragged := settled(page))
    page.mouse.up()

    slider = page.locator(".lesson input, #C").last
    box = slider.bounding_box()
    slider.click(position={"x": box["width"] / 6, "y": box["height"] / 2})
    assert differ(dragged, settled(page))
    expect(page.locator("#status")).to_have_text("certified optimal")
    expect(page.locator("#held-out:not(.stale)")).to_contain_text("%")


def test_a_point_outside_the_street_does_not_matter(page):
    before, idle = show(page, "hard-margin"), page.locator(".point:not(.on):has(.class-1)").first
    x, y = centre(idle)
    hold(page, idle, (x + 40, y))
    assert settled(page)[0] == before[0]
    assert centre(idle)[0] == pytest.approx(x + 40, abs=1)


def test_a_conflict_is_shown_and_a_finite_c_ends_it(page):
    show(page, "outlier")
    hold(page, page.locator(".point").last, centre(page.locator(".point:has(.class-1)").first))
    page.mouse.up()
    expect(page.locator("#message")).to_contain_text("No hard margin")
    expect(page.locator(".point").last).to_have_class("point conflict")
    page.locator("#C").press("Home")
    expect(page.locator(".conflict")).to_have_count(0)
    expect(page.locator("#status")).to_have_text("certified optimal")


def test_adding_hovering_and_deleting(page):
    show(page, "hard-margin")
    page.click("#clear")
    expect(page.locator("#message")).to_contain_text("two classes")
    (x, y), points = centre(page.locator("#plane .paper")), page.locator(".point")
    unit = page.locator("#plane .paper").bounding_box()["width"] / 4
    page.mouse.click(x - unit, y)
    page.get_by_role("button", name="+1").click()
    page.mouse.click(x + unit, y)
    page.mouse.click(x + 1.5 * unit, y)
    settled(page)
    assert float(page.locator("#width").inner_text()) == pytest.approx(2, abs=0.02)
    for point, expected in ((1, [0.5, 1, 0]), (2, [0, 1.5, 0])):  # α, the margin and the slack
        points.nth(point).hover()
        shown = list(map(float, page.locator("#tooltip dd").all_inner_texts()))
        assert shown == pytest.approx(expected, abs=0.02)

    page.keyboard.press("Delete")
    points.last.click(button="right")
    page.get_by_role("button", name="delete").click()
    expect(points).to_have_count(1)
    points.last.click()
    expect(points).to_have_count(0)
    page.click("#reset")
    expect(points).to_have_count(32)


def test_a_sweep_runs_until_it_is_stopped(page):
    show(page, "degree")
    sweep = page.get_by_label("Sweep the degree")
    sweep.click()
    expect(page.locator("output[for=degree]")).not_to_have_text(re.compile("[13]"))
    page.select_option("#kernel", "gaussian")
    expect(sweep).to_have_attribute("aria-pressed", "false")
    expect(sweep).to_be_disabled()


def test_another_loss_leaves_the_hard_margin(page):
    before = show(page, "hard-margin")
    page.select_option("#loss", "logistic")
    assert differ(before, settled(page))
    expect(page.locator("output[for=C]")).to_have_text("10,000")
    expect(page.locator("#support")).to_have_text("32 of 32")


def test_tuning_mends_a_bad_setting(page):
    show(page, "gamma")
    page.locator("#gamma").press("Home")
    before = settled(page)
    page.click("#tune")
    expect(page.locator("#message")).to_contain_text("Tuned")
    assert differ(before, settled(page))
    assert float(page.locator("output[for=gamma]").inner_text()) >= 0.3


def test_copying_python(page):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    show(page, "hard-margin")
    page.click("#copy")
    expect(page.locator("#message")).to_contain_text("Copied")
    assert "SVC(C=np.inf, kernel=Linear())" in page.evaluate("navigator.clipboard.readText()")


def test_the_file_that_the_browser_is_given_leads_to_the_page(browser, address, tmp_path, monkeypatch):
    opened, page = queue.Queue(), browser.new_page()
    monkeypatch.setattr("webbrowser.open", opened.put)
    open_browser(address, tmp_path)
    page.goto(opened.get(timeout=60))
    expect(page.locator(".point")).to_have_count(30)
    page.close()


def test_labels_stay_text(page, hostile):
    show(page, "data")
    page.locator(".point").first.hover()
    expect(page.locator("#tooltip")).to_contain_text(hostile)
    expect(page.locator("#brushes")).to_contain_text(hostile)
    expect(page.locator("#axes")).to_contain_text("<i>x</i>")
    expect(page.locator("nav")).to_contain_text("a&amp;b.csv")
    expect(page.locator("img[src=x], i")).to_have_count(0)


def test_the_menus_are_the_servers(page):
    show(page, "gamma")
    assert page.locator("#kernel option").all_inner_texts() == [choice.label for choice in kernel_menu().values()]
    assert page.locator("#loss option").all_inner_texts() == list(loss_menu().values())
    assert page.input_value("#kernel") == "gaussian"
