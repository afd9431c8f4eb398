// A scene's state is one line of text, which serves as a link, as a step to undo, and as what a tab stores:
//
//     points=0..31;0.95,-0.7,0&kernel=linear&loss=hinge&C=inf&gamma=1&degree=3&n=33
//
// The scene's own points appear only by their numbers, so the text is short and holds none of a user's rows.
// The count comes last, so that a link which was cut short is noticed.

const NUMBER = /^-?\d+(\.\d+)?(e[-+]?\d+)?$/;

function pointsText(scene, points) {
  // A point that is moved is replaced, so those that are not are still the scene's own arrays.
  const numbers = new Map(scene.setting.points.map((point, index) => [point, index])), parts = [];
  for (const point of points) {
    const index = numbers.get(point), last = parts.at(-1);
    if (index === undefined) parts.push(point.join());
    else if (last?.to === index - 1) last.to = index;
    else parts.push({ from: index, to: index });
  }
  return parts.map((part) => (typeof part === "string" ? part : `${part.from}..${part.to}`)).join(";");
}

/** The names of what the user can choose, besides the points. */
export const parametersOf = (scene) => [...Object.keys(scene.menus), ...Object.keys(scene.sliders)];

export function encode(scene, setting) {
  const values = parametersOf(scene).map((name) => `${name}=${encodeURIComponent(setting[name] ?? "inf")}`);
  return [`points=${pointsText(scene, setting.points)}`, ...values, `n=${setting.points.length}`].join("&");
}

function readPoint(scene, text) {
  const { window, classes } = scene.setting, cells = text.split(","), point = cells.map(Number), [x, y, k] = point;
  if (cells.length !== (classes ? 3 : 2) || !cells.every((cell) => NUMBER.test(cell))) {
    throw new RangeError("one of its points is not written in numbers");
  }
  if (classes && !(Number.isInteger(k) && k in classes)) throw new RangeError("it has a class that the scene lacks");
  if (x < window[0] || x > window[1] || y < window[2] || y > window[3]) {
    throw new RangeError("one of its points lies outside the picture");
  }
  return point;
}

function readPoints(scene, text) {
  const own = scene.setting.points, points = [];
  for (const part of text ? text.split(";") : []) {
    const [, from, to] = part.match(/^(\d+)\.\.(\d+)$/)?.map(Number) ?? [];
    if (from > to || to >= own.length) throw new RangeError("it names points that the scene lacks");
    points.push(...(from === undefined ? [readPoint(scene, part)] : own.slice(from, to + 1)));
    if (points.length > scene.mostPoints) throw new RangeError("it has too many points");
  }
  return points;
}

function readSlider({ symbol, stops }, text) {
  if (text === "inf" && stops.includes(null)) return null;
  const value = Number(text), [least, most] = [stops[0], stops.at(-1) ?? stops.at(-2)];
  const isWhole = stops.every(Number.isInteger);
  if (NUMBER.test(text) && value >= least && value <= most && (!isWhole || Number.isInteger(value))) return value;
  throw new RangeError(`its ${symbol} is not a ${isWhole ? "whole " : ""}number from ${least} to ${most}`);
}

/**
 * The setting that a text describes. What it leaves out is as the scene starts.
 * The text may come from anyone, so all of it is checked. A RangeError says what is wrong.
 */
export function decode(scene, text) {
  const setting = { ...scene.setting, points: [...scene.setting.points] };
  const given = new URLSearchParams(text.replaceAll("+", "%2B")); // a plus is an exponent's sign, and not a space
  if (given.has("points") && !given.has("n")) throw new RangeError("it has been cut short");
  for (const [name, value] of given) {
    if (name === "points") setting.points = readPoints(scene, value);
    else if (Object.hasOwn(scene.sliders, name)) setting[name] = readSlider(scene.sliders[name], value);
    else if (Object.hasOwn(scene.menus, name)) {
      if (!Object.hasOwn(scene.menus[name], value)) throw new RangeError(`its ${name} is not on the menu`);
      setting[name] = value;
    } else if (name !== "n") throw new RangeError("it sets something that the scene lacks");
  }
  if (given.has("n") && given.get("n") !== String(setting.points.length)) throw new RangeError("it has been cut short");
  return setting;
}

/** The scene's name and the state's text, if any, in a link or in a whole address. */
export function split(link) {
  const [, name, text] = link.slice(link.indexOf("#") + 1).replace(/\s/g, "").match(/^([^?]*)(?:\?(.*))?$/);
  return { name, text };
}
