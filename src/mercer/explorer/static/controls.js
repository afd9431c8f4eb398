// The menus and sliders.

import { byId, html } from "./elements.js";

const LARGEST_C = 1e4; // past this the slider means the hard margin, which the setting holds as null
const SWEEP_MS = 6000;

const tidy = (value) => Number(value.toPrecision(2));
const SCALES = {
  C: { value: (at) => (10 ** at > LARGEST_C ? null : tidy(10 ** at)), at: (C) => (C === null ? 9 : Math.log10(C)) },
  gamma: { value: (at) => tidy(10 ** at), at: Math.log10 },
  degree: { value: (at) => at, at: (degree) => degree },
};

export class Controls {
  #slidersOf;
  #setting;
  #timer = null;

  /**
   * `menus` holds the label of each kernel and loss, and `slidersOf` the sliders that shape each kernel.
   * `changed` is called after the setting is edited.
   */
  constructor(menus, slidersOf, changed) {
    this.#slidersOf = slidersOf;
    const edit = (name, value) => {
      this.#setting[name] = value;
      if (this.#setting.loss !== "hinge") this.#setting.C ??= LARGEST_C;
      this.show();
      changed();
    };
    for (const name of ["kernel", "loss"]) {
      byId(name).append(...Object.entries(menus[name]).map(([value, label]) => html("option", { value }, label)));
      byId(name).addEventListener("change", () => {
        this.stop();
        edit(name, byId(name).value);
      });
    }
    for (const [name, scale] of Object.entries(SCALES)) {
      const input = byId(name), button = input.nextElementSibling;
      const follow = () => edit(name, scale.value(input.valueAsNumber));
      input.addEventListener("input", () => {
        this.stop();
        follow();
      });
      button.addEventListener("click", () => {
        const wasSweeping = button.getAttribute("aria-pressed") === "true";
        this.stop();
        if (!wasSweeping) this.#sweep(input, button, follow);
      });
    }
  }

  open(setting, lesson) {
    this.stop();
    this.#setting = setting;
    for (const name in SCALES) byId(name).parentElement.classList.toggle("lesson", name === lesson);
    this.show();
  }

  show() {
    const setting = this.#setting;
    for (const name of ["kernel", "loss"]) byId(name).value = setting[name];
    for (const [name, scale] of Object.entries(SCALES)) {
      const input = byId(name), text = setting[name] === null ? "∞, hard margin" : setting[name].toLocaleString("en");
      // Left alone if it already means this value, or rounding would trap the arrow keys.
      if (scale.value(input.valueAsNumber) !== setting[name]) input.value = scale.at(setting[name]);
      input.disabled = input.nextElementSibling.disabled = name !== "C" && !this.#slidersOf[setting.kernel].includes(name);
      input.previousElementSibling.textContent = text;
      input.setAttribute("aria-valuetext", text);
    }
  }

  stop() {
    clearInterval(this.#timer);
    for (const name in SCALES) byId(name).nextElementSibling.setAttribute("aria-pressed", false);
  }

  /** Run a slider from end to end. */
  #sweep(input, button, follow) {
    const [low, high, step] = [input.min, input.max, input.step].map(Number);
    const last = input.id === "C" ? Math.log10(LARGEST_C) : high, steps = Math.round((last - low) / step);
    let taken = 0;
    const advance = () => {
      input.value = low + taken * step;
      follow();
      if (++taken > steps) this.stop();
    };
    button.setAttribute("aria-pressed", true);
    this.#timer = setInterval(advance, SWEEP_MS / steps);
    advance();
  }
}
