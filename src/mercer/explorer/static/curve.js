// This draws a regression: f with its band and its bumps, and the chart of its errors against λ.

import { byId, line, loop, svg } from "./elements.js";
import { Frame } from "./frame.js";
import { clamp, number } from "./numbers.js";

const HEADROOM = 1.35; // times the largest training error, which leaves the chart's top for its key

/** The elements that show the server's answer. */
export function curve(frame, setting, { model }) {
  if (!model) return [];
  const pixels = (values) => values.map((y, step) => frame.pixel([model.grid[step], y]));
  const zero = [frame.pixel([model.grid.at(-1), 0]), frame.pixel([model.grid[0], 0])];
  const bump = ([index, values]) => {
    const look = `bump class-${Number(model.coef[index] > 0)}`;
    return svg("path", { class: look, "data-point": index, d: loop([...pixels(values), ...zero]) });
  };
  const [low, high] = model.band.map(pixels);
  return [
    ...(low ? [svg("path", { class: "band", d: loop([...low, ...high.reverse()]) })] : []),
    ...Object.entries(model.bumps).map(bump),
    svg("path", { class: "boundary", d: line(pixels(model.f)) }),
  ];
}

/** Only the squared loss has GCV. The others are judged by their own loss on held-out folds. */
export const estimateName = ({ loss }) => (loss === "squared" ? "GCV" : "5-fold CV");

/** What a path depends on, which is all of the setting but λ. */
const groundsOf = (setting) => JSON.stringify({ ...setting, lam: null });

export class Chart {
  #frame = new Frame(byId("charted"));
  #path;
  #grounds;

  /** Take the server's path for this setting, or none. */
  keep(path, setting) {
    this.#path = path && { ...path, name: estimateName(setting) };
    this.#grounds = groundsOf(setting);
  }

  /** Draw the path, dimmed if it is out of date, with a line at the setting's λ. `stops` are the slider's. */
  draw(setting, stops) {
    const path = this.#path;
    byId("paths").classList.toggle("stale", this.#grounds !== groundsOf(setting));
    const least = Math.min(...(path?.estimate.filter((value) => value !== null) ?? []));
    const top = path ? HEADROOM * Math.max(...path.training, Number.isFinite(least) ? 1.5 * least : 0, 1e-3) : 1;
    const frame = this.#frame, window = [Math.log10(stops[0]), Math.log10(stops.at(-1)), 0, top];
    frame.draw(window, ["λ", "mean loss"], { label: (exponent) => number(10 ** exponent, 1) });
    const pixel = (lam, value) => frame.pixel([Math.log10(lam), clamp(value ?? top, 0, top)]);
    const drawn = [svg("path", { class: "current", d: line([pixel(setting.lam, 0), pixel(setting.lam, top)]) })];

    const names = { estimate: path?.name, training: "training error" };
    Object.entries(path ? names : {}).forEach(([name, label], row) => {
      const x = frame.box.left + 10, y = frame.box.top + 13 + 16 * row;
      // A curve that leaves the chart is broken off there, since a line along the top would read as a level.
      const steps = path.lam.map((lam, step) => {
        const isOff = (at) => (path[name][at] ?? Infinity) > top;
        return `${step === 0 || (isOff(step) && isOff(step - 1)) ? "M" : "L"}${pixel(lam, path[name][step])}`;
      });
      drawn.push(
        svg("path", { class: name, d: steps.join("") }),
        svg("path", { class: name, d: line([[x, y], [x + 20, y]]) }),
        svg("text", { class: "start", x: x + 26, y }, label),
      );
    });
    if (Number.isFinite(least)) {
      const [cx, cy] = pixel(path.lam[path.estimate.indexOf(least)], least);
      drawn.push(svg("circle", { class: "least", cx, cy, r: 4 }));
    }
    byId("paths").replaceChildren(...drawn);
  }
}
