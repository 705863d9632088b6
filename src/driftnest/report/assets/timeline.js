// When each cluster was there, and how the ids changed.

import { goToCluster } from "report/address.js";
import { nameTag } from "report/names.js";
import { alertsOf, byId, cardOf, colorOf, colored, counted, data, draw, make, pager, spelled, state, tint } from "report/shared.js";
import { cutsOf, edgeOf, extentOf, pauseShapes, placeOf, plotted, shareAlong, showMoment, showPlace, ticksOver, timeAxis } from "report/times.js";

const pageLanes = pager("lanes", "more-lanes", 17, "cluster");
const pageEvents = pager("event-list", "more-events", 20, "event");
const MARKS = { birth: "●", split: "◀", merge: "▶", death: "✕", return: "◆" };
// A split or a merge is marked on the cluster that comes or goes.
const subjectOf = (event) => event.related[0] ?? event.cluster;

// Each piece is a start and an end from 0 to 1, and a thickness.
export function strip(view, pieces) {
  const [svg, path, pauses] = ["svg", "path", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  const box = ([start, end, thickness]) => `M${Math.min(start, 0.997)} ${0.5 - thickness / 2}h${Math.max(end - start, 0.003)}v${thickness}H${Math.min(start, 0.997)}z`;
  path.setAttribute("d", pieces.map(box).join(""));
  Object.entries({ class: "strip", viewBox: "0 0 1 1", preserveAspectRatio: "none", "aria-hidden": true }).forEach(([name, value]) => svg.setAttribute(name, String(value)));
  pauses.setAttribute("d", cutsOf(view).map(({ start, end }) => box([shareAlong(view, start), shareAlong(view, end), 1])).join(""));
  pauses.setAttribute("class", "pause");
  svg.append(path, pauses);
  return svg;
}

// Visits are exact. Counts are known only by frame, so they give the thickness.
export function bandOf(view, card) {
  if (card.isUnlabeled) return card.visits.map((ends) => [...ends.map((end) => shareAlong(view, placeOf(end))), 0.3]);
  return view.counts[view.ids.indexOf(card.id)].flatMap((count, frame) => {
    const [from, to] = [edgeOf(view, frame), edgeOf(view, frame + 1)];
    const parts = card.visits
      .map(([first, last]) => [first[0] > from[0] ? first : from, last[0] < to[0] ? [last[0] + 1, last[1]] : to])
      .filter(([start, end]) => count && start[0] < end[0]);
    const share = Math.min(count / parts.reduce((sum, [start, end]) => sum + end[0] - start[0], 0), 1);
    return parts.map((ends) => [...ends.map((end) => shareAlong(view, placeOf(end))), 0.1 + 0.7 * Math.sqrt(share)]);
  });
}

function describe(view, { kind, cluster, related }) {
  const deeds = { birth: "is born", death: "dies", return: "returns", split: "splits off", merge: "absorbs" };
  return [nameTag(view, cluster), ` ${deeds[kind]} ${related.join(", ")}`.trimEnd()];
}

function laneOf(view, card) {
  const marks = view.events.filter((event) => subjectOf(event) === card.id).map((event) => {
    const mark = make("span", { className: "mark", ariaHidden: true, title: `${event.kind}, ${showMoment(event.at)}` }, MARKS[event.kind]);
    mark.style.left = `${100 * shareAlong(view, placeOf(event.at))}%`;
    return mark;
  });
  const track = make("span", { className: "track" }, strip(view, bandOf(view, card)), marks);
  const label = make("span", { className: "swatch" }, nameTag(view, card.id), card.about && make("small", {}, card.about));
  return colored(make("button", { className: "lane", onclick: () => goToCluster(view, card.id) }, label, track), card.id);
}

function alertLane(view) {
  const pieces = alertsOf(view).map((alert) => {
    const end = alert.end ?? (alert.kind === "silence" ? alert.start : edgeOf(view, view.noise.length));
    return [shareAlong(view, placeOf(alert.start)), shareAlong(view, placeOf(end)), 0.8 * alert.severity];
  });
  const lane = make("div", { className: "lane" }, make("b", {}, "Alerts"), make("span", { className: "track" }, strip(view, pieces)));
  lane.style.setProperty("--own", "var(--alarm)");
  return lane;
}

function drawTrends(view) {
  const x = view.edges.map((_, frame) => plotted(placeOf(edgeOf(view, frame))));
  const steps = (name, values, line) => ({ name, x, y: [...values, values.at(-1)], mode: "lines", connectgaps: true, line: { shape: "hv", width: 1.5, ...line }, hovertemplate: "%{y:.3f}" });
  const noise = view.noise.map((count, frame) => count / (view.edges[frame + 1] - view.edges[frame]));
  /** @type {object[]} */
  const traces = [{ ...steps("share of noise", noise, { color: colorOf(-1) }), fill: "tozeroy" }];
  if (view.scores) {
    const column = (place) => view.scores.map((scores) => scores?.[place] ?? null);
    traces.push(steps("ARI", column(1), { color: tint("ink") }), steps("purity", column(0), { color: tint("ink"), dash: "dot" }));
  }
  return draw("trends", traces, {
    margin: { l: byId("ticks").firstChild.offsetLeft - byId("ticks").offsetLeft, r: 6, t: 30, b: 34 },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", itemclick: false, itemdoubleclick: false },
    showlegend: true,
    dragmode: false,
    hovermode: "x unified",
    xaxis: { ...timeAxis(extentOf(view)), fixedrange: true },
    shapes: pauseShapes(),
    yaxis: { rangemode: "nonnegative", fixedrange: true },
  });
}

export function showTimeline() {
  const { view } = state;
  const nCuts = cutsOf(view).length;
  byId("cuts").textContent = nCuts ? `${counted(nCuts, "pause")} with no rows ${nCuts > 1 ? "are" : "is"} cut out of each time axis.` : "";
  byId("timeline").classList.toggle("worded", data.textColumn !== null);
  pageLanes([null, ...view.cards.filter((card) => card.visits.length)], (card) => (card ? laneOf(view, card) : alertLane(view)));
  byId("ticks").replaceChildren(make("span", {}, ticksOver(view, extentOf(view), 3).map((place) => make("small", {}, showPlace(place)))));
  return drawTrends(view);
}

export function listEvents() {
  const { view } = state;
  const { events, nEvents } = view;
  pageEvents(events, (event) => {
    const id = [subjectOf(event), event.cluster].find((each) => cardOf(view, each)) ?? event.cluster;
    const button = make("button", { disabled: !cardOf(view, id), onclick: () => goToCluster(view, id) }, `${showMoment(event.at)}: `, describe(view, event));
    return colored(button, id);
  });
  byId("event-count").textContent = nEvents > events.length ? `${spelled(events.length)} of ${spelled(nEvents)}, for the largest clusters` : nEvents ? "how the ids changed" : "none";
}
