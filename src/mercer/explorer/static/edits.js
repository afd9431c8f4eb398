// This keeps each scene's states, for undo and redo, and through a reload.
// They are in the tab's session storage, so tabs do not share them.

import { decode, encode } from "./links.js";

const MOST_STEPS = 200;

const keyOf = (scene) => `${scene.name} ${scene.columns ?? ""}`;

/** Texts by key. They are also held in memory, since a browser may refuse its storage or have none left. */
export class Store {
  #run;
  #texts = new Map();
  isLasting = true;

  constructor(run) {
    this.#run = run;
  }

  get(key) {
    return this.#texts.get(key) ?? this.#with((storage) => storage.getItem(`${this.#run} ${key}`));
  }

  set(key, text) {
    this.#texts.set(key, text);
    this.#with((storage) => storage.setItem(`${this.#run} ${key}`, text));
  }

  #with(use) {
    try {
      return use(sessionStorage);
    } catch {
      this.isLasting = false;
    }
  }
}

export class Edits {
  #store;
  #scene;
  #steps;
  #at = 0;
  #gesture;
  wereDamaged = false;

  static exist(store, scene) {
    return Boolean(store.get(keyOf(scene)));
  }

  constructor(store, scene) {
    this.#store = store;
    this.#scene = scene;
    this.#steps = [encode(scene, scene.setting)];
    try {
      const { steps, at } = JSON.parse(store.get(keyOf(scene)) ?? null) ?? { steps: this.#steps, at: 0 };
      for (const text of steps) decode(scene, text);
      if (!Array.isArray(steps) || !Number.isInteger(at) || !(at in steps)) throw new RangeError();
      [this.#steps, this.#at] = [steps, at];
    } catch {
      this.wereDamaged = true;
      this.#save();
    }
  }

  get text() {
    return this.#steps[this.#at];
  }

  /** Whether there is a step to go to: −1 is undo, and 1 is redo. */
  has(direction) {
    return this.#at + direction in this.#steps;
  }

  go(direction) {
    this.#at += direction;
    this.#gesture = undefined;
    this.#save();
  }

  /** Make the setting the current state. Those of one gesture, such as a drag, are a single step. */
  record(setting, gesture) {
    const text = encode(this.#scene, setting);
    if (text === this.text) return;
    const continues = gesture !== undefined && gesture === this.#gesture;
    this.#steps = [...this.#steps.slice(0, continues ? this.#at : this.#at + 1), text].slice(-MOST_STEPS);
    this.#at = this.#steps.length - 1;
    this.#gesture = gesture;
    this.#save();
  }

  #save() {
    this.#store.set(keyOf(this.#scene), JSON.stringify({ steps: this.#steps, at: this.#at }));
  }
}
