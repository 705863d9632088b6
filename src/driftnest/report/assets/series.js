// One column along the stream, as a chart.

import { scaled, showValue, valueAxis } from "report/scale.js";
import { colorOf, draw, indices, plainName, shapeOf, state, tint, unpack, views } from "report/shared.js";
import { extentOf, isTimed, pauseShapes, placeOf, plotted, showPlace, squeezed, timeAxis } from "report/times.js";

const MOST_STRETCH = 8; // Values that would stretch an axis further than this are marked at its edge.
const LONGEST_JOINED = 8; // In usual gaps. No line crosses a longer one.
// Beyond these, shading would hide the readings, so the alerts move to a strip along the top.
const MOST_SHADES = 12;
const MOST_SHADED = 0.4;

export const placesOf = ({ times, firstRow, nRows, stride }) => times ?? indices(0, Math.ceil(nRows / stride)).map((slot) => firstRow + slot * stride);

// A silence that is not over goes on past its key's last row.
export function spanOf(view, alert) {
  if (alert.end) return [placeOf(alert.start), placeOf(alert.end)];
  const isSilent = alert.kind === "silence" && isTimed;
  return [placeOf(alert.start), Math.max(...(isSilent ? views : [view]).map((each) => extentOf(each)[1]))];
}

// Each slot's dot, its lowest value and its highest. Where they are the same, the page holds only one.
export function valuesOf({ origin, values }, nSlots) {
  const all = Array.from(unpack(values, Float32Array), (value) => origin + value);
  return indices(0, 3).map((part) => (all.length > nSlots ? all.slice(part * nSlots, (part + 1) * nSlots) : all));
}

function fitted(values, showsAll) {
  const sorted = values.filter(Number.isFinite).toSorted((a, b) => a - b);
  const tail = Math.floor(sorted.length / 200);
  const [least, low, high, most] = [0, tail, -1 - tail, -1].map((place) => sorted.at(place) ?? 0);
  const [bottom, top] = showsAll || high === low || most - least <= MOST_STRETCH * (high - low) ? [least, most] : [Math.max(least, 2 * low - high), Math.min(most, 2 * high - low)];
  const margin = (top - bottom) / 10 || Math.abs(top) / 100 || 1;
  return [bottom - margin, top + margin];
}

// The slots in runs that no long gap divides, and the usual width of a slot.
function runsOf(places) {
  const gaps = places.slice(1).map((place, slot) => place - places[slot]);
  const width = gaps.filter((gap) => gap > 0).toSorted((a, b) => b - a).find((_, rank, all) => rank >= all.length / 4) ?? 0;
  const starts = indices(0, places.length).filter((slot) => !slot || gaps[slot - 1] > LONGEST_JOINED * width);
  return { runs: starts.map((start, run) => indices(start, (starts[run + 1] ?? places.length) - start)), width };
}

function lineOf(name, places, heights, line) {
  const slots = runsOf(places).runs.flatMap((run) => [...run, null]);
  const x = slots.map((slot) => (slot === null ? null : plotted(places[slot])));
  return { name, x, y: slots.map((slot) => heights[slot] ?? null), mode: "lines", line, hoverinfo: "skip" };
}

// A shape that spans each slot, from its low to its high.
function bandOf(name, places, lows, highs, style) {
  const { runs, width } = runsOf(places);
  const corners = runs.flatMap((run) => {
    const edge = (heights) => run.flatMap((slot) => [places[slot], slot === run.at(-1) ? places[slot] + width : places[slot + 1]].map((place) => [plotted(place), heights[slot]]));
    return [...edge(highs), ...edge(lows).toReversed(), [null, null]];
  });
  return { name, x: corners.map(([x]) => x), y: corners.map(([, y]) => y), mode: "lines", fill: "toself", line: { width: 0 }, hoverinfo: "skip", ...style };
}

function alertShades(view, alerts, range) {
  const spans = alerts.map((alert) => spanOf(view, alert)).filter(([start, end]) => end >= range[0] && start <= range[1]);
  const lengthOf = ([start, end]) => squeezed(view, Math.min(end, range[1])) - squeezed(view, Math.max(start, range[0]));
  const shaded = spans.reduce((sum, span) => sum + lengthOf(span), 0) / lengthOf(range);
  const isStrip = spans.length > MOST_SHADES || (spans.length > 1 && shaded > MOST_SHADED);
  const bottom = isStrip ? 0.95 : 0;
  return {
    name: "alerts",
    x: spans.map((span) => span.map(plotted)).flatMap(([start, end]) => [start, start, end, end, start, null]),
    y: spans.flatMap(() => [bottom, 1, 1, bottom, bottom, null]),
    yaxis: "y2",
    mode: "lines",
    fill: "toself",
    fillcolor: tint("alarm") + (isStrip ? "88" : "1c"),
    line: { width: 1, color: `${tint("alarm")}88` },
    hoverinfo: "skip",
  };
}

