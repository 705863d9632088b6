// The rows, micro-clusters and links of one frame.

import { leadToClusters } from "report/address.js";
import { legendOf } from "report/names.js";
import { showValue, titleOf, unscaled, valueAxis } from "report/scale.js";
import { byId, colorOf, draw, indices, plainName, shapeOf, showSection, state, tint, unpack } from "report/shared.js";
import { edgeOf, showMoment } from "report/times.js";

const MOST_TAGS = 40;
const lastFrame = () => state.view.noise.length - 1;
let player = null;

function readerOf(axis) {
  axis.levels ??= unpack(axis.values, Uint16Array);
  return (point) => axis.low + (axis.span * axis.levels[point]) / 65535;
}

function unpacked(map) {
  if (!map.starts) {
    map.labels = unpack(map.labels, map.labelBytes === 2 ? Uint16Array : Uint32Array);
    map.weights = unpack(map.weights, Uint8Array);
    map.links = unpack(map.links, Uint16Array);
    map.starts = [[0, 0, 0]];
    for (const sizes of map.sizes) map.starts.push(map.starts.at(-1).map((start, part) => start + sizes[part]));
  }
  return map;
}

function placesIn(map, frame) {
  const [rowsBefore, ringsBefore, linksBefore] = map.starts[frame];
  const [nRows, nRings, nLinks] = map.sizes[frame];
  const first = rowsBefore + ringsBefore;
  const rings = indices(first + nRows, nRings);
  const links = indices(linksBefore, nLinks).map((link) => map.links.subarray(3 * link, 3 * link + 3));
  return { rows: indices(first, nRows), rings, links, weights: map.weights.subarray(ringsBefore) };
}

function middleOf(points, read) {
  return points.map(read).sort((a, b) => a - b)[points.length >> 1];
}

// Tags for the largest clusters, less any that would cover another.
function tagsFor(rows, idOf, axes, readers) {
  const [readX, readY] = readers;
  const members = new Map();
  for (const point of rows) members.set(idOf(point), [...(members.get(idOf(point)) ?? []), point]);
  members.delete(-1);
  const rank = ([id, points]) => (id === state.followed ? Infinity : points.length);
  const { clientWidth, clientHeight } = byId("plane");
  const tags = [];
  for (const [id, points] of [...members].sort((a, b) => rank(b) - rank(a))) {
    const [x, y] = [middleOf(points, readX), middleOf(points, readY)];
    const covers = (tag) =>
      (Math.abs(tag.x - x) / axes[0].span) * clientWidth < 34 && (Math.abs(tag.y - y) / axes[1].span) * clientHeight < 24;
    if (tags.length < MOST_TAGS && !tags.some(covers)) {
      const box = { bgcolor: `${tint("paper")}d9`, bordercolor: colorOf(id), borderwidth: id === state.followed ? 3 : 1 };
      tags.push({ x, y, text: `${id}`, showarrow: false, xshift: 14, yshift: 12, ...box });
    }
  }
  return tags;
}

function pathOf(map, id, readers) {
  const stops = indices(0, state.frame + 1)
    .map((frame) => placesIn(map, frame).rows.filter((point) => map.ids[map.labels[point]] === id))
    .filter((points) => points.length);
  const [x, y] = readers.map((read) => stops.map((points) => middleOf(points, read)));
  return { x, y, mode: "lines", line: { color: tint("ink"), width: 1 }, hoverinfo: "skip" };
}

