// This shows the figures of the whole fit, and the messages under the picture.

import { estimateName } from "./curve.js";
import { byId, html, write } from "./elements.js";
import { NONE, number } from "./numbers.js";

const READING_MS = 6000; // for which a notice outlasts any change, since a drag makes many

const STATUSES = {
  optimal: "certified optimal",
  stationary: "a stationary point",
  max_time: "out of time",
  max_iter: "out of steps",
  stalled: "stalled in float64",
};

// Each figure has an id, a name and a meaning.
const GAP = ["gap", "Duality gap", "Primal minus dual: at most this much is left to gain"];
const SUPPORT = ["support", "Support vectors", "The points whose coefficient is not 0"];
const TIME = ["time", "Refit and redraw", "From the request to the painted frame"];
const FIGURES = {
  plane: [
    ["objective", "Objective", "½‖h‖² + C Σ loss"],
    GAP,
    ["width", "Margin width", "2/‖h‖, in the kernel's feature space"],
    SUPPORT,
    ["training", "Training error", "The points that are misclassified"],
    ["held-out", "Leave-one-out error", "Each point, predicted by a fit to all the others"],
    TIME,
  ],
  curve: [
    ["objective", "Objective", "The mean loss + λ‖h‖²"],
    GAP,
    ["norm", "Norm ‖h‖", "Of the part of f that is penalised"],
    SUPPORT,
    ["df", "Degrees of freedom", "Under the squared loss, the trace of the matrix that takes y to f"],
    ["training", "Training error", "The mean loss"],
    ["held-out", "", "An estimate of the mean loss on new points"],
    TIME,
  ],
};

const share = (count, total) => `${((100 * count) / total).toFixed(1)}% (${count})`;
const countOf = (values) => values.filter(Boolean).length;

/** What there is to say of a fit that lacks something: a line, a band, or a model at all. */
function remark({ model, conflict, message }, { classes }) {
  if (conflict) {
    return `No hard margin was found: the ${conflict.length} marked points conflict. Lower C, or change the kernel.`;
  }
  if (!model) return message;
  if (model.band) return model.band.length ? "" : "There is no band: f meets every point, so the noise is unknown.";
  const { constant, regions } = model, why = "the fit found nothing under this kernel that lowers its objective.";
  if (!constant.length) return "";
  if (model.width === null) return `f is constant, so there is no boundary and no margin: ${why}`;
  const pairs = (regions.length * (regions.length - 1)) / 2, [first, second] = constant[0].map((k) => classes[k]);
  const which = constant.length > 1 ? `${constant.length} of the ${pairs} pairs of classes` : `${first} and ${second}`;
  return `Between ${which}, f is constant, so no line divides them: ${why}`;
}

export class Panel {
  #noticed = 0;

  open(kind) {
    const row = ([id, name, title]) => [html("dt", { title }, name), html("dd", { id }, NONE)];
    byId("figures").replaceChildren(...FIGURES[kind].flatMap(row));
    for (const id of ["notice", "remark", "status"]) write(id, "");
  }

  /** Tell the user what became of something that they did. */
  notify(text, isAlarm = false) {
    this.#noticed = performance.now();
    write("notice", text, isAlarm);
  }

  changed(setting) {
    if (byId("held-out").textContent === NONE) write("held-out", "…");
    byId("held-out").classList.add("stale");
    if (!setting.classes) byId("held-out").previousElementSibling.textContent = estimateName(setting);
    if (performance.now() - this.#noticed > READING_MS) write("notice", "");
  }

  showFit(answer, setting, start) {
    const { model, conflict, isFault } = answer, n = model?.coef.length;
    const figures = {
      objective: number(model?.objective, 6),
      gap: number(model?.gap, 2),
      width: model?.width === null ? "∞" : number(model?.width),
      norm: number(model?.norm),
      df: number(model?.df, 3),
      support: model ? `${number(countOf(model.coef))} of ${number(n)}` : NONE,
      training: model?.wrong ? share(countOf(model.wrong), n) : number(model?.training, 3),
    };
    for (const [id, text] of Object.entries(figures)) if (byId(id)) write(id, text);
    const status = model ? STATUSES[model.status] : conflict ? "not separable" : "";
    write("status", status, !["optimal", "stationary"].includes(model?.status));
    write("remark", remark(answer, setting), Boolean(conflict || isFault));
    // A task queued from an animation frame runs once that frame is painted.
    const showTime = () => write("time", `${performance.measure("refit", { start }).duration.toFixed(0)} ms`);
    requestAnimationFrame(() => setTimeout(showTime));
  }

  showHeldOut({ errors, estimate, message }, setting) {
    write("held-out", message ?? (errors === undefined ? number(estimate, 3) : share(errors, setting.points.length)));
    byId("held-out").classList.remove("stale");
  }
}
