// Holds the setting, and asks the server for a new fit whenever it changes.

import { Controls } from "./controls.js";
import { byId, dot, html, svg } from "./elements.js";
import { Lift } from "./lift.js";
import { say, showFit, showHeldOut, showPoint, showTime } from "./panel.js";
import { Plane } from "./plane.js";

const REST_MS = 120; // without a change, before the leave-one-out error is asked for
const ERASER = -1;

const { scenes, menus, sliders, mostPoints } = await (await fetch("api/start")).json();

let scene, setting, model;
let brush = 0, hovered = null;
let version = 0; // counts changes to the setting
let numbering = 0; // counts those that renumber the points, after which an older answer fits nothing
let isFitting = false, rest;

async function ask(question) {
  try {
    const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(setting) };
    const response = await fetch(`api/${question}`, request);
    return response.ok ? await response.json() : { message: await response.text() };
  } catch {
    return { message: "The server has stopped. Run mercer explore again." };
  }
}

/** One fit is asked for at a time, and always of the newest setting, so that a slow one builds no queue. */
async function changed() {
  version++;
  clearTimeout(rest);
  byId("held-out").classList.add("stale");
  if (isFitting) return;
  isFitting = true;
  document.body.setAttribute("aria-busy", true);
  for (let asked; asked !== version; ) {
    asked = version;
    const start = performance.now(), numbered = numbering;
    const answer = await ask("fit");
    if (numbered === numbering) draw(answer, start);
  }
  isFitting = false;
  document.body.setAttribute("aria-busy", false);
  if (model) rest = setTimeout(leaveOneOut, REST_MS);
}

function draw(answer, start) {
  model = answer.model;
  plane.drawFit(answer);
  if (answer.lift) lift.draw(answer.lift, setting.points.map((point) => point[2]));
  showFit(answer);
  hover(hovered);
  // A task queued from an animation frame runs once that frame is painted.
  requestAnimationFrame(() => setTimeout(() => showTime(performance.measure("refit", { start }).duration)));
}

async function leaveOneOut() {
  const asked = version, { errors = null } = await ask("leave-one-out");
  if (asked === version) showHeldOut(errors, setting.points.length);
}

function hover(index) {
  hovered = index;
  if (index === null) showPoint();
  else showPoint(scene.classes[setting.points[index][2]], model, index, plane.boxOf(index));
}

function renumbered() {
  numbering++;
  model = undefined;
  hover(null);
  plane.drawPoints();
  changed();
}

function remove(index) {
  setting.points.splice(index, 1);
  renumbered();
}

function add(x, y) {
  if (setting.points.length >= mostPoints) {
    say(`The explorer holds at most ${mostPoints.toLocaleString("en")} points.`, true);
    return -1;
  }
  setting.points.push([x, y, brush]);
  renumbered();
  return setting.points.length - 1;
}

function move(index, x, y) {
  setting.points[index].splice(0, 2, x, y);
  plane.placePoint(index);
  changed();
}

function chooseBrush(chosen) {
  brush = chosen;
  const button = (k, ...content) => {
    const element = html("button", { "aria-pressed": k === brush }, ...content);
    element.addEventListener("click", () => chooseBrush(k));
    return element;
  };
  const icon = (k) => svg("svg", { viewBox: "-10 -10 20 20" }, dot(k));
  const adders = scene.classes.map((name, k) => button(k, "add", icon(k), html("span", {}, name)));
  const hadFocus = byId("brushes").contains(document.activeElement);
  byId("brushes").replaceChildren(...adders, button(ERASER, "delete"));
  if (hadFocus) byId("brushes").querySelector("[aria-pressed=true]").focus();
  byId("plane").classList.toggle("erasing", brush === ERASER);
}

function open() {
  scene = scenes.find(({ name }) => `#${name}` === location.hash) ?? scenes[0];
  setting = structuredClone(scene.setting);
  for (const link of byId("scenes").children) link.setAttribute("aria-current", link.hash === `#${scene.name}`);
  byId("note").textContent = scene.note;
  byId("lifted").hidden = !setting.lift;
  chooseBrush(0);
  controls.open(setting, scene.slider);
  plane.open(setting, scene.axes);
  renumbered();
}

async function tune() {
  const button = byId("tune");
  controls.stop();
  Object.assign(button, { disabled: true, textContent: "Tuning…" });
  const asked = version, { chosen, accuracy, folds, message } = await ask("tune");
  Object.assign(button, { disabled: false, textContent: "Tune" });
  if (asked !== version) return;
  if (chosen) {
    Object.assign(setting, chosen);
    controls.show();
  }
  await changed(); // in any case, for this question displaced any about the leave-one-out error
  say(message ?? `Tuned: ${(100 * accuracy).toFixed(1)}% right in ${folds}-fold cross-validation.`, !chosen);
}

async function copy() {
  const { python, message } = await ask("python");
  if (byId("held-out").classList.contains("stale")) leaveOneOut(); // the question displaced it
  if (!python) return say(message, true);
  try {
    await navigator.clipboard.writeText(python);
    say("Copied a Python script that fits and draws this model.");
  } catch {
    const text = byId("script").querySelector("textarea");
    text.value = python;
    byId("script").showModal();
    text.select();
  }
}

const plane = new Plane({ add, move, remove, hover, isErasing: () => brush === ERASER });
const lift = new Lift();
const controls = new Controls(menus, sliders, changed);

byId("scenes").append(...scenes.map(({ name, title }) => html("a", { href: `#${name}` }, title)));
byId("tune").addEventListener("click", tune);
byId("copy").addEventListener("click", copy);
byId("reset").addEventListener("click", open);
byId("clear").addEventListener("click", () => {
  setting.points.length = 0;
  renumbered();
});
addEventListener("keydown", ({ key }) => {
  if (hovered !== null && (key === "Delete" || key === "Backspace")) remove(hovered);
});
addEventListener("hashchange", open);
open();
