// These make elements. Text only ever enters as text nodes, so a label from a file cannot become markup.

export const byId = (id) => document.getElementById(id);

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

export const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Set an attribute only if it differs, since a browser restyles an element at every write. */
export function update(element, name, value) {
  if (element.getAttribute(name) !== value) element.setAttribute(name, value);
}

/** Put a message or a figure in an element. */
export function write(id, text, isAlarm = false) {
  if (byId(id).textContent !== text) byId(id).textContent = text; // or a screen reader would say it again
  byId(id).classList.toggle("alarm", isAlarm);
}

/** An open path through some pixels, and a closed one. */
export const line = (pixels) => `M${pixels.map(([x, y]) => `${x.toFixed(1)} ${y.toFixed(1)}`).join("L")}`;
export const loop = (pixels) => `${line(pixels)}Z`;

// Circle, square, triangle, diamond, inverted triangle and plus, as in mercer.plot.
const SHAPES = [
  "M-6 0a6 6 0 1 0 12 0a6 6 0 1 0-12 0",
  "M-5.4-5.4H5.4V5.4H-5.4Z",
  "M0-7.5 7 5H-7Z",
  "M0-7.5 7.5 0 0 7.5-7.5 0Z",
  "M0 7.5 7-5H-7Z",
  "M-2.6-7H2.6V-2.6H7V2.6H2.6V7H-2.6V2.6H-7V-2.6H-2.6Z",
];

export const dot = (k) => svg("path", { class: `dot class-${k}`, d: SHAPES[k % SHAPES.length] });
export const ring = () => svg("circle", { class: "ring", r: 11.5 });
export const cross = () => svg("path", { class: "cross", d: "M-6-6 6 6M6-6-6 6" });

/** A small picture of some marks, to go in a line of text. */
export const icon = (name, ...marks) =>
  svg("svg", { class: `icon ${name}`, viewBox: "-13 -13 26 26", "aria-hidden": true }, ...marks);
