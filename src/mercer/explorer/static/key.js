// This shows what each mark means, and the buttons that choose what a click does.

import { byId, cross, dot, html, icon, ring, svg } from "./elements.js";

const MOST_LETTERS = 48; // in all the classes' names; with more, the buttons show marks, and the key has the names

const stroke = (look) => icon("", svg("path", { class: look, d: "M-13 0H13" }));
const square = (look) => svg("rect", { class: look, x: -11, y: -9, width: 22, height: 18, rx: 3 });
const entry = (mark, ...text) => html("li", {}, mark, html("span", {}, ...text));

function classEntries({ counts }, { classes }, { rings }) {
  const count = ([shown, total]) => (shown < total ? [shown, total] : [total]).map((n) => n.toLocaleString("en")).join(" of ");
  const named = (name, k) => [html("bdi", {}, name), counts.length ? ` (${count(counts[k])})` : ""];
  const white = classes.length > 2 ? "white: no class beats every other" : "white: f = 0";
  return [
    ...classes.map((name, k) => entry(icon("", square(`region class-${k}`), dot(k)), ...named(name, k))),
    entry(icon("", square("paper")), white),
    entry(stroke("boundary"), "boundary"),
    entry(stroke("margin"), "margin = 1; deeper tint past it"),
    ...(rings ? [entry(icon("on", ring()), "support vector on the margin"), entry(icon("past", ring()), "with slack")] : []),
    entry(icon("wrong", cross()), "misclassified"),
  ];
}

function curveEntries(_, { bumps }, { rings, band }) {
  return [
    entry(stroke("boundary"), bumps ? "f, the sum of the bumps" : "f"),
    ...(bumps ? [entry(icon("", square("bump class-1")), "c > 0"), entry(icon("", square("bump class-0")), "c < 0")] : []),
    entry(icon("", square("band")), band),
    ...(rings ? [entry(icon("on", ring()), "support vector on its edge"), entry(icon("past", ring()), "outside it")] : []),
  ];
}

/** The key depends on the loss but not on the fit, so that the plane above it keeps its size during a drag. */
export function showKey(scene, setting) {
  const entries = (scene.kind === "plane" ? classEntries : curveEntries)(scene, setting, scene.menus.loss[setting.loss]);
  byId("key").replaceChildren(...entries, entry(icon("", svg("text", { class: "count" }, 2)), "points at one place"));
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
