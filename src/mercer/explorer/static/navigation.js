// This decides which scene is shown: by the tabs, the address, a link, and the chooser of a file's columns.

import { Edits } from "./edits.js";
import { byId, html } from "./elements.js";
import { decode, encode, parametersOf, split } from "./links.js";
import { ask } from "./questions.js";

const ADDRESS_MS = 200; // without a change, before the address is rewritten; browsers limit how often it may be
const OWN = { isOwn: true }; // marks the history's entries that the page wrote, whose state may be out of date

export class Navigation {
  #scenes;
  #store;
  #page;
  #scene;
  #timer;
  #request = Promise.resolve(); // requests for columns wait for one another, so that the last choice is the last answer

  /** `page` has open(scene), restore(setting), notify(text, isAlarm) and the current `setting`. */
  constructor(scenes, columns, store, page) {
    [this.#scenes, this.#store, this.#page] = [scenes, store, page];
    for (const { name, title } of scenes) {
      const tab = html("a", { href: `#${name}`, title }, title);
      tab.addEventListener("click", (event) => {
        if (event.ctrlKey || event.metaKey || event.shiftKey) return;
        event.preventDefault(); // following the link would drop the focus
        this.#go(this.#named(name));
      });
      byId("scenes").append(tab);
    }
    ["across", "up"].forEach((id, axis) => {
      byId(id).append(...columns.map((name, value) => html("option", { value }, name)));
      byId(id).addEventListener("change", () => this.#chooseColumn(axis));
    });
    addEventListener("popstate", () => this.#followAddress());
  }

  async start() {
    const columns = this.#store.get("columns");
    if (/^\d+\/\d+$/.test(columns)) await this.#load(columns);
    this.#followAddress();
  }

  /** The link to the current state; or null for a user's own rows, which another server would not have. */
  get link() {
    return this.#scene.columns ? null : `#${this.#scene.name}?${encode(this.#scene, this.#page.setting)}`;
  }

  /** Show a link's state, as an edit that can be undone. A RangeError says what is wrong with the link. */
  openLink(link) {
    const { name, text } = split(link), scene = this.#named(name);
    if (!scene || scene.columns) throw new RangeError("it names no lesson");
    const setting = decode(scene, text ?? "");
    this.#go(scene);
    this.#page.restore(setting);
  }

  /** Keep a lesson's edits in the address too, so that another tab, or one that is reopened, can have them. */
  changed() {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => {
      const scene = this.#scene, isEdited = encode(scene, this.#page.setting) !== encode(scene, scene.setting);
      history.replaceState(OWN, "", (isEdited && this.link) || `#${scene.name}`);
    }, ADDRESS_MS);
  }

  #named(name) {
    return this.#scenes.find((scene) => scene.name === name);
  }

  #go(scene) {
    if (scene === this.#scene) return;
    history.pushState(OWN, "", `#${scene.name}`);
    this.#show(scene);
  }

  #followAddress() {
    const { name, text } = split(location.hash), scene = this.#named(name) ?? this.#scenes[0];
    // The tab's own record is newer than an address that it wrote, unless the record has been lost.
    const isNews = !history.state?.isOwn || !Edits.exist(this.#store, scene), link = location.hash;
    history.replaceState(OWN, "");
    this.#show(scene);
    try {
      if (name && name !== scene.name) throw new RangeError("it names no lesson");
      if (text !== undefined && isNews) this.openLink(link);
    } catch (error) {
      if (!(error instanceof RangeError)) throw error;
      this.#page.notify(`That link cannot be opened: ${error.message}.`, true);
    }
  }

  #show(scene) {
    this.#scene = scene;
    for (const tab of byId("scenes").children) tab.setAttribute("aria-current", tab.hash === `#${scene.name}`);
    const tab = byId("scenes").querySelector("[aria-current=true]"), strip = byId("scenes");
    strip.scrollLeft = tab.offsetLeft - (strip.clientWidth - tab.offsetWidth) / 2;
    byId("columns").hidden = !scene.columns;
    if (scene.columns) [byId("across").value, byId("up").value] = scene.columns;
    this.#page.open(scene);
  }

  /** Make two columns, such as "0/3", the file's scene. It returns the server's message if that fails. */
  async #load(columns) {
    const answer = await ask(`columns/${columns}`);
    if (answer.isFault) return answer.message;
    this.#scenes[0] = answer;
    this.#store.set("columns", columns);
  }

  /** Each pair of columns keeps its own edits. One that has none takes over the model that was chosen. */
  async #chooseColumn(axis) {
    const before = this.#scene.columns, columns = [Number(byId("across").value), Number(byId("up").value)];
    if (columns[0] === columns[1]) byId(axis ? "across" : "up").value = columns[1 - axis] = before[axis]; // they swap
    const request = (this.#request = this.#request.then(() => this.#load(columns.join("/")))), fault = await request;
    if (request !== this.#request || !this.#scene.columns) return; // the user has moved on meanwhile
    const scene = this.#scenes[0], isNew = !Edits.exist(this.#store, scene);
    const model = Object.fromEntries(parametersOf(scene).map((name) => [name, this.#page.setting[name]]));
    this.#show(scene);
    if (fault) this.#page.notify(fault, true);
    else if (isNew) this.#page.restore(model);
  }
}
