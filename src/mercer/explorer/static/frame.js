// A frame is a figure's axes, with the map between its coordinates and its pixels.
// Figures are drawn in the screen's own pixels, so that their text has one size in any window.

import { svg } from "./elements.js";
import { clamp, exact, multiple, ticks } from "./numbers.js";

const DIGIT_WIDTH = 7.5, LINE_HEIGHT = 18; // pixels, of a tick's label
const GAP = 6;
const TICK_SPACING = 50; // pixels
const FEWEST_STEPS = 5, MOST_STEPS = 8; // allowed along an axis; with fewer, round steps might leave a single tick

const stepsIn = (length) => clamp(Math.floor(length / TICK_SPACING), FEWEST_STEPS, MOST_STEPS);
const widthOf = (labels) => DIGIT_WIDTH * Math.max(0, ...labels.map(({ length }) => length));

export class Frame {
  #figure;
  #axes;
  #window;
  box = { left: 0, top: 0, width: 1, height: 1 };

  /** The figure holds an SVG whose first group takes the axes, and a span for each axis's name. */
  constructor(figure) {
    this.#figure = figure;
    this.#axes = figure.querySelector("svg > g");
  }

  /** Fill the figure with axes. `aspect` fixes their width over their height, and `label` writes a tick across. */
  draw(window, names, { aspect, label = exact } = {}) {
    this.#window = window;
    const [left, right, bottom, top] = window, { clientWidth, clientHeight } = this.#figure;

    // The names are HTML, so that long ones wrap. The axes get the room that they leave.
    const [across, up] = this.#figure.querySelectorAll(":scope > span");
    [across.textContent, up.textContent] = names;
    const tallest = Math.max(clientHeight - across.offsetHeight - LINE_HEIGHT - GAP, 1);
    up.style.width = `${tallest + GAP}px`;
    const upTicks = ticks(bottom, top, stepsIn(tallest));
    const margin = up.offsetHeight + GAP + widthOf(upTicks.map(exact));
    const widest = Math.max(clientWidth - margin - GAP, 1);
    const width = aspect ? Math.min(widest, tallest * aspect) : widest, height = aspect ? width / aspect : tallest;
    const box = (this.box = { left: margin + (widest - width) / 2, top: (tallest - height + GAP) / 2, width, height });

    const shift = Math.min(box.left + width / 2 - clientWidth / 2, (clientWidth - across.offsetWidth) / 2);
    across.style.translate = `calc(${shift}px - 50%) ${box.top + height + LINE_HEIGHT}px`;
    up.style.translate = `${box.left - margin}px ${tallest + GAP}px`;

    // Where labels are long, only some ticks get one.
    const acrossTicks = ticks(left, right, stepsIn(width)), room = GAP + widthOf(acrossTicks.map(label));
    const stride = Math.ceil((room * (right - left)) / ((acrossTicks[1] - acrossTicks[0]) * width)) || 1;
    const fits = (x, rank) => rank % stride === 0 && this.pixel([x, top])[0] + widthOf([label(x)]) / 2 < clientWidth;
    const below = (x) => svg("text", { x: this.pixel([x, top])[0], y: box.top + height + 11 }, label(x));
    const beside = (y) => svg("text", { class: "end", x: box.left - 4, y: this.pixel([left, y])[1] }, exact(y));
    const outline = { x: box.left, y: box.top, width, height, rx: 6 };
    const paper = svg("rect", { class: "paper", ...outline });
    this.#axes.replaceChildren(paper, ...acrossTicks.filter(fits).map(below), ...upTicks.map(beside));
    this.#figure.querySelector("clipPath")?.replaceChildren(svg("rect", outline));
  }

  /** A place's shares of the window, from its left and its bottom. */
  share([x, y]) {
    const [left, right, bottom, top] = this.#window;
    return [(x - left) / (right - left), (y - bottom) / (top - bottom)];
  }

  pixelOfShare([across, up]) {
    const { left, top, width, height } = this.box;
    return [left + across * width, top + (1 - up) * height];
  }

  pixel(place) {
    return this.pixelOfShare(this.share(place));
  }

  /** The place in the window that is nearest to a pixel, rounded to well within one. */
  place([x, y]) {
    const { left, top, width, height } = this.box;
    return [(x - left) / width, 1 - (y - top) / height].map((share, axis) => {
      const [low, high] = this.#window.slice(2 * axis);
      return clamp(multiple(low + share * (high - low), 10 ** Math.floor(Math.log10((high - low) / 2000))), low, high);
    });
  }

  holds([x, y]) {
    const { left, top, width, height } = this.box;
    return x >= left && x <= left + width && y >= top && y <= top + height;
  }

  pixelOfEvent({ clientX, clientY }) {
    const { left, top } = this.#figure.getBoundingClientRect();
    return [clientX - left, clientY - top];
  }
}
