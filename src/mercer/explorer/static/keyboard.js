// This is what the keys do to the plane, while it has the focus.
//
// Arrow keys move the selected point. With none selected they move a cursor, at which Enter takes or adds one.

import { byId } from "./elements.js";
import { pair } from "./numbers.js";

export const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const TURNS = { n: 1, N: 1, PageDown: 1, p: -1, P: -1, PageUp: -1 };
const STEP = 0.01, LONG_STEP = 0.05; // of the window; Shift takes the long one
const REACH = 0.007; // of the window's width: the cursor can reach any point, and one step takes it off

/** `editor` is as for the pointer, and also has chooseClass(k). */
export function followKeyboard(plane, editor) {
  const element = byId("plane"), { frame } = plane;
  let gesture; // the moves of one selected point are undone together

  const here = () => {
    const place = plane.setting.points[plane.selected] ?? plane.cursor ?? frame.place(frame.pixelOfShare([0.5, 0.5]));
    return place.slice(0, 2);
  };

  const underCursor = () => plane.points.nearest(frame.pixel(here()), REACH * frame.box.width);

  /** Select the next point from left to right, or the previous one; after the last comes the first. */
  function turn(direction) {
    const { points } = plane.setting, [x] = here();
    const order = [...points.keys()].sort((a, b) => direction * (points[a][0] - points[b][0] || a - b));
    const rank = order.findIndex((index) => direction * (points[index][0] - x) >= 0);
    gesture = {};
    plane.select(order[plane.selected === null ? rank : order.indexOf(plane.selected) + 1] ?? order[0] ?? null);
  }

  function step([across, down], size) {
    const from = here(), [x, y] = frame.pixel(from), { width, height } = frame.box;
    const to = frame.place([x + across * size * width, y + down * size * height]);
    const place = across ? [to[0], from[1]] : [from[0], to[1]]; // rounding must not touch the other coordinate
    if (plane.selected === null) {
      plane.cursor = place;
      byId("spoken").textContent = `Cursor at ${pair(place)}`;
      plane.describe(underCursor());
    } else {
      editor.move(plane.selected, place, gesture);
      plane.describe(plane.selected);
    }
  }

  /** Let go of the selected point, or take the one under the cursor, or else add one there. */
  function enter() {
    if (plane.selected !== null) return letGo();
    gesture = {};
    plane.select(underCursor() ?? editor.add(here()));
  }

  /** Leave the cursor where the selected point is. */
  function letGo() {
    plane.cursor = here();
    plane.select(null);
  }

  function remove() {
    const { selected } = plane;
    letGo();
    if (selected !== null) editor.remove(selected);
  }

  const ACTIONS = { Enter: enter, " ": enter, Escape: letGo, Delete: remove, Backspace: remove };

  /** Act on a key, and say whether it was one of the plane's. */
  function act({ key, shiftKey }) {
    if (key in ARROWS) step(ARROWS[key], shiftKey ? LONG_STEP : STEP);
    else if (key in TURNS) turn(TURNS[key]);
    else if (key in ACTIONS) ACTIONS[key]();
    else if (/^[1-9]$/.test(key)) editor.chooseClass(key - 1);
    else return false;
    return true;
  }

  function showKeys() {
    byId("keys").hidden = false;
    plane.cursor ??= here();
  }

  function hideKeys() {
    byId("keys").hidden = true;
    plane.cursor = null;
    gesture = {};
  }

  element.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || !act(event)) return;
    event.preventDefault();
    showKeys();
  });
  // Tab is released on the element that it has reached, which tells its focus from a click's.
  element.addEventListener("keyup", ({ key }) => key === "Tab" && showKeys());
  element.addEventListener("pointerdown", hideKeys);
  element.addEventListener("blur", () => {
    hideKeys();
    plane.select(null);
  });
}
