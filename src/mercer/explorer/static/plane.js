// The plane is the main figure: the points, the fit, and whichever point is selected or pointed at.

import { curve } from "./curve.js";
import { byId, update } from "./elements.js";
import { Frame } from "./frame.js";
import { Points } from "./points.js";
import { regions } from "./regions.js";
import { showPoint } from "./tooltip.js";

export class Plane {
  frame = new Frame(byId("flat"));
  points = new Points(this.frame);
  setting;
  #kind;
  #answer = {};

  // Each of these is null if there is none.
  selected = null; // the number of the point on which keys act
  #described = null; // that of the point whose tooltip is shown
  #cursor = null; // the place at which a key would add a point

  /** Show a new scene, with no model yet. */
  open(kind, setting) {
    this.#kind = kind;
    this.setting = setting;
    this.#answer = {};
    this.#cursor = null;
    this.#drawAxes();
    this.renumber();
    this.drawFit({});
  }

  resize() {
    this.#drawAxes();
    this.points.place(this.setting.points);
    this.drawFit(this.#answer);
  }

  /** Make the points afresh, after some were added or removed. The old fit stays until the new one comes. */
  renumber() {
    this.selected = this.#described = null;
    this.#answer = {};
    this.points.make(this.setting.points);
    this.#drawSelection();
  }

  drawMove() {
    this.points.place(this.setting.points);
    this.#drawSelection();
  }

  drawFit(answer) {
    this.#answer = answer;
    byId("fit").replaceChildren(...(this.#kind === "plane" ? regions : curve)(this.frame, this.setting, answer));
    this.points.mark(answer);
    this.#drawSelection();
  }

  select(index) {
    this.selected = index;
    this.describe(index);
  }

  describe(index) {
    this.#described = index;
    this.#drawSelection();
  }

  get cursor() {
    return this.#cursor;
  }

  set cursor(place) {
    this.#cursor = place;
    this.#drawSelection();
  }

  #drawAxes() {
    this.frame.draw(this.setting.window, this.setting.axes, { aspect: this.#kind === "plane" ? 4 / 3 : null });
  }

  #drawSelection() {
    const { pixels, scale, stacks } = this.points, index = this.#described;
    const put = (id, pixel) => {
      update(byId(id), "visibility", pixel ? "visible" : "hidden");
      if (pixel) update(byId(id), "transform", `translate(${pixel})`);
    };
    put("halo", pixels[this.selected]);
    put("cursor", this.selected === null && this.#cursor && this.frame.pixel(this.#cursor));
    update(byId("halo"), "r", String(16 * scale));
    for (const bump of byId("fit").querySelectorAll(".bump")) {
      bump.classList.toggle("picked", Number(bump.dataset.point) === index);
    }
    showPoint(index, this.setting, this.#answer.model, stacks[index], pixels[index]);
  }
}