const dashed = () => ({ dash: "dash", width: 1.5, color: tint("ink") });
const isInView = (places, range) => (_, slot) => (places[slot + 1] ?? Infinity) >= range[0] && places[slot] <= range[1];

function drawAlong(chart, traces, yaxis, { range, alerts, level }) {
  const levels = level === null ? [] : [{ type: "line", xref: "paper", x0: 0, x1: 1, y0: level, y1: level, line: dashed() }];
  return draw(chart, [...traces, alertShades(state.view, alerts, range)], {
    margin: { l: 52, r: 8, t: 4, b: isTimed ? 34 : 20 },
    xaxis: timeAxis(range),
    yaxis: { ...yaxis, fixedrange: true },
    yaxis2: { overlaying: "y", range: [0, 1], visible: false, fixedrange: true },
    shapes: [...pauseShapes(), ...levels],
  });
}

function beyond(places, values, isOut, height, symbol, textposition) {
  const out = indices(0, values.length).filter(isOut);
  const text = out.map((slot) => String(Number(values[slot].toPrecision(4))));
  const style = { mode: out.length > 12 ? "markers" : "markers+text", textposition, marker: { symbol, size: 9, color: tint("alarm") } };
  return { name: "beyond", x: out.map((slot) => plotted(places[slot])), y: out.map(() => height), text, hoverinfo: "text", ...style };
}

// What was expected is a `level`, or a value for each slot in the axis' `expected`.
export function drawSeries(chart, slots, axis, { range, alerts, level = null, showsAll = false, isLine = false }) {
  const { labels } = slots;
  const places = placesOf(slots);
  const dots = slots.dots ?? places;
  const heightOf = (value) => scaled(axis.knee, value);
  const values = valuesOf(axis, labels.length);
  const [y, lows, highs] = values.map((part) => part.map(heightOf));
  const expected = axis.expected ? valuesOf(axis.expected, labels.length)[0].map(heightOf) : [];
  const height = level === null || axis.expected ? null : heightOf(level);
  const inView = isInView(places, range);
  const [bottom, top] = fitted([...[lows, highs, expected].flatMap((part) => part.filter(inView)), height], showsAll);
  const marker = { size: places.filter(inView).length > 600 ? 3.5 : 5, color: labels.map((id) => colorOf(id)), symbol: labels.map((id) => shapeOf(id)) };
  const text = labels.map((id, slot) => `${plainName(id)}<br>${showPlace(dots[slot])}: ${showValue(values[0][slot])}`);
  const inset = (top - bottom) / 25;
  const traces = [
    slots.stride > 1 && bandOf("band", places, lows, highs, { fillcolor: `${tint("noise")}66` }),
    isLine && lineOf("line", dots, y, { width: 1, color: tint("noise") }),
    { name: "rows", x: dots.map(plotted), y, mode: "markers", marker, customdata: labels, text, hoverinfo: "text" },
    axis.expected && lineOf("expected", dots, expected, dashed()),
    beyond(places, values[2], (slot) => highs[slot] > top, top - inset, "triangle-up", "bottom center"),
    beyond(places, values[1], (slot) => lows[slot] < bottom, bottom + inset, "triangle-down", "top center"),
  ];
  return drawAlong(chart, traces.filter(Boolean), valueAxis(axis.knee, [bottom, top]), { range, alerts, level: height });
}

// Values that stand on zero, and hold for a whole slot: a score, or a percent of its rows.
export function drawBars(chart, places, values, { range, alerts, level, knee = null }) {
  const heights = values.map((value) => scaled(knee, value));
  const height = level === null ? null : scaled(knee, level);
  const top = 1.1 * Math.max(...heights.filter(isInView(places, range)), 1.3 * height) || 1;
  const text = values.map((value, slot) => `${showPlace(places[slot])}: ${Number(value.toPrecision(3))}`);
  const traces = [
    bandOf("band", places, heights.map(() => 0), heights, { fillcolor: `${tint("soft")}66`, line: { width: 1, color: tint("soft") } }),
    { name: "bars", x: places.map(plotted), y: heights, mode: "none", text, hoverinfo: "text" },
  ];
  return drawAlong(chart, traces, valueAxis(knee, [0, top]), { range, alerts, level: height });
}

export function drawScores(chart, slots, axis, options) {
  const places = placesOf(slots);
  return drawBars(chart, places, valuesOf(axis, places.length)[2], { ...options, level: 1, knee: 1 });
}
