// This holds the setting, and joins the parts of the page. Every change to the setting ends in `refit`.

import { Controls } from "./controls.js";
import { Chart } from "./curve.js";
import { Edits, Store } from "./edits.js";
import { byId } from "./elements.js";
import { Brushes, showKey } from "./key.js";
import { followKeyboard } from "./keyboard.js";
import { Lift } from "./lift.js";
import { decode } from "./links.js";
import { Navigation } from "./navigation.js";
import { Panel } from "./panel.js";
import { Plane } from "./plane.js";
import { followPointer } from "./pointer.js";
import { classOf } from "./points.js";
import { ask, Questions } from "./questions.js";
import { copyScript, offerLinks } from "./sharing.js";

const { scenes, columns, run } = await ask("start");

const setting = {}; // one object throughout, which the parts share
let scene, edits;
let tuning = null; // while it runs, what can abort it

function refit(areRenumbered = false) {
  controls.show(setting);
  panel.changed(setting);
  drawChart();
  byId("undo").setAttribute("aria-disabled", !edits.has(-1));
  byId("redo").setAttribute("aria-disabled", !edits.has(1));
  navigation.changed();
  questions.changed(scene.kind, setting, areRenumbered);
}

/** Record an edit, as a step of its own or as part of a gesture's, and refit. */
function changed(gesture, areRenumbered = false) {
  edits.record(setting, gesture);
  if (areRenumbered) plane.renumber();
  refit(areRenumbered);
}

function choose(values, gesture) {
  Object.assign(setting, values);
  if (setting.C === null && setting.loss !== "hinge") setting.C = scene.sliders.C.stops.at(-2); // it has no hard margin
  if (values.loss) showKey(scene, setting);
  changed(gesture);
}

/** Replace any parts of the setting at once, the points included. */
function restore(other) {
  controls.stop();
  Object.assign(setting, other);
  showKey(scene, setting);
  changed(undefined, true);
}

function travel(direction) {
  if (!edits.has(direction)) return panel.notify(`There is nothing to ${direction < 0 ? "undo" : "redo"}.`);
  edits.go(direction);
  panel.notify("");
  restore(decode(scene, edits.text));
}

function open(opened) {
  scene = opened;
  edits = new Edits(store, scene);
  for (const name in setting) delete setting[name];
  Object.assign(setting, decode(scene, edits.text));
  document.body.dataset.kind = scene.kind;
  byId("note").textContent = scene.note;
  byId("lifted").hidden = !setting.lift;
  byId("charted").hidden = scene.kind !== "curve" || setting.bumps;
  brushes.open(setting.classes);
  controls.open(scene);
  panel.open(scene.kind);
  showKey(scene, setting);
  plane.open(scene.kind, setting);
  refit(true);
  if (edits.wereDamaged) panel.notify("The stored edits could not be read, so the scene starts afresh.", true);
  else if (!store.isLasting) panel.notify("The browser refuses its storage, so a reload may lose your edits.");
}

function drawChart() {
  if (!byId("charted").hidden) chart.draw(setting, scene.sliders.lam.stops);
}

async function tune() {
  if (tuning) return tuning.abort();
  controls.stop();
  tuning = new AbortController();
  byId("tune").textContent = "Stop tuning";
  panel.notify("Tuning…");
  const answer = await questions.askSlow("tune", tuning.signal), wasStopped = tuning.signal.aborted;
  tuning = null;
  byId("tune").textContent = "Tune";
  if (wasStopped) return panel.notify("Tuning was stopped, and nothing has changed.");
  if (!answer) return panel.notify("Tuning was stopped, because you changed something. Press Tune again.", true);
  if (answer.chosen) choose(answer.chosen);
  panel.notify(answer.message, !answer.isComplete);
}

const editor = {
  /** It returns the new point's number, or null if there is no room for one. */
  add(place, gesture) {
    if (setting.points.length >= scene.mostPoints) {
      panel.notify(`This scene holds at most ${scene.mostPoints.toLocaleString("en")} points.`, true);
      return null;
    }
    if (brushes.isErasing) brushes.chooseClass(0);
    setting.points.push(setting.classes ? [...place, brushes.chosen] : place);
    changed(gesture, true);
    return setting.points.length - 1;
  },
  move(index, place, gesture) {
    setting.points[index] = [...place, ...setting.points[index].slice(2)];
    plane.drawMove();
    changed(gesture);
  },
  remove(index) {
    setting.points.splice(index, 1);
    changed(undefined, true);
  },
  chooseClass: (k) => brushes.chooseClass(k),
  get isErasing() {
    return brushes.isErasing;
  },
};

const questions = new Questions({
  fitted(answer, start) {
    plane.drawFit(answer);
    if (answer.lift) lift.show(answer.lift, setting.points.map(classOf));
    panel.showFit(answer, setting, start);
  },
  judged(answer) {
    if (!byId("charted").hidden) chart.keep(answer.path, setting);
    panel.showHeldOut(answer, setting);
    drawChart();
  },
});

const store = new Store(run);
const panel = new Panel();
const plane = new Plane();
const lift = new Lift();
const chart = new Chart();
const brushes = new Brushes();
const controls = new Controls(choose);
const notify = (text, isAlarm) => panel.notify(text, isAlarm);
const navigation = new Navigation(scenes, columns, store, { open, restore, notify, setting });
await navigation.start();

followPointer(plane, editor);
followKeyboard(plane, editor);
offerLinks(() => navigation.link, (link) => navigation.openLink(link));

const BUTTONS = {
  tune,
  undo: () => travel(-1),
  redo: () => travel(1),
  copy: async () => copyScript(await ask(`${scene.kind}/python`, setting), notify),
  reset() {
    restore(decode(scene, ""));
    notify("The scene is as it began. Undo brings your edits back.");
  },
  clear() {
    restore({ points: [] });
    notify("Undo brings the points back.");
  },
};
for (const [id, act] of Object.entries(BUTTONS)) byId(id).addEventListener("click", act);

addEventListener("keydown", (event) => {
  const key = event.key?.toLowerCase(), isRedo = key === "y" || event.shiftKey;
  if (!(event.ctrlKey || event.metaKey) || event.altKey || !["z", "y"].includes(key)) return;
  if (document.querySelector("dialog[open]")) return; // there, the keys are its text box's
  event.preventDefault();
  travel(isRedo ? 1 : -1);
});

const resizing = new ResizeObserver(() => {
  plane.resize();
  drawChart();
  if (setting.lift) lift.draw();
});
for (const figure of byId("stage").children) resizing.observe(figure);
