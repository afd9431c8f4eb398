// This draws a classifier: each class's regions and their outlines, or the hulls that conflict.

import { loop, svg } from "./elements.js";

/** The corners of a convex figure, put in order around their centre. */
function inTurn(pixels) {
  const [x, y] = [0, 1].map((axis) => pixels.reduce((sum, pixel) => sum + pixel[axis], 0) / pixels.length);
  const angle = (pixel) => Math.atan2(pixel[1] - y, pixel[0] - x);
  return [...pixels].sort((a, b) => angle(a) - angle(b));
}

/** The elements that show the server's answer: a model, the points that conflict, or neither. */
export function regions(frame, setting, { model, conflict = [] }) {
  const fills = [], strokes = [];
  const path = (lines) => lines.map((line) => loop(line.map((share) => frame.pixelOfShare(share)))).join("");
  for (const region of model?.regions ?? []) {
    for (const level of ["boundary", "margin"].filter((name) => region[name].length)) {
      const d = path(region[level]);
      fills.push(svg("path", { class: `region class-${region.class}`, d }));
      const isRepeat = level === "boundary" && model.regions.length === 2 && region === model.regions[1];
      if (!isRepeat) strokes.push(svg("path", { class: level, d }));
    }
  }
  if (setting.kernel === "linear") { // only then do the hulls meet in this plane
    const conflicting = conflict.map((index) => setting.points[index]);
    for (const k of new Set(conflicting.map((point) => point[2]))) {
      const corners = conflicting.filter((point) => point[2] === k).map((point) => frame.pixel(point));
      strokes.push(svg("path", { class: `hull class-${k}`, d: loop(inTurn(corners)) }));
    }
  }
  return [...fills, ...strokes];
}
