// This is what a mouse, a pen or a finger does to the plane.

import { byId } from "./elements.js";

// These are in pixels. A press takes the nearest point within its reach, and is a drag once it has gone past its slop.
const MOUSE = { reach: 12, slop: 1 };
const FINGER = { reach: 18, slop: 8 };

/**
 * `editor` has add(place, gesture), move(index, place, gesture), remove(index) and isErasing.
 * A mouse acts when it is pressed. A finger acts when it is lifted, since until then it may be a swipe to scroll.
 */
export function followPointer(plane, editor) {
  const element = byId("plane"), { frame, points } = plane;
  let press = null, isFinger = false;

  const nearest = (event) => {
    const reach = event.pointerType === "touch" ? FINGER.reach : MOUSE.reach * Math.max(points.scale, 0.75);
    return points.nearest(frame.pixelOfEvent(event), reach);
  };

  function click() {
    if (editor.isErasing) {
      if (press.index !== null) editor.remove(press.index);
    } else if (press.index !== null) {
      plane.select(isFinger && press.index === plane.selected ? null : press.index);
    } else if (frame.holds(press.pixel)) {
      press.index = editor.add(frame.place(press.pixel), press);
      plane.select(isFinger ? null : press.index);
    }
  }

  element.addEventListener("pointerdown", (event) => {
    isFinger = event.pointerType === "touch";
    if (!event.isPrimary) press = null; // a second finger makes it a pinch
    if (!event.isPrimary || event.button !== 0 || event.ctrlKey) return;
    press = { pixel: frame.pixelOfEvent(event), index: nearest(event), isDrag: false };
    if (!isFinger) click();
    press.from = press.index === null || editor.isErasing ? null : frame.pixel(plane.setting.points[press.index]);
    element.setPointerCapture(event.pointerId);
  });

  // The browser scrolls under a finger unless it is told not to here, before the finger moves.
  element.addEventListener("touchstart", (event) => press?.from && event.preventDefault(), { passive: false });

  element.addEventListener("pointermove", (event) => {
    if (!press) {
      if (event.pointerType === "touch") return;
      const index = nearest(event);
      plane.describe(index);
      element.classList.toggle("over", index !== null);
      return;
    }
    const [dx, dy] = frame.pixelOfEvent(event).map((value, axis) => value - press.pixel[axis]);
    if (!press.isDrag && Math.hypot(dx, dy) > (isFinger ? FINGER : MOUSE).slop) {
      press.isDrag = true;
      if (isFinger && press.from) plane.selected = press.index;
      if (isFinger) plane.describe(null); // on a small screen the tooltip would hide what the drag does
    }
    // An undo or a deletion in the middle of a drag ends the selection, and the point's number means nothing then.
    if (press.isDrag && press.from && plane.selected === press.index) {
      editor.move(press.index, frame.place([press.from[0] + dx, press.from[1] + dy]), press);
    }
  });

  element.addEventListener("pointerup", () => {
    if (press && isFinger && press.isDrag) plane.select(null);
    else if (press && isFinger) click();
    press = null;
  });
  element.addEventListener("pointercancel", () => (press = null));
  element.addEventListener("pointerleave", (event) => event.pointerType !== "touch" && plane.describe(null));

  // A long touch and the Menu key ask for the menu too, and neither should delete.
  element.addEventListener("contextmenu", (event) => {
    event.preventDefault();
    const index = !isFinger && (event.button === 2 || event.ctrlKey) ? nearest(event) : null;
    if (index !== null) editor.remove(index);
  });

  // A finger has no way to leave, so a touch elsewhere ends the selection.
  addEventListener("pointerdown", (event) => !event.composedPath().includes(element) && plane.select(null));
}
