// A moment is a row and its time. The page speaks in times if the run had them, and else in rows.

import { counted, data, indices, spelled, state, tint } from "report/shared.js";

export const isTimed = data.spelling !== null;
export const isDated = isTimed && data.spelling !== "number";
export const placeOf = (moment) => moment[isTimed ? 1 : 0];
export const edgeOf = (view, frame) => [view.edges[frame], view.times[frame]];
export const extentOf = (view) => [0, view.noise.length].map((frame) => placeOf(edgeOf(view, frame)));

const isoOf = (seconds) => new Date(Math.round(seconds * 1000)).toISOString().replace("T", " ").replace("Z", "");

// A pause is cut out if it is long beside the gaps between rows, and would show on the axis.
export function cutsOf(view) {
  if (view.cuts) return view.cuts;
  const [first, last] = extentOf(view);
  const lengthOf = ([start, end]) => end[1] - start[1];
  const nRows = view.edges.at(-1) - view.edges[0];
  const restAfter = (count) => last - first - view.pauses.slice(0, count).reduce((sum, pause) => sum + lengthOf(pause), 0);
  const isLong = (pause, place) => restAfter(place + 1) > 0 && lengthOf(pause) > restAfter(place + 1) * Math.max(0.01, 20 / (nRows - place));
  const long = view.pauses.slice(0, view.pauses.findLastIndex(isLong) + 1);
  const width = restAfter(long.length) * Math.min(0.01, 0.1 / long.length);
  view.cuts = long.map(([start, end]) => ({ start: start[1], end: end[1], width })).sort((a, b) => a.start - b.start);
  return view.cuts;
}

// Where a place lies on a view's axis, and back.
export function squeezed(view, place) {
  const lost = ({ start, end, width }) => Math.min(Math.max((place - start) / (end - start), 0), 1) * (end - start - width);
  return cutsOf(view).reduce((position, cut) => position - lost(cut), place);
}

export function unsqueezed(view, position) {
  const gained = (place, { start, end, width }) => Math.min(Math.max((place - start) / width, 0), 1) * (end - start - width);
  return cutsOf(view).reduce((place, cut) => place + gained(place, cut), position);
}

const hasCalendar = () => isDated && !cutsOf(state.view).length;
export const plotted = (place) => (hasCalendar() ? isoOf(place) : squeezed(state.view, place));
export const unplotted = (value) => (hasCalendar() ? Date.parse(`${value.replace(" ", "T")}${value.length > 10 ? "Z" : ""}`) / 1000 : unsqueezed(state.view, value));

export function ticksOver(view, range, count) {
  const [low, high] = range.map((place) => squeezed(view, place));
  return indices(0, count).map((step) => unsqueezed(view, low + ((high - low) * step) / (count - 1)));
}

// Shapes for Plotly that blank each pause.
export function pauseShapes() {
  const style = { type: "rect", layer: "below", yref: "paper", y0: 0, y1: 1, fillcolor: tint("paper"), line: { color: tint("noise"), width: 1, dash: "dot" } };
  return cutsOf(state.view).map(({ start, end, width }) => ({ ...style, x0: squeezed(state.view, start) + width / 5, x1: squeezed(state.view, end) - width / 5 }));
}

export function showPlace(place) {
  if (isDated) return isoOf(place).replace(/(:00)?\.\d+$/, "");
  return isTimed ? `time ${Number(place.toPrecision(13))}` : `row ${spelled(Math.round(place))}`;
}

export const showMoment = (moment) => showPlace(placeOf(moment));

export function showDuration(span) {
  if (!isDated) return `${Number(span.toPrecision(4))} units of time`;
  /** @type {[string, number][]} */
  const units = [["day", 86400], ["hour", 3600], ["minute", 60], ["second", 1]];
  const [name, seconds] = units.find((unit) => span >= 2 * unit[1]) ?? units.at(-1);
  return counted(Number((span / seconds).toPrecision(span < 100 * seconds ? 2 : 4)), name);
}

const showRows = (start, end) => counted(end[0] - start[0], "row");
const takesTime = (start, end) => isTimed && end[1] > start[1];
export const showSpan = (start, end) => (takesTime(start, end) ? showDuration(end[1] - start[1]) : showRows(start, end));
export const showLength = (start, end) => showSpan(start, end) + (takesTime(start, end) ? ` (${showRows(start, end)})` : "");

// Where a place lies along a view, from 0 to 1.
export function shareAlong(view, place) {
  const [first, last] = extentOf(view).map((end) => squeezed(view, end));
  return Math.min(Math.max((squeezed(view, place) - first) / (last - first || 1), 0), 1);
}

export function timeAxis(range) {
  const axis = { type: hasCalendar() ? "date" : "linear", range: range.map(plotted) };
  if (!cutsOf(state.view).length) return axis;
  const ticks = ticksOver(state.view, range, innerWidth < 700 ? 4 : 8).slice(1, -1);
  return { ...axis, tickvals: ticks.map(plotted), ticktext: ticks.map((place) => showPlace(isDated ? Math.round(place) : place).replace(" ", "<br>")) };
}
