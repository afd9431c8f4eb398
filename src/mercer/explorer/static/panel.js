// The numbers: of the whole fit beside the plane, and of one point under the pointer.

import { byId, html } from "./elements.js";

const NONE = "–";
const STATUSES = {
  optimal: "certified optimal",
  stationary: "a stationary point",
  max_time: "out of time",
  max_iter: "out of steps",
  stalled: "stalled in float64",
};

function number(value, digits = 4) {
  if (value === null || value === undefined) return NONE;
  const isPlain = value === 0 || (Math.abs(value) >= 1e-3 && Math.abs(value) < 1e6);
  const text = isPlain ? value.toLocaleString("en", { maximumSignificantDigits: digits }) : value.toExponential(1);
  return text.replaceAll("-", "−");
}

const share = (count, total) => `${((100 * count) / total).toFixed(1)}% (${count})`;
const countOf = (values) => values.filter(Boolean).length;

export function say(text, isAlarm = false) {
  byId("message").textContent = text;
  byId("message").classList.toggle("alarm", isAlarm);
}

export function showFit({ model, conflict, message }) {
  const n = model?.alpha.length;
  const figures = {
    status: model ? STATUSES[model.status] : conflict ? "not separable" : "",
    objective: number(model?.objective, 6),
    gap: number(model?.gap === null ? null : model && Math.max(model.gap, 0), 2),
    width: number(model?.width),
    support: model ? `${countOf(model.alpha)} of ${n}` : NONE,
    training: model ? share(countOf(model.wrong), n) : NONE,
  };
  for (const [id, text] of Object.entries(figures)) byId(id).textContent = text;
  byId("status").classList.toggle("alarm", !["optimal", "stationary"].includes(model?.status));
  if (!model) showHeldOut(null);
  if (conflict) say(`No hard margin was found: the ${conflict.length} marked points conflict. Lower C, or change the kernel.`, true);
  else say(message ?? "");
}

export function showHeldOut(errors, n) {
  byId("held-out").textContent = errors === null ? NONE : share(errors, n);
  byId("held-out").classList.remove("stale");
}

export function showTime(milliseconds) {
  byId("time").textContent = `${milliseconds.toFixed(0)} ms`;
}

/** Describe a point beside its box; or, with no arguments, stop. */
export function showPoint(label, model, index, box) {
  const tooltip = byId("tooltip");
  tooltip.hidden = label === undefined;
  if (tooltip.hidden) return;
  const margin = model && Math.round(model.margin[index] * 1000) / 1000 + 0;
  const rows = model ? { α: model.alpha[index], "margin y·f": margin, slack: Math.max(0, 1 - margin) } : {};
  const cells = Object.entries(rows).flatMap(([name, value]) => [html("dt", {}, name), html("dd", {}, number(value))]);
  tooltip.replaceChildren(html("b", {}, `Class ${label}`), html("dl", {}, ...cells));
  tooltip.style.left = `${Math.min(box.right + 10, innerWidth - tooltip.offsetWidth - 4)}px`;
  tooltip.style.top = `${Math.max(box.top - tooltip.offsetHeight - 4, 4)}px`;
}
