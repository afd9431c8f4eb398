// The points and the fitted regions, and what the pointer does to them.

import { byId, dot, loop, svg } from "./elements.js";

const WIDTH = 800, HEIGHT = 600;
const CROWDED = 300; // points; more are drawn smaller

const clamp = (value, high) => Math.min(Math.max(value, 0), high);
const rounded = (value) => Math.round(value * 1000) / 1000;

function ticks(low, high) {
  const power = 10 ** Math.floor(Math.log10((high - low) / 6));
  const step = power * [1, 2, 5, 10].find((factor) => (high - low) / (factor * power) <= 8);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => rounded((first + i) * step));
}

/** The corners of a convex figure, put in order around their centre. */
function inTurn(pixels) {
  const [x, y] = [0, 1].map((axis) => pixels.reduce((sum, pixel) => sum + pixel[axis], 0) / pixels.length);
  const angle = (pixel) => Math.atan2(pixel[1] - y, pixel[0] - x);
  return [...pixels].sort((a, b) => angle(a) - angle(b));
}

export class Plane {
  #element = byId("plane");
  #marks = byId("points");
  #setting;
  #dragged = null;

  /** `actions` has add(x, y), move(index, x, y), remove(index), hover(index or null), and isErasing(). */
  constructor(actions) {
    const indexOf = (event) => [...this.#marks.children].indexOf(event.target.closest(".point"));
    this.#element.addEventListener("pointerdown", (event) => {
      if (event.button !== 0 || event.ctrlKey) return;
      let index = indexOf(event);
      if (actions.isErasing()) {
        if (index >= 0) actions.remove(index);
        return;
      }
      const [x, y] = this.#pixelOf(event);
      if (index < 0 && x === clamp(x, WIDTH) && y === clamp(y, HEIGHT)) index = actions.add(...this.#place(x, y));
      if (index < 0) return;
      const [fromX, fromY] = this.#pixel(this.#setting.points[index]);
      this.#dragged = { index, dx: fromX - x, dy: fromY - y };
      this.#element.setPointerCapture(event.pointerId);
      this.#element.classList.add("dragging");
    });
    this.#element.addEventListener("pointermove", (event) => {
      const index = this.#dragged?.index ?? indexOf(event);
      if (this.#dragged) {
        const [x, y] = this.#pixelOf(event);
        actions.move(index, ...this.#place(x + this.#dragged.dx, y + this.#dragged.dy));
      }
      actions.hover(index < 0 ? null : index);
    });
    this.#element.addEventListener("lostpointercapture", () => this.#release());
    this.#element.addEventListener("pointerleave", () => actions.hover(null));
    this.#element.addEventListener("contextmenu", (event) => {
      event.preventDefault();
      if (indexOf(event) >= 0) actions.remove(indexOf(event));
    });
  }

  /** Show a new scene: its axes and its points, with no model yet. */
  open(setting, names) {
    this.#setting = setting;
    const [left, right, bottom, top] = setting.window;
    const label = (x, y, text) => svg("text", { x, y }, String(text).replace("-", "−"));
    byId("axes").replaceChildren(
      ...ticks(left, right).filter((x) => x > left && x < right).map((x) => label(this.#pixel([x, 0])[0], HEIGHT + 14, x)),
      ...ticks(bottom, top).filter((y) => y > bottom && y < top).map((y) => label(-21, this.#pixel([0, y])[1], y)),
      svg("text", { x: WIDTH / 2, y: HEIGHT + 34 }, names[0]),
      svg("text", { transform: `translate(-52 ${HEIGHT / 2}) rotate(-90)` }, names[1]),
    );
    this.drawPoints();
    this.drawFit({});
  }

  /** Make every point afresh, after some were added or removed. */
  drawPoints() {
    this.#release();
    const ring = () => svg("circle", { class: "ring", r: 11.5 });
    const cross = () => svg("path", { class: "cross", d: "M-6-6 6 6M6-6-6 6" });
    const { points } = this.#setting;
    this.#marks.replaceChildren(...points.map(([, , k]) => svg("g", { class: "point" }, ring(), dot(k), cross())));
    points.forEach((_, index) => this.placePoint(index));
  }

  placePoint(index) {
    const { points } = this.#setting;
    const scale = points.length > CROWDED ? 0.65 : 1;
    this.#marks.children[index].setAttribute("transform", `translate(${this.#pixel(points[index])}) scale(${scale})`);
  }

  boxOf(index) {
    return this.#marks.children[index].getBoundingClientRect();
  }

  /** Draw the server's answer: a model, the points that conflict, or neither. */
  drawFit({ model, conflict = [] }) {
    const fills = [], strokes = [];
    const path = (lines) => lines.map((line) => loop(line.map((place) => this.#pixel(place)))).join("");
    for (const region of model?.regions ?? []) {
      for (const level of ["boundary", "margin"]) {
        const d = path(region[level]);
        fills.push(svg("path", { class: `region class-${region.class}`, d }));
        const isRepeat = level === "boundary" && model.regions.length === 2 && region === model.regions[1];
        if (!isRepeat) strokes.push(svg("path", { class: level, d }));
      }
    }
    const conflicting = conflict.map((index) => this.#setting.points[index]);
    if (this.#setting.kernel === "linear") { // only then do the hulls meet in this plane
      for (const k of new Set(conflicting.map((point) => point[2]))) {
        const corners = conflicting.filter((point) => point[2] === k).map((point) => this.#pixel(point));
        strokes.push(svg("path", { class: `link class-${k}`, d: loop(inTurn(corners)) }));
      }
    }
    byId("regions").replaceChildren(...fills);
    byId("outlines").replaceChildren(...strokes);
    [...this.#marks.children].forEach((mark, index) => {
      const kinds = ["point", model?.ring[index], model?.wrong[index] && "wrong", conflict.includes(index) && "conflict"];
      const names = kinds.filter(Boolean).join(" ");
      if (mark.getAttribute("class") !== names) mark.setAttribute("class", names);
    });
  }

  #release() {
    this.#dragged = null;
    this.#element.classList.remove("dragging");
  }

  #pixel([x, y]) {
    const [left, right, bottom, top] = this.#setting.window;
    return [((x - left) / (right - left)) * WIDTH, ((top - y) / (top - bottom)) * HEIGHT];
  }

  #place(x, y) {
    const [left, right, bottom, top] = this.#setting.window;
    const across = clamp(x, WIDTH) / WIDTH, down = clamp(y, HEIGHT) / HEIGHT;
    return [rounded(left + across * (right - left)), rounded(top - down * (top - bottom))];
  }

  #pixelOf(event) {
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(this.#element.getScreenCTM().inverse());
    return [x, y];
  }
}
