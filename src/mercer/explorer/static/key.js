// This shows what each mark means, and the buttons that choose what a click does.

import { byId, cross, dot, html, icon, ring, svg } from "./elements.js";
import { exact } from "./numbers.js";

const MOST_LETTERS = 48; // in all the classes' names; with more, the buttons show marks, and the key has the names

const stroke = (look) => icon("", svg("path", { class: look, d: "M-13 0H13" }));
const square = (look) => svg("rect", { class: look, x: -11, y: -9, width: 22, height: 18, rx: 3 });
const entry = (mark, ...text) => html("li", {}, mark, html("span", {}, ...text));
const ringEntries = (on, past) => [entry(icon("on", ring()), `support vector ${on}`), entry(icon("past", ring()), past)];

function classEntries({ classes }, { rings }, counts) {
  const count = ([shown, total]) => `${shown < total ? `${exact(shown)} of` : "all"} ${exact(total)}`;
  const named = (name, k) => [html("bdi", {}, name), counts.length ? ` (${count(counts[k])})` : ""];
  const blank = classes.length > 2 ? "no tint: no class beats every other" : "no tint: f = 0";
  return [
    ...classes.map((name, k) => entry(icon("", square(`region class-${k}`), dot(k)), ...named(name, k))),
    entry(icon("", square("paper")), blank),
    entry(stroke("boundary"), "boundary"),
    entry(stroke("margin"), "margin = 1; deeper tint past it"),
    ...(rings ? ringEntries("on the margin", "with slack") : []),
    entry(icon("wrong", cross()), "misclassified"),
  ];
}

function curveEntries({ bumps }, { rings, band }) {
  return [
    entry(stroke("boundary"), bumps ? "f, the sum of the bumps" : "f"),
    ...(bumps ? ["c < 0", "c > 0"].map((sign, k) => entry(icon("", square(`bump class-${k}`)), sign)) : []),
    entry(icon("", square("band")), band),
    ...(rings ? ringEntries("on its edge", "outside it") : []),
  ];
}

/** The key depends on the loss but not on the fit, so that the plane above it keeps its size during a drag. */
export function showKey(scene, setting) {
  const loss = scene.menus.loss[setting.loss];
  byId("key").replaceChildren(
    ...(scene.kind === "plane" ? classEntries(setting, loss, scene.counts) : curveEntries(setting, loss)),
    entry(icon("stack", dot(0), svg("text", { class: "count" }, 2)), "so many points at one place"),
  );
}

export class Brushes {
  #names = [];
  #areLong = false;
  chosen = 0; // a class's number; or after the last of those, the eraser

  /** A regression has no classes, and so one brush with no name. */
  open(classes = [""]) {
    this.#names = classes;
    this.#areLong = classes.join("").length > MOST_LETTERS;
    const adder = (name, k) => {
      const label = `add ${name}`.trim();
      const text = this.#areLong ? [icon("", dot(k))] : ["add", icon("", dot(k)), html("bdi", {}, name)];
      return html("button", { "aria-label": label, title: label }, ...text);
    };
    const buttons = [...classes.map(adder), html("button", {}, "delete")];
    buttons.forEach((button, k) => button.addEventListener("click", () => this.#choose(k)));
    byId("brushes").replaceChildren(...buttons);
    this.#choose(0);
  }

  get isErasing() {
    return this.chosen === this.#names.length;
  }

  chooseClass(k) {
    if (k < this.#names.length) this.#choose(k);
  }

  #choose(chosen) {
    this.chosen = chosen;
    [...byId("brushes").children].forEach((button, k) => button.setAttribute("aria-pressed", k === chosen));
    byId("brush-name").textContent = this.#areLong && !this.isErasing ? `add ${this.#names[chosen]}` : "";
    byId("plane").classList.toggle("erasing", this.isErasing);
  }
}
