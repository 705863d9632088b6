// The features that matter, along the stream.

const CHARTS = 4;
const MOST_IN_LEGEND = 12;

function legendOf(view, ids) {
  return view.ids.filter((id) => ids.has(id)).slice(0, MOST_IN_LEGEND).map((id) => clusterLink(view, id));
}

function alertShades(view) {
  const shown = alertsOf(view).filter((alert) => alert.kind !== "silence");
  const ends = shown.map((alert) => [placeOf(alert.start), alert.end ? placeOf(alert.end) : extentOf(view)[1]].map(plotted));
  return {
    name: "alerts",
    x: ends.flatMap(([start, end]) => [start, start, end, end, start, null]),
    y: ends.flatMap(() => [0, 1, 1, 0, 0, null]),
    yaxis: "y2",
    mode: "lines",
    fill: "toself",
    fillcolor: `${tint("alarm")}1c`,
    line: { width: 0.5, color: `${tint("alarm")}66` },
    hoverinfo: "skip",
  };
}

function drawReading(box) {
  const { view } = state;
  const { firstRow, stride, labels, times, axes } = view.readings;
  const read = readerOf(axes[box.firstChild.selectedIndex]);
  const x = labels.map((_, slot) => plotted(times ? times[slot] : firstRow + slot * stride));
  const [y, lows, highs] = indices(0, 3).map((part) => indices(part * labels.length, labels.length).map(read));
  const edge = { x, mode: "lines", line: { width: 0, shape: "hv" }, hoverinfo: "skip" };
  const marker = { size: labels.length > 600 ? 3.5 : 5, color: labels.map(colorOf) };
  const rows = { name: "rows", x, y, mode: "markers", marker, customdata: labels, text: labels.map(plainName), hovertemplate: "%{text}<br>%{x}: %{y:.5~g}<extra></extra>" };
  return draw(box.lastChild, [{ ...edge, y: lows }, { ...edge, y: highs, fill: "tonexty", fillcolor: `${tint("noise")}66` }, rows, alertShades(view)], {
    margin: { l: 52, r: 8, t: 4, b: isDated ? 34 : 20 },
    xaxis: timeAxis(state.range ?? extentOf(view)),
    yaxis: { fixedrange: true },
    yaxis2: { overlaying: "y", range: [0, 1], visible: false, fixedrange: true },
  });
}

function zoom(range) {
  state.range = range;
  byId("whole-run").hidden = !range;
  return Promise.all([...byId("charts").children].map(drawReading));
}

async function showReadings() {
  const { readings } = state.view;
  showSection("readings", readings);
  byId("charts").querySelectorAll(".chart").forEach((chart) => Plotly.purge(chart));
  byId("charts").replaceChildren();
  if (!readings) return;
  const { axes, stride, nColumns, labels } = readings;
  for (const place of indices(0, Math.min(CHARTS, axes.length))) {
    const choice = make("select", { ariaLabel: `Feature of chart ${place + 1}` }, axes.map(({ name }) => new Option(name)));
    const box = make("div", {}, choice, make("div", { className: "chart", role: "img", ariaLabel: "Readings along the stream" }));
    Object.assign(choice, { selectedIndex: place, onchange: () => drawReading(box) });
    byId("charts").append(box);
  }
  const offered = nColumns > axes.length ? `The ${axes.length} most telling of ${spelled(nColumns)} columns. ` : "";
  byId("sampling").textContent = offered + (stride > 1 ? `Gray spans all rows, and a dot is one row in ${spelled(stride)}.` : "A dot is a row.");
  byId("reading-legend").replaceChildren(...legendOf(state.view, new Set(labels)));
  for (const chart of await zoom(null)) {
    leadToClusters(chart);
    chart.on("plotly_relayout", (change) => {
      if ("xaxis.range[0]" in change) zoom([0, 1].map((end) => unplotted(change[`xaxis.range[${end}]`])));
      else if ("xaxis.autorange" in change || "xaxis.range" in change) zoom(null);
    });
  }
}

async function goToReadings(view, alert) {
  await show(view);
  const [first, last] = extentOf(view);
  const [start, end] = [placeOf(alert.start), alert.end ? placeOf(alert.end) : last];
  const margin = Math.max(end - start, (20 * (last - first)) / view.readings.labels.length);
  const names = view.readings.axes.map(({ name }) => name.replace(/ \(log\)$/, ""));
  const places = new Set([...alert.features.map((name) => names.indexOf(name)).filter((place) => place >= 0), ...names.keys()]);
  byId("charts").querySelectorAll("select").forEach((choice, chart) => (choice.selectedIndex = [...places][chart]));
  await zoom([Math.max(start - margin, first), Math.min(end + margin, last)]);
  scrollToSection("readings");
}
