// These write numbers for people, and choose round ones.

export const NONE = "–";

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export function number(value, digits = 4, useGrouping = true) {
  if (value === null || value === undefined) return NONE;
  const rounded = Number(value.toPrecision(digits)) + 0; // adding 0 drops the sign of −0
  const isPlain = rounded === 0 || (Math.abs(rounded) >= 1e-4 && Math.abs(rounded) < 1e7);
  const format = { maximumFractionDigits: 20, useGrouping };
  const text = isPlain ? rounded.toLocaleString("en", format) : rounded.toExponential();
  return text.replaceAll("-", "−").replace("e+", "e");
}

/** A tick and a place, with every digit that they have. In a place, a comma only divides the coordinates. */
export const exact = (value) => number(value, 15);
export const pair = ([x, y]) => `(${number(x, 15, false)}, ${number(y, 15, false)})`;

/** The multiple of a step that is nearest to the value, without binary noise in its last digits. */
export const multiple = (value, step) => Number((Math.round(value / step) * step).toPrecision(15));

/** At most so many round values, strictly between two ends. */
export function ticks(low, high, most) {
  const power = 10 ** Math.floor(Math.log10((high - low) / most));
  const step = power * [1, 2, 5, 10].find((factor) => (high - low) / (factor * power) <= most);
  const first = Math.floor(low / step);
  const values = Array.from({ length: most + 2 }, (_, i) => multiple((first + i) * step, step));
  return values.filter((value) => value > low && value < high);
}
