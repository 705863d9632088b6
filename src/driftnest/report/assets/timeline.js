// When each cluster was there, and how the ids changed.

const pageLanes = pager("lanes", "more-lanes", 17, "cluster");
const pageEvents = pager("event-list", "more-events", 20, "event");
const MARKS = { birth: "●", split: "◀", merge: "▶", death: "✕", return: "◆" };
// A split or a merge is marked on the cluster that comes or goes.
const subjectOf = (event) => event.related[0] ?? event.cluster;

// Each piece is a start and an end from 0 to 1, and a thickness.
function strip(pieces) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  const box = ([start, end, thickness]) => `M${Math.min(start, 0.997)} ${0.5 - thickness / 2}h${Math.max(end - start, 0.003)}v${thickness}H${Math.min(start, 0.997)}z`;
  path.setAttribute("d", pieces.map(box).join(""));
  Object.entries({ class: "strip", viewBox: "0 0 1 1", preserveAspectRatio: "none", "aria-hidden": true }).forEach((pair) => svg.setAttribute(...pair));
  svg.append(path);
  return svg;
}

// Visits are exact. Counts are known only by frame, so they give the thickness.
function bandOf(view, card) {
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
  const track = make("span", { className: "track" }, strip(bandOf(view, card)), marks);
  return colored(make("button", { className: "lane", onclick: () => goToCluster(view, card.id) }, nameTag(view, card.id), track), card.id);
}

function alertLane(view) {
  const pieces = alertsOf(view).map((alert) => {
    const end = alert.end ?? (alert.kind === "silence" ? alert.start : edgeOf(view, view.noise.length));
    return [shareAlong(view, placeOf(alert.start)), shareAlong(view, placeOf(end)), 0.8 * alert.severity];
  });
  const lane = make("div", { className: "lane" }, make("b", {}, "Alerts"), make("span", { className: "track" }, strip(pieces)));
  lane.style.setProperty("--own", "var(--alarm)");
  return lane;
}

function drawTrends(view) {
  const x = view.edges.map((_, frame) => plotted(placeOf(edgeOf(view, frame))));
  const steps = (name, values, line) => ({ name, x, y: [...values, values.at(-1)], mode: "lines", connectgaps: true, line: { shape: "hv", width: 1.5, ...line }, hovertemplate: "%{y:.3f}" });
  const noise = view.noise.map((count, frame) => count / (view.edges[frame + 1] - view.edges[frame]));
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
    yaxis: { rangemode: "nonnegative", fixedrange: true },
  });
}

function showTimeline() {
  const { view } = state;
  const [first, last] = extentOf(view);
  pageLanes([null, ...view.cards], (card) => (card ? laneOf(view, card) : alertLane(view)));
  byId("ticks").replaceChildren(make("span", {}, indices(0, 3).map((step) => make("small", {}, showPlace(first + ((last - first) * step) / 2)))));
  return drawTrends(view);
}

function listEvents() {
  const { view } = state;
  const { events, nEvents } = view;
  pageEvents(events, (event) => {
    const id = [subjectOf(event), event.cluster].find((each) => cardOf(view, each)) ?? event.cluster;
    const button = make("button", { disabled: !cardOf(view, id), onclick: () => goToCluster(view, id) }, `${showMoment(event.at)}: `, describe(view, event));
    return colored(button, id);
  });
  byId("event-count").textContent = nEvents > events.length ? `${spelled(events.length)} of ${spelled(nEvents)}, for the largest clusters` : nEvents ? "how the ids changed" : "none";
}
