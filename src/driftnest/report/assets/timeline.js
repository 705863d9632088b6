// The charts that run along the stream.

const LANES_AT_FIRST = 16;
const MARGIN = { l: 52, r: 14, t: 42, b: 24 };
const LEGEND = { orientation: "h", x: 0, y: 1, yanchor: "bottom", itemwidth: 30, itemclick: false, itemdoubleclick: false };

const rowAxis = ({ edges }) => ({ range: [edges[0], edges.at(-1)], fixedrange: true, zeroline: false, gridcolor: "#f0f1f3" });
const sharesOf = ({ edges }, counts) => counts.map((count, frame) => count / (edges[frame + 1] - edges[frame]));

// The largest clusters in order of id, and then all the rest as one.
function lanesOf(view) {
  const shown = view.ids.filter((id, rank) => state.showsAllLanes || rank < LANES_AT_FIRST || id === state.picked);
  const lanes = shown.sort((a, b) => a - b).map((id) => ({ id, counts: view.counts[view.ids.indexOf(id)] }));
  const rest = view.noise.map((noise, frame) =>
    lanes.reduce((left, lane) => left - lane.counts[frame], view.edges[frame + 1] - view.edges[frame] - noise),
  );
  return rest.some(Boolean) ? [...lanes, { id: null, counts: rest }] : lanes;
}

function bandsOf(view, lanes) {
  const shares = lanes.map((lane) => sharesOf(view, lane.counts));
  const most = Math.max(...shares.map((each, lane) => (lanes[lane].id === null ? 0 : Math.max(...each))));
  return lanes.map(({ id }, lane) => {
    const halves = shares[lane].flatMap((share) => Array(2).fill(share && Math.max(0.46 * Math.min(share / most, 1), 0.06)));
    const x = halves.map((_, corner) => view.edges[(corner + 1) >> 1]);
    return {
      x: [...x, ...x.toReversed()],
      y: [...halves.map((half) => lane + half), ...halves.toReversed().map((half) => lane - half)],
      mode: "none",
      fill: "toself",
      fillcolor: id === null ? "#58606a" : colorOf(id),
      opacity: (state.picked ?? id) === id ? 1 : 0.3,
      hoverinfo: "skip",
      showlegend: false,
    };
  });
}

function eventMarks(view, lanes) {
  const laneOf = new Map(lanes.map(({ id }, lane) => [id, lane]));
  const place = (id) => laneOf.get(id) ?? lanes.length - 1;
  const ties = view.events.flatMap(({ row, cluster, related }) =>
    related.filter((other) => laneOf.has(other) && laneOf.has(cluster)).map((other) => [row, place(cluster), place(other)]),
  );
  const marks = looks.events.map(([kind, symbol]) => {
    const events = view.events.filter((event) => event.kind === kind);
    return {
      name: kind,
      x: events.map((event) => event.row),
      y: events.map((event) => place(subjectOf(event))),
      customdata: events.map((event) => view.events.indexOf(event)),
      text: events.map((event) => `row ${spelled(event.row)}: ${describe(event)}`),
      hovertemplate: "%{text}<extra></extra>",
      mode: "markers",
      cliponaxis: false,
      marker: { symbol, size: view.events.length > 60 ? 7 : 11, color: "white", line: { color: INK, width: 1.2 } },
    };
  });
  const [x, y] = [ties.flatMap(([row]) => [row, row, null]), ties.flatMap(([, from, to]) => [from, to, null])];
  return [{ x, y, mode: "lines", line: { color: "#58606a", width: 1 }, hoverinfo: "skip", showlegend: false }, ...marks];
}

// A split or a merge is marked on the cluster that comes or goes.
const subjectOf = (event) => event.related[0] ?? event.cluster;

function drawTimeline() {
  const { view } = state;
  const lanes = lanesOf(view);
  byId("lanes").hidden = view.ids.length <= LANES_AT_FIRST;
  byId("lanes").textContent = state.showsAllLanes ? `Show the ${LANES_AT_FIRST} largest` : `Show ${view.ids.length} clusters`;
  const height = Math.max(300, 50 + 16 * lanes.length);
  byId("timeline").style.height = `${height}px`;
  return draw("timeline", [...bandsOf(view, lanes), ...eventMarks(view, lanes)], {
    height,
    margin: MARGIN,
    legend: LEGEND,
    showlegend: true,
    dragmode: false,
    xaxis: rowAxis(view),
    yaxis: {
      range: [Math.max(lanes.length, 1) - 0.5, -0.5],
      tickvals: indices(0, lanes.length),
      ticktext: lanes.map(({ id }) => `${id ?? "others"} \u00a0`),
      fixedrange: true,
      zeroline: false,
      gridcolor: "#f0f1f3",
    },
  });
}

function drawTrends() {
  const { view } = state;
  const steps = (name, values, line) => ({
    name,
    x: view.edges,
    y: [...values, values.at(-1)],
    mode: "lines",
    connectgaps: true,
    line: { shape: "hv", width: 1.5, ...line },
    hovertemplate: "%{y:.3f}",
  });
  const traces = [{ ...steps("share of noise", sharesOf(view, view.noise), { color: "#8a9099" }), fill: "tozeroy" }];
  if (view.scores) {
    const column = (place) => view.scores.map((scores) => scores?.[place] ?? null);
    traces.push(steps("ARI", column(1), { color: INK }), steps("purity", column(0), { color: INK, dash: "dot" }));
  }
  byId("trends").style.height = "150px";
  return draw("trends", traces, {
    height: 150,
    margin: MARGIN,
    legend: LEGEND,
    showlegend: true,
    dragmode: false,
    hovermode: "x unified",
    xaxis: rowAxis(view),
    yaxis: { rangemode: "nonnegative", fixedrange: true, zeroline: false, gridcolor: "#f0f1f3" },
  });
}

function moveCursors() {
  const { edges } = state.view;
  const along = (rows) => `(100% - ${MARGIN.l + MARGIN.r}px) * ${rows / (edges.at(-1) - edges[0])}`;
  for (const cursor of document.querySelectorAll(".cursor")) {
    cursor.style.left = `calc(${MARGIN.l}px + ${along(edges[state.frame] - edges[0])})`;
    cursor.style.width = `calc(${along(edges[state.frame + 1] - edges[state.frame])})`;
    cursor.hidden = edges.length < 3;
  }
}