function drawMap() {
  const map = unpacked(state.view.map);
  const axes = ["across", "up"].map((side) => map.axes[byId(side).selectedIndex]);
  const readers = axes.map(readerOf);
  const idOf = (point) => map.ids[map.labels[point]];
  const { rows, rings, links, weights } = placesIn(map, state.frame);
  const marks = (points, opacity, marker) => ({
    x: points.map(readers[0]),
    y: points.map(readers[1]),
    mode: "markers",
    customdata: points.map(idOf),
    text: points.map((point) => `${plainName(idOf(point))}<br>${axes.map(({ knee }, side) => showValue(unscaled(knee, readers[side](point)))).join(", ")}`),
    hoverinfo: "text",
    marker: {
      color: points.map((point) => colorOf(idOf(point))),
      opacity: points.map((point) => ((state.followed ?? idOf(point)) === idOf(point) ? opacity : opacity / 4)),
      ...marker,
    },
  });
  const lines = (joins, line) => {
    const ends = links.filter((link) => link[2] === joins).flatMap(([a, b]) => [rings[a], rings[b], null]);
    const [x, y] = readers.map((read) => ends.map((point) => (point === null ? null : read(point))));
    return { x, y, mode: "lines", line, hoverinfo: "skip" };
  };
  const traces = [
    byId("links").checked && lines(0, { color: tint("line"), width: 1, dash: "dot" }),
    byId("links").checked && lines(1, { color: tint("soft"), width: 1 }),
    byId("rings").checked &&
      marks(rings, 0.35, { symbol: "circle-open", size: rings.map((_, ring) => 5 + weights[ring] / 20) }),
    marks(rows, 0.85, {
      size: rows.map((point) => (idOf(point) < 0 ? 4 : 6)),
      symbol: rows.map((point) => shapeOf(idOf(point))),
      line: { width: 0 },
    }),
    state.followed !== null && pathOf(map, state.followed, readers),
  ];
  const [xaxis, yaxis] = axes.map(({ low, span, knee, isProjected }) => ({
    ...valueAxis(knee, [low - 0.04 * span, low + 1.06 * span]),
    showticklabels: !isProjected,
  }));
  byId("projected").hidden = !axes.some((axis) => axis.isProjected);
  byId("map-legend").replaceChildren(...legendOf(state.view, rows.map(idOf)));
  return draw("plane", traces.filter(Boolean), {
    xaxis,
    yaxis,
    annotations: tagsFor(rows, idOf, axes, readers),
    margin: { l: axes[1].isProjected ? 4 : 48, r: 4, t: 6, b: 22 },
    uirevision: [state.view.key, byId("across").selectedIndex, byId("up").selectedIndex].join(),
  });
}

function goToFrame(frame) {
  const { view } = state;
  state.frame = byId("slider").value = frame;
  const end = [view.edges[frame + 1] - 1, view.times[frame + 1]];
  byId("moment").textContent = byId("slider").ariaValueText = `${showMoment(edgeOf(view, frame))} to ${showMoment(end)}`;
  return drawMap();
}

function play(isOn) {
  clearInterval(player);
  player = isOn ? setInterval(() => (state.frame < lastFrame() ? goToFrame(state.frame + 1) : play(false)), 200) : null;
  byId("play").textContent = isOn ? "Pause" : "Play";
  if (isOn && state.frame === lastFrame()) goToFrame(0);
}

function follow(id, frame) {
  play(false);
  state.followed = id;
  byId("unfollow").hidden = id === null;
  byId("unfollow").textContent = `Stop following cluster ${id}`;
  return goToFrame(frame);
}

export function goToMap(id) {
  const counts = state.view.counts[state.view.ids.indexOf(id)];
  return follow(id, counts[state.frame] ? state.frame : counts.indexOf(Math.max(...counts)));
}

export async function showMap() {
  const { map } = state.view;
  showSection("map", map);
  if (!map) return;
  ["across", "up"].forEach((side, place) => {
    byId(side).replaceChildren(...map.axes.map((axis) => new Option(titleOf(axis))));
    byId(side).selectedIndex = place;
  });
  ["rings", "links"].forEach((id, place) => (byId(id).parentElement.hidden = !map.sizes.some((sizes) => sizes[place + 1])));
  byId("slider").max = lastFrame();
  byId("slider").disabled = byId("play").disabled = !lastFrame();
  await follow(null, lastFrame());
}

export function startMap() {
  byId("play").onclick = () => play(player === null);
  byId("slider").oninput = ({ target }) => {
    play(false);
    goToFrame(Number(target.value));
  };
  byId("unfollow").onclick = () => {
    follow(null, state.frame);
    byId("up").focus();
  };
  for (const id of ["across", "up", "rings", "links"]) byId(id).onchange = drawMap;
  if (state.view.map) leadToClusters(byId("plane"));
}
