"""What the page keeps: undo, each scene's edits, reloads, links and tabs."""

import re
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect


def state(tab):
    return tab.settled()[0], tab.places(), tab.input_value("#kernel"), tab.locator("output").all_text_contents()


def edit(tab):
    """Move a point, add one, delete one, and change the model. It yields after each."""
    yield tab.drag(tab.centre(tab.points.first), tab.pixel(-1.8, 1.3))
    yield tab.drag(tab.pixel(1.8, 1.35), tab.pixel(1.9, 1.4))
    yield tab.mouse.click(*tab.centre(tab.points.nth(5)), button="right")
    yield tab.select_option("#kernel", "laplacian")
    box = tab.locator("#gamma-slider").bounding_box()
    yield tab.drag(*((box["x"] + share * box["width"], box["y"] + box["height"] / 2) for share in (0.3, 0.8)))


def test_every_edit_is_one_step_to_undo_and_to_redo(tab):
    tab.show("soft-margin")
    states = [state(tab), *(state(tab) for _ in edit(tab))]
    for button in ("#clear", "#reset"):
        tab.click(button)
        states.append(state(tab))
    assert states[-1] == states[0] and len(set(map(str, states))) == len(states) - 1
    for expected in states[-2::-1]:
        tab.keyboard.press("Control+z")
        assert state(tab) == expected
    expect(tab.locator("#undo")).to_have_attribute("aria-disabled", "true")
    for expected, keys in zip(states[1:3], ("Control+Shift+Z", "Control+y"), strict=True):
        tab.keyboard.press(keys)
        assert state(tab) == expected
    tab.click("#redo")
    assert state(tab) == states[3]
    tab.click("#clear")
    expect(tab.locator("#redo")).to_have_attribute("aria-disabled", "true")


@pytest.mark.parametrize("scene", ["outlier", "regression", "data"])
def test_edits_outlast_another_scene_going_back_and_a_reload(tab, scene):
    tab.show(scene)
    *_, before, edited = (state(tab) for _ in edit(tab))
    tab.reload()
    assert state(tab) == edited
    tab.click("nav [href='#degree']")
    tab.go_back()
    expect(tab.locator("nav [aria-current=true]")).to_have_attribute("href", f"#{scene}")
    assert state(tab) == edited
    tab.go_forward()
    expect(tab.locator("nav [aria-current=true]")).to_have_text("Polynomial degree")
    tab.reload()
    tab.click(f"nav [href='#{scene}']")
    assert state(tab) == edited
    tab.click("#undo")
    assert state(tab) == before


@pytest.mark.parametrize("scene", ["gamma", "representer"])
def test_a_link_holds_a_lessons_state_and_no_address(open_tab, address, scene):
    teacher, student = open_tab(), open_tab(color_scheme="dark")
    teacher.show(scene)
    *_, edited = (state(teacher) for _ in edit(teacher))
    teacher.click("#link")
    teacher.click("#copy-link")
    expect(teacher.locator("#link-message")).to_have_text("Copied the link.")
    link = teacher.evaluate("navigator.clipboard.readText()")
    assert link.startswith(f"#{scene}?") and urlsplit(address).path.strip("/") not in link
    expect(teacher.page).to_have_url(address + link)

    student.goto(link)
    assert state(student) == edited
    student.click("#clear")
    student.click("nav [href='#rings']")
    student.click("#link")
    student.fill("#given-link", f" http://127.0.0.1:1/another-secret/{link} ")
    student.keyboard.press("Enter")
    assert state(student) == edited
    student.click("#undo")
    expect(student.points).to_have_count(0)


def test_a_bad_link_is_refused_with_its_fault_and_changes_nothing(tab):
    faults = {
        "nowhere": "names no lesson",
        "data?C=1": "names no lesson",
        "gamma?points=0..50;0.5,0.": "cut short",
        "gamma?points=0..50&n=5": "cut short",
        "gamma?points=0..100&n=101": "points that the scene lacks",
        f"gamma?points={'0..99;' * 20}0..0&n=2001": "too many points",
        "gamma?points=0,0,2&n=1": "a class that the scene lacks",
        "gamma?points=1e999,0,0&n=1": "outside the picture",
        "gamma?points=<b>,0,0&n=1": "not written in numbers",
        "gamma?kernel=constructor": "kernel is not on the menu",
        "gamma?C=-1": "C is not a number from 0.01 to 10000",
        "gamma?gamma=inf": "γ is not a number",
        "gamma?degree=2.5": "p is not a whole number",
        "gamma?__proto__=1": "something that the scene lacks",
    }
    tab.show("gamma?C=5")
    before = state(tab)
    tab.click("#link")
    for link, fault in faults.items():
        tab.fill("#given-link", link)
        tab.keyboard.press("Enter")
        assert fault in tab.inner_text("#link-message")
    tab.keyboard.press("Escape")
    tab.show("gamma?C=%E0%A4%A")
    tab.says("That link cannot be opened")
    assert state(tab) == before


def test_a_files_rows_are_in_no_link_no_address_and_no_storage(tab, address):
    tab.show("data")
    tab.mouse.click(*tab.centre(tab.points.first), button="right")
    tab.click("#link")
    expect(tab.locator("#own-link")).to_be_hidden()
    expect(tab.page).to_have_url(f"{address}#data")
    stored = tab.evaluate("JSON.stringify({ ...sessionStorage, ...localStorage })")
    assert "points=1..29" in stored
    assert not re.search(r"10\d\.\d|petal|" + urlsplit(address).path.strip("/"), stored)


def test_storage_that_is_damaged_or_refused_is_named(open_tab):
    tab = open_tab()
    for damage in ("{", '{"steps": ["C=nan"], "at": 0}', '{"steps": [""], "at": 1}', '{"steps": [null], "at": 0}'):
        tab.show("hard-margin")
        tab.click("#clear")
        tab.click("nav [href='#rings']")
        tab.evaluate("(text) => Object.keys(sessionStorage).forEach((key) => (sessionStorage[key] = text))", damage)
        tab.reload()
        tab.click("nav [href='#hard-margin']")
        tab.says("could not be read")
        expect(tab.points).to_have_count(32)

    tab = open_tab()
    tab.add_init_script("Object.defineProperty(window, 'sessionStorage', { get() { throw new Error('refused'); } })")
    tab.show("hard-margin")
    tab.says("refuses its storage")
    tab.click("#clear")
    expect(tab.page).to_have_url(re.compile("n=0$"))
    tab.reload()
    tab.says("two classes")


def test_two_tabs_do_not_affect_each_other(open_tab):
    first, second = open_tab(), open_tab()
    first.show("gamma")
    second.show("gamma")
    first.mouse.click(*first.centre(first.points.first), button="right")
    # This asks for a fit at every moment, which a sweep does only until it ends.
    first.evaluate("setInterval(() => document.getElementById('loss').dispatchEvent(new Event('change')), 10)")
    second.press("#gamma-slider", "End")
    expect(second.locator("#held-out:not(.stale)")).to_have_text("18.0% (18)")
    second.reload()
    expect(second.points).to_have_count(100)
    assert (first.value("gamma"), second.value("gamma"), first.points.count()) == ("2", "200", 99)
