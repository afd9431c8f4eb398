// These are the model's menus and sliders. A slider's position is the number of one of its stops.

import { byId, html } from "./elements.js";
import { number } from "./numbers.js";

const SWEEP_MS = 6000;
const MENUS = ["kernel", "loss"];

// A slider's id is not its bare name, since the browser would scroll to it at the address of a lesson of that name.
const idOf = (name) => `${name}-slider`;

/** The position of the stop that is nearest to a value, which a lesson, a link or tuning may have put between two. */
function positionOf(stops, value) {
  if (stops.includes(value)) return stops.indexOf(value);
  const distances = stops.map((stop) => Math.abs((stop ?? Infinity) - value));
  return distances.indexOf(Math.min(...distances));
}

export class Controls {
  #edit;
  #scene;
  #timer;

  /** `edit(values, gesture)` is called with what the user has chosen. */
  constructor(edit) {
    this.#edit = edit;
    for (const name of MENUS) {
      byId(name).addEventListener("change", () => {
        this.stop();
        edit({ [name]: byId(name).value });
      });
    }
  }

  open(scene) {
    this.stop();
    this.#scene = scene;
    for (const name of MENUS) {
      const option = ([value, { label }]) => html("option", { value }, label);
      byId(name).replaceChildren(...Object.entries(scene.menus[name]).map(option));
    }
    // The lesson's own comes first, where a small screen shows it with the picture.
    const names = Object.keys(scene.sliders).sort((a, b) => (b === scene.slider) - (a === scene.slider));
    byId("sliders").replaceChildren(...names.map((name) => this.#slider(name)));
  }

  show(setting) {
    const { menus, sliders, strength } = this.#scene;
    const used = [strength, ...MENUS.flatMap((name) => menus[name][setting[name]].sliders)];
    for (const name of MENUS) byId(name).value = setting[name];
    for (const [name, { stops }] of Object.entries(sliders)) {
      const input = byId(idOf(name)), text = setting[name] === null ? "∞, hard margin" : number(setting[name]);
      const isIdle = !used.includes(name);
      if (isIdle && input.parentElement.contains(document.activeElement)) byId("kernel").focus();
      input.parentElement.hidden = isIdle;
      input.value = positionOf(stops, setting[name]);
      input.previousElementSibling.textContent = text;
      input.setAttribute("aria-valuetext", text);
    }
  }

  /** End any sweep. */
  stop() {
    clearInterval(this.#timer);
    for (const button of byId("sliders").querySelectorAll("button")) button.setAttribute("aria-pressed", false);
  }

  #slider(name) {
    const { symbol, meaning, stops } = this.#scene.sliders[name];
    const input = html("input", { id: idOf(name), type: "range", min: 0, max: stops.length - 1 });
    const button = html("button", { "aria-label": `Sweep ${symbol}`, title: `Sweep ${symbol}`, "aria-pressed": false });
    let gesture = {};
    input.addEventListener("input", () => {
      this.stop();
      this.#edit({ [name]: stops[input.valueAsNumber] }, gesture);
    });
    input.addEventListener("change", () => (gesture = {}));
    button.addEventListener("click", () => {
      const wasSweeping = button.getAttribute("aria-pressed") === "true";
      this.stop();
      if (!wasSweeping) this.#sweep(name, button);
    });
    const label = html("label", { for: input.id }, `${symbol} `, html("small", {}, meaning));
    const look = name === this.#scene.slider ? "slider lesson" : "slider";
    return html("div", { class: look }, label, html("output", { for: input.id, "aria-live": "off" }), input, button);
  }

  /** Run a slider through its finite stops. */
  #sweep(name, button) {
    const left = this.#scene.sliders[name].stops.filter((stop) => stop !== null), gesture = {};
    const advance = () => {
      this.#edit({ [name]: left.shift() }, gesture);
      if (!left.length) this.stop();
    };
    button.setAttribute("aria-pressed", true);
    this.#timer = setInterval(advance, SWEEP_MS / left.length);
    advance();
  }
}
