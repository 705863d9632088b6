// An axis of values. With a knee it is logarithmic beyond that, and its ticks are still in the user's units.

import { indices } from "report/shared.js";

const MOST_TICKS = 5;
const compact = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 });

export const scaled = (knee, value) => (knee ? Math.asinh(value / knee) : value);
export const unscaled = (knee, height) => (knee ? knee * Math.sinh(height) : height);
export const showValue = (value) => value.toLocaleString("en-US", Math.abs(value) < 1e4 ? { maximumSignificantDigits: 5 } : { maximumFractionDigits: 0 });
export const titleOf = ({ name, knee }) => (knee ? `${name} (log scale)` : name);

// Round values come first: zero, the powers of ten, and then their multiples, wherever there is room.
function ticksOf(knee, [bottom, top]) {
  const powers = indices(Math.floor(Math.log10(knee)) - 1, Math.ceil(Math.max(-bottom, top) / Math.LN10) + 3).map((power) => 10 ** power);
  const multiples = (factor) => powers.flatMap((power) => [factor * power, -factor * power]);
  const ticks = [];
  for (const value of [0, ...multiples(1).filter((each) => Math.abs(each) >= knee), ...[1, 3, 2, 5, 1.5, 7].flatMap(multiples)]) {
    const height = scaled(knee, value);
    const hasRoom = ticks.every((other) => Math.abs(scaled(knee, other) - height) > (top - bottom) / (MOST_TICKS + 1));
    if (bottom <= height && height <= top && hasRoom) ticks.push(value);
  }
  return ticks.length > 1 ? ticks : [0.2, 0.8].map((share) => unscaled(knee, bottom + share * (top - bottom)));
}

export function valueAxis(knee, range) {
  if (!knee) return { range };
  const ticks = ticksOf(knee, range);
  return { range, tickvals: ticks.map((value) => scaled(knee, value)), ticktext: ticks.map(compact.format) };
}
