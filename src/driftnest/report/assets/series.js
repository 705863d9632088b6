// One column along the stream, as a chart.

import { colorOf, draw, indices, plainName, shapeOf, state, tint, unpack } from "report/shared.js";
import { extentOf, isTimed, pauseShapes, placeOf, plotted, showPlace, timeAxis } from "report/times.js";

const MOST_STRETCH = 8; // Values that would stretch an axis further than this are marked at its edge.

export const placesOf = ({ labels, times, firstRow, stride }) => times ?? labels.map((_, slot) => firstRow + slot * stride);
export const spanOf = (view, alert) => [placeOf(alert.start), alert.end ? placeOf(alert.end) : extentOf(view)[1]];

// Each slot's first value, its lowest and its highest.
export function valuesOf(axis) {
  const all = Array.from(unpack(axis.values, Float32Array), (value) => axis.origin + value);
  return indices(0, 3).map((part) => all.slice((part * all.length) / 3, ((part + 1) * all.length) / 3));
}

function fitted(values, showsAll) {
  const sorted = values.toSorted((a, b) => a - b);
  const tail = Math.floor(sorted.length / 200);
  const [least, low, high, most] = [0, tail, -1 - tail, -1].map((place) => sorted.at(place) ?? 0);
  const [bottom, top] = showsAll || high === low || most - least <= MOST_STRETCH * (high - low) ? [least, most] : [Math.max(least, 2 * low - high), Math.min(most, 2 * high - low)];
  const margin = (top - bottom) / 10 || Math.abs(top) / 100 || 1;
  return [bottom - margin, top + margin];
}

function alertShades(view, alerts) {
  const ends = alerts.map((alert) => spanOf(view, alert).map(plotted));
  return {
    name: "alerts",
    x: ends.flatMap(([start, end]) => [start, start, end, end, start, null]),
    y: ends.flatMap(() => [0, 1, 1, 0, 0, null]),
    yaxis: "y2",
    mode: "lines",
    fill: "toself",
    fillcolor: `${tint("alarm")}1c`,
    line: { width: 1, color: `${tint("alarm")}88` },
    hoverinfo: "skip",
  };
}

export function drawSeries(chart, slots, values, { range, alerts, usual = null, showsAll = false, isLine = false }) {
  const [y, lows, highs] = values;
  const { labels } = slots;
  const places = placesOf(slots);
  const x = places.map(plotted);
  const inView = (_, slot) => (places[slot + 1] ?? Infinity) >= range[0] && places[slot] <= range[1];
  const [bottom, top] = fitted([...lows.filter(inView), ...highs.filter(inView), ...(usual === null ? [] : [usual])], showsAll);
  const edge = { x, mode: "lines", line: { width: 0, shape: "hv" }, hoverinfo: "skip" };
  const marker = { size: places.filter(inView).length > 600 ? 3.5 : 5, color: labels.map(colorOf), symbol: labels.map(shapeOf) };
  const text = labels.map((id, slot) => `${plainName(id)}<br>${showPlace(places[slot])}`);
  const line = { width: 1, color: tint("noise") };
  const rows = { name: "rows", x, y, mode: isLine ? "lines+markers" : "markers", marker, line, customdata: labels, text, hovertemplate: "%{text}: %{y:.5~g}<extra></extra>" };
  const beyond = (ends, isOut, level, symbol, textposition) => {
    const out = indices(0, ends.length).filter((slot) => isOut(ends[slot]));
    const texts = out.map((slot) => String(Number(ends[slot].toPrecision(4))));
    const style = { mode: out.length > 12 ? "markers" : "markers+text", textposition, marker: { symbol, size: 9, color: tint("alarm") } };
    return { name: "beyond", x: out.map((slot) => x[slot]), y: out.map(() => level), text: texts, hoverinfo: "text", ...style };
  };
  const inset = (top - bottom) / 25;
  const traces = [
    { ...edge, y: lows },
    { ...edge, y: highs, fill: "tonexty", fillcolor: `${tint("noise")}66` },
    rows,
    beyond(highs, (value) => value > top, top - inset, "triangle-up", "bottom center"),
    beyond(lows, (value) => value < bottom, bottom + inset, "triangle-down", "top center"),
    alertShades(state.view, alerts),
  ];
  const level = { type: "line", xref: "paper", x0: 0, x1: 1, y0: usual, y1: usual, line: { dash: "dash", width: 1, color: tint("ink") } };
  return draw(chart, traces, {
    margin: { l: 52, r: 8, t: 4, b: isTimed ? 34 : 20 },
    xaxis: timeAxis(range),
    yaxis: { range: [bottom, top], fixedrange: true },
    yaxis2: { overlaying: "y", range: [0, 1], visible: false, fixedrange: true },
    shapes: [...pauseShapes(), ...(usual === null ? [] : [level])],
  });
}
