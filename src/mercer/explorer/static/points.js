// This draws the points and their marks, and finds the one that is nearest to a pixel.

import { byId, cross, dot, ring, svg, update } from "./elements.js";
import { clamp } from "./numbers.js";

const CROWDED = 300; // points; more are drawn smaller
const NARROW = 480; // pixels; so are those of a narrower plane
const SAME_PLACE = 1 / 600; // of the window, or about a pixel: one point then hides another
const STACKED = 1.35; // times the size of a single point, which makes room for a count
const FAN = 6; // pixels by which each class at one place is drawn aside, so that all can be seen and picked

export const classOf = (point) => point[2] ?? 0;

/** For each point, the numbers of all those at its place. They share one array. */
function stacksOf(shares) {
  const order = [...shares.keys()].sort((a, b) => shares[a][0] - shares[b][0]), stacks = [];
  order.forEach((index, rank) => {
    const [x, y] = shares[index];
    for (let before = rank - 1; before >= 0 && x - shares[order[before]][0] < SAME_PLACE; before--) {
      const stack = stacks[order[before]], [firstX, firstY] = shares[stack[0]];
      if (Math.hypot(x - firstX, y - firstY) < SAME_PLACE) stacks[index] = stack;
      if (stacks[index]) break;
    }
    (stacks[index] ??= []).push(index);
  });
  return stacks;
}

export class Points {
  #frame;
  #marks = byId("points");
  pixels = []; // where each is drawn
  stacks = [];
  scale = 1;

  constructor(frame) {
    this.#frame = frame;
  }

  /** Make every point afresh, after some were added or removed. */
  make(points) {
    const mark = (point) => svg("g", { class: "point" }, ring(), dot(classOf(point)), cross());
    this.#marks.replaceChildren(...points.map(mark));
    this.place(points);
  }

  /** Put each point in its place, and write the count on those that share one. */
  place(points) {
    this.scale = (points.length > CROWDED ? 0.65 : 1) * clamp(this.#frame.box.width / NARROW, 0.65, 1);
    this.stacks = stacksOf(points.map((point) => this.#frame.share(point)));
    this.pixels = points.map((point) => this.#frame.pixel(point));
    const counts = [];
    for (const stack of new Set(this.stacks.filter(({ length }) => length > 1))) {
      const [x, y] = this.pixels[stack[0]], classes = [...new Set(stack.map((index) => classOf(points[index])))].sort();
      counts.push(svg("text", { class: "count", x, y }, stack.length));
      for (const index of classes.length > 1 ? stack : []) {
        const angle = (2 * Math.PI * classes.indexOf(classOf(points[index]))) / classes.length;
        this.pixels[index] = [x - FAN * this.scale * Math.cos(angle), y + FAN * this.scale * Math.sin(angle)];
      }
    }
    byId("counts").replaceChildren(...counts);
    [...this.#marks.children].forEach((mark, index) => {
      const scale = this.scale * (this.stacks[index].length > 1 ? STACKED : 1);
      update(mark, "transform", `translate(${this.pixels[index]}) scale(${scale})`);
    });
  }

  /** Ring and cross the points as the server's answer says. */
  mark({ model, conflict = [] }) {
    [...this.#marks.children].forEach((mark, index) => {
      const kinds = [model?.ring[index], model?.wrong?.[index] && "wrong", conflict.includes(index) && "conflict"];
      update(mark, "class", ["point", ...kinds.filter(Boolean)].join(" "));
    });
  }

  /** The number of the point nearest to a pixel, or null if none is within reach. A tie goes to the one on top. */
  nearest([x, y], reach) {
    let nearest = null;
    this.pixels.forEach((pixel, index) => {
      const distance = Math.hypot(pixel[0] - x, pixel[1] - y);
      if (distance <= reach) [nearest, reach] = [index, distance];
    });
    return nearest;
  }
}
