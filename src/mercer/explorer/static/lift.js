// This draws the points in the space (x₁², √2·x₁x₂, x₂²), with the plane between them, in a view that turns.
// They lie on a cone about the direction (1, 0, 1), which is drawn upright: height is then ‖x‖²/√2.

import { byId, dot, loop, svg } from "./elements.js";
import { ARROWS } from "./keyboard.js";
import { clamp } from "./numbers.js";

const PIXELS_PER_RADIAN = 150;
const KEY_TURN = 0.1; // radians
const CAPTION = 22; // pixels of height
const FULL_SIZE = 500; // pixels; in a smaller view the points are smaller too
const AXES = { "x₁²": [1.8, 0, 0], "√2·x₁x₂": [0, 1.15, 0], "x₂²": [0, 0, 1.8] }; // in heights of the cone

const inner = (a, b) => a.reduce((sum, value, i) => sum + value * b[i], 0);
const times = (factor, a) => a.map((value) => factor * value);
const plus = (...vectors) => [0, 1, 2].map((i) => vectors.reduce((sum, vector) => sum + vector[i], 0));
const cross = (a, b) => [0, 1, 2].map((i) => a[(i + 1) % 3] * b[(i + 2) % 3] - a[(i + 2) % 3] * b[(i + 1) % 3]);
const unit = (a) => times(1 / Math.hypot(...a), a);

const UP = unit([1, 0, 1]);

/** The corners of a square in the plane w·φ + b = 0, about its point nearest to the cone's middle. */
function square({ w, b }, height) {
  const middle = times(height / 2, UP);
  const centre = plus(middle, times(-(inner(w, middle) + b) / inner(w, w), w));
  const u = unit(cross(w, Math.abs(unit(w)[1]) < 0.9 ? [0, 1, 0] : UP)), v = unit(cross(w, u));
  const reach = 0.72 * height;
  return [[1, 1], [1, -1], [-1, -1], [-1, 1]].map(([s, t]) => plus(centre, times(s * reach, u), times(t * reach, v)));
}

export class Lift {
  #element = byId("lift");
  #turn = 0.45; // radians
  #tilt = 0.2;
  #shown;
  #view; // its centre and its size, in pixels

  constructor() {
    let last = null;
    this.#element.addEventListener("pointerdown", (event) => {
      this.#element.setPointerCapture(event.pointerId);
      last = event;
    });
    this.#element.addEventListener("lostpointercapture", () => (last = null));
    this.#element.addEventListener("pointermove", (event) => {
      if (!last) return;
      this.#rotate(...times(1 / PIXELS_PER_RADIAN, [event.clientX - last.clientX, event.clientY - last.clientY]));
      last = event;
    });
    this.#element.addEventListener("keydown", (event) => {
      if (!(event.key in ARROWS) || event.altKey) return;
      event.preventDefault();
      this.#rotate(...times(KEY_TURN, ARROWS[event.key]));
    });
  }

  show(lift, classes) {
    this.#shown = [lift, classes];
    this.draw();
  }

  draw() {
    if (!this.#shown) return;
    const [lift, classes] = this.#shown, { clientWidth: width, clientHeight } = this.#element.parentElement;
    const tall = Math.max(Math.min(clientHeight - CAPTION - 4, 1.1 * width), 1);
    const top = (clientHeight - CAPTION - tall) / 2;
    this.#view = { x: width / 2, y: top + 0.52 * tall, size: Math.min(width, 1.25 * tall) };
    const scale = clamp(this.#view.size / FULL_SIZE, 0.5, 1);
    const { points, plane } = lift;
    const height = Math.max(1.2, ...points.map((place) => inner(place, UP)));
    const project = (place) => this.#project(times(1 / height, place));

    const origin = project([0, 0, 0]), facing = plane ? project(plane.w)[2] : 0;
    const isBehind = (place) => plane && (inner(plane.w, place) + plane.b) * facing < 0;
    const marks = points.map((place, index) => ({ place, pixel: project(place), k: classes[index] }));
    marks.sort((a, b) => a.pixel[2] - b.pixel[2]);
    const mark = ({ pixel: [x, y], k }) => svg("g", { transform: `translate(${x} ${y}) scale(${scale})` }, dot(k));
    const axis = ([name, end]) => {
      const [x, y] = this.#project(times(0.92, end)), line = loop([origin, this.#project(times(0.8, end))]);
      return [svg("path", { class: "edge", d: line }), svg("text", { x, y }, name)];
    };

    const caption = `${plane ? "The lifted points" : "No plane fits"} · drag to turn`;
    this.#element.replaceChildren(
      svg("rect", { class: "paper", x: 1, y: top, width: Math.max(width - 2, 0), height: tall, rx: 6 }),
      ...Object.entries(AXES).flatMap(axis),
      ...marks.filter(({ place }) => isBehind(place)).map(mark),
      ...(plane ? [svg("path", { class: "sheet", d: loop(square(plane, height).map(project)) })] : []),
      ...marks.filter(({ place }) => !isBehind(place)).map(mark),
      svg("text", { x: width / 2, y: top + tall + CAPTION / 2 }, caption),
    );
  }

  #rotate(across, down) {
    this.#turn += across;
    this.#tilt = clamp(this.#tilt + down, -1.5, 1.5);
    this.draw();
  }

  /** Pixels across and down, and the distance towards the viewer. */
  #project(place) {
    const [x, up, z] = [inner(place, unit([1, 0, -1])), inner(place, UP), place[1]];
    const across = x * Math.cos(this.#turn) + z * Math.sin(this.#turn);
    const near = z * Math.cos(this.#turn) - x * Math.sin(this.#turn);
    const [cos, sin] = [Math.cos(this.#tilt), Math.sin(this.#tilt)];
    const view = this.#view, reach = 0.42 * view.size;
    return [view.x + reach * across, view.y - reach * ((up - 0.5) * cos - near * sin), near * cos + up * sin];
  }
}
