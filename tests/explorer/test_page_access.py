"""The page with a keyboard alone, with a finger, and in small windows."""

import re

import pytest
from playwright.sync_api import expect


def press(tab, keys):
    for key in keys.split():
        tab.keyboard.press(key)


def test_the_keyboard_selects_reads_moves_adds_and_deletes(tab, lesson):
    tab.show("hard-margin")
    tab.focus("nav a:last-child")
    press(tab, "Tab")
    expect(tab.locator("#plane")).to_be_focused()
    expect(tab.locator("#keys")).to_be_visible()
    points, read = lesson("hard-margin").points, []
    for _ in points:
        press(tab, "n")
        read.append(re.search(r"at \((.+), (.+)\)", tab.text_content("#spoken").replace("−", "-")).groups())
    assert sorted((float(x), float(y)) for x, y in read) == sorted(point[:2] for point in points)

    press(tab, "n p PageDown")
    x, y = map(float, read[0])
    assert "margin y·f" in tab.inner_text("#tooltip")
    press(tab, "ArrowLeft Shift+ArrowLeft")
    assert f"at ({x - 0.24:g}, {y:g})".replace("-", "−") in tab.inner_text("#tooltip")
    press(tab, "Delete Delete")
    expect(tab.points).to_have_count(31)

    press(tab, "2 Shift+ArrowUp Enter")
    expect(tab.locator("#tooltip")).to_contain_text("Class +1")
    press(tab, "Enter Backspace")
    expect(tab.points).to_have_count(32)
    press(tab, "Enter Backspace")
    expect(tab.points).to_have_count(31)
    press(tab, "Control+z " * 4)
    expect(tab.locator("#undo")).to_have_attribute("aria-disabled", "true")
    press(tab, "Tab")
    expect(tab.locator("#brushes button").first).to_be_focused()


def test_keys_act_on_what_has_the_focus_and_do_not_drop_it(tab):
    tab.show("soft-margin")
    tab.mouse.click(*tab.centre(tab.points.first))
    before = tab.places()
    for control in ("#kernel", "#C-slider", "#tune"):
        tab.focus(control)
        press(tab, "Backspace Delete ArrowLeft")
    assert tab.places() == before

    for control in (
        "#tune",
        "#brushes button:nth-child(2)",
        "#reset",
        "#undo",
        "#redo",
        "#redo",
        "nav [href='#rings']",
    ):
        tab.press(control, "Enter")
        if control == "#tune":
            tab.says("Tuned")
        tab.settled()
        expect(tab.locator(control)).to_be_focused()
    lifted = tab.inner_html("#lift")
    tab.press("#lift", "ArrowRight")
    assert tab.inner_html("#lift") != lifted


@pytest.fixture
def phone(open_tab):
    tab = open_tab(390, 664, has_touch=True, is_mobile=True)
    tab.show("soft-margin")
    return tab


def touch(tab, start, end):
    """Put a finger down, move it, and lift it."""
    session = tab.context.new_cdp_session(tab.page)
    session.send("Input.dispatchTouchEvent", {"type": "touchStart", "touchPoints": [{"x": start[0], "y": start[1]}]})
    for share in (0.25, 0.5, 0.75, 1):
        x, y = (a + share * (b - a) for a, b in zip(start, end, strict=True))
        session.send("Input.dispatchTouchEvent", {"type": "touchMove", "touchPoints": [{"x": x, "y": y}]})
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def test_a_finger_reads_drags_adds_and_deletes(phone):
    point, before = phone.points.first, phone.places()
    phone.touchscreen.tap(*phone.centre(point))
    expect(phone.locator("#tooltip")).to_contain_text("margin y·f")
    expect(phone.locator("#tooltip")).to_be_in_viewport(ratio=1)
    point.dispatch_event("contextmenu", {"button": 2})  # as a long touch does
    phone.tap("#note")
    expect(phone.locator("#tooltip")).to_be_hidden()
    assert phone.places() == before

    touch(phone, phone.centre(point), end := phone.pixel(-1.7, 1.3))
    assert phone.centre(point) == pytest.approx(end, abs=1)
    assert (phone.places()[1:], phone.evaluate("scrollY")) == (before[1:], 0)
    phone.touchscreen.tap(*phone.pixel(1.8, -1.3))
    expect(phone.points).to_have_count(71)
    phone.get_by_role("button", name="delete").tap()
    phone.touchscreen.tap(*phone.pixel(1.7, -1.3))
    expect(phone.points).to_have_count(70)


def test_a_swipe_scrolls_and_adds_no_point(phone):
    before = phone.places()
    touch(phone, phone.pixel(1.8, -1.3), phone.pixel(0.5, -1.3))
    touch(phone, phone.pixel(1.8, -1.3), phone.pixel(1.8, 0.5))
    expect(phone.locator("header")).not_to_be_in_viewport()
    assert phone.places() == before


# It scrolls to each control, and lists what is then wrong.
FAULTS = """() => {
    const faults = [], isSeen = (element) => {
        const { left, right, top, bottom } = element.getBoundingClientRect();
        return left >= 0 && right <= innerWidth && top >= -1 && bottom <= innerHeight + 1;
    };
    const shown = (selector) => [...document.querySelectorAll(selector)].filter((each) => each.checkVisibility());
    for (const control of shown("aside :is(input, select, button), #tools button")) {
        control.scrollIntoView({ block: "nearest" });
        const { x, y, width, height } = control.getBoundingClientRect();
        if (!control.contains(document.elementFromPoint(x + width / 2, y + height / 2))) faults.push(control.outerHTML);
        if (!shown("figure .paper, #messages").every(isSeen)) faults.push(`no picture beside ${control.outerHTML}`);
    }
    for (const text of shown("svg text, figure > span, #key span, dd")) {
        if (text.getBoundingClientRect()[text.matches(".up") ? "width" : "height"] < 11) faults.push(text.outerHTML);
    }
    if (document.documentElement.scrollWidth > innerWidth) faults.push("the page scrolls sideways");
    if (document.querySelector("#plane .paper").getBBox().width < 200) faults.push("the plane is tiny");
    return faults;
}"""


def test_the_picture_is_in_sight_with_each_control_in_any_window(open_tab):
    tab = open_tab(has_touch=True)
    for scene in ("data", "rings", "degree", "regression", "representer"):
        tab.show(scene)
        for width, height in ((390, 664), (390, 844), (768, 1024), (844, 390), (1024, 768)):
            tab.set_viewport_size({"width": width, "height": height})
            tab.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
            assert tab.evaluate(FAULTS) == [], (scene, width, height)
