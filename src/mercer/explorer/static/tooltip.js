// This describes one point, beside it.

import { byId, dot, html, icon } from "./elements.js";
import { clamp, number, pair } from "./numbers.js";
import { classOf } from "./points.js";

const CLEARANCE = 18; // pixels between the point and its tooltip

const thousandths = (value) => Math.round(value * 1000) / 1000; // a fit's tolerance leaves no more digits

function figures(model, index) {
  if (!model) return {};
  const coef = model.coef[index];
  if (model.residual) return { "coefficient c": coef, "residual y − f": thousandths(model.residual[index]) };
  const margin = thousandths(model.margin[index]);
  return { α: coef, "margin y·f": margin, slack: Math.max(0, 1 - margin) };
}

/** A line that counts the points at one place, by class if they have several. */
function company(stack, { points, classes = [] }) {
  const counts = classes.map((_, k) => stack.filter((index) => classOf(points[index]) === k).length);
  const parts = counts.flatMap((count, k) => (count && count < stack.length ? [` ${count}`, icon("", dot(k))] : []));
  return html("p", {}, `One of ${stack.length} points here${parts.length ? ":" : ""}`, ...parts);
}

/** Describe the point with this number, which is drawn at the pixel with those of its stack. Null describes none. */
export function showPoint(index, setting, model, stack, pixel) {
  const tooltip = byId("tooltip");
  tooltip.hidden = index === null;
  if (tooltip.hidden) return;
  const point = setting.points[index];
  const row = ([name, value]) => [html("dt", {}, name), html("dd", {}, number(value))];
  tooltip.replaceChildren(
    html("b", {}, ...(setting.classes ? ["Class ", html("bdi", {}, setting.classes[classOf(point)])] : ["Point"])),
    html("p", {}, `at ${pair(point)}`),
    ...(stack.length > 1 ? [company(stack, setting)] : []),
    html("dl", {}, ...Object.entries(figures(model, index)).flatMap(row)),
  );

  // It goes to the side that has room, and above the point if it can, where no finger covers it.
  const { offsetWidth, offsetHeight } = tooltip, { clientWidth } = tooltip.parentElement, [across, down] = pixel;
  const left = across + CLEARANCE + offsetWidth <= clientWidth ? across + CLEARANCE : across - CLEARANCE - offsetWidth;
  const top = down - CLEARANCE - offsetHeight >= 0 ? down - CLEARANCE - offsetHeight : down + CLEARANCE;
  tooltip.style.translate = `${clamp(left, 0, clientWidth - offsetWidth)}px ${top}px`;
  if (!byId("keys").hidden) byId("spoken").textContent = tooltip.innerText;
}
