// The alert score and the features that matter, along the stream.

import { leadToClusters } from "report/address.js";
import { showCloseUp } from "report/close-up.js";
import { legendOf } from "report/names.js";
import { titleOf } from "report/scale.js";
import { drawScores, drawSeries, placesOf, spanOf } from "report/series.js";
import { alertsOf, byId, data, indices, make, showSection, spelled, state } from "report/shared.js";
import { extentOf, squeezed, unplotted, unsqueezed } from "report/times.js";

const CHARTS = 4;
const scoresOf = (view) => (data.hasAlertScores ? view.alertScores : null);
const isByTheHour = (alert) => alert.cause === "schedule" || Boolean(alert.closeUp?.axes.some(({ basis }) => basis === "hour"));

function scope() {
  return { range: state.range ?? extentOf(state.view), alerts: alertsOf(state.view) };
}

function drawReading(box) {
  const { view, alert, range } = state;
  const axis = view.readings.axes[box.firstChild.selectedIndex];
  const curve = alert?.closeUp?.axes.find(({ kind, name, expected }) => kind === "reading" && name === axis.name && !expected);
  return drawSeries(box.lastChild, view.readings, axis, { ...scope(), level: curve?.level, showsAll: Boolean(range) });
}

function zoom(range) {
  const { view } = state;
  state.range = range;
  byId("whole-run").hidden = !range && !state.alert;
  const [first, last] = scope().range;
  const places = view.readings ? (view.readings.dots ?? placesOf(view.readings)) : [];
  const drawnIds = places.flatMap((place, slot) => (first <= place && place <= last ? view.readings.labels[slot] : []));
  byId("reading-legend").replaceChildren(...legendOf(view, drawnIds));
  const scores = scoresOf(view);
  const drawn = scores ? [drawScores(byId("score-chart"), scores, scores, scope())] : [];
  return Promise.all([...drawn, ...[...byId("charts").children].map(drawReading)]);
}

function addCharts({ axes, stride, nColumns }) {
  for (const place of indices(0, Math.min(CHARTS, axes.length))) {
    const choice = make("select", { ariaLabel: `Feature of chart ${place + 1}` }, axes.map((axis) => new Option(titleOf(axis))));
    const box = make("div", {}, choice, make("div", { className: "chart", role: "img", ariaLabel: "Readings along the stream" }));
    Object.assign(choice, { selectedIndex: place, onchange: () => drawReading(box) });
    byId("charts").append(box);
  }
  const offered = nColumns > axes.length ? `The ${axes.length} most telling of ${spelled(nColumns)} columns. ` : "";
  byId("sampling").textContent = offered + (stride > 1 ? `Gray spans all rows, and a dot is one row in ${spelled(stride)}.` : "A dot is a row.");
}

export async function showReadings() {
  const { view } = state;
  byId("along").querySelectorAll(".chart").forEach((chart) => Plotly.purge(chart));
  byId("charts").replaceChildren();
  byId("readings").hidden = byId("along").hidden = false;
  byId("score").hidden = !scoresOf(view);
  byId("dots").hidden = !view.readings;
  if (view.readings) addCharts(view.readings);
  for (const chart of await zoom(null)) {
    leadToClusters(chart);
    chart.on("plotly_relayout", (change) => {
      if ("xaxis.range[0]" in change) zoom([0, 1].map((end) => unplotted(change[`xaxis.range[${end}]`])));
      else if ("xaxis.autorange" in change || "xaxis.range" in change) zoom(null);
    });
  }
}

function rangeAround(view, alert) {
  const [first, last] = extentOf(view);
  const [start, end] = spanOf(view, alert);
  const slot = (squeezed(view, last) - squeezed(view, first)) / placesOf(view.readings ?? scoresOf(view)).length;
  const margin = Math.max(squeezed(view, end) - squeezed(view, start), 20 * slot);
  const before = isByTheHour(alert) ? Math.max(8 * 86400, margin) : margin;
  return [Math.max(unsqueezed(view, squeezed(view, start) - before), first), Math.min(unsqueezed(view, squeezed(view, end) + margin), last)];
}

// A creeping shift began long before its close-up, and a schedule needs the days before.
const needsContext = (alert) => !alert.closeUp || alert.closeUp.firstRow > alert.start[0] || isByTheHour(alert);

// The charts of the whole run give way to a close-up, or zoom in on what moved.
export async function focusOn(alert) {
  const { view } = state;
  const hasCharts = Boolean(view.readings || scoresOf(view));
  state.alert = alert;
  showSection("readings", hasCharts || alert);
  byId("along").hidden = !hasCharts || Boolean(alert && !needsContext(alert));
  byId("context").hidden = !alert?.closeUp;
  byId("whole-run").hidden = !alert;
  await showCloseUp(alert);
  if (byId("along").hidden) return;
  const names = view.readings?.axes.map(({ name }) => name) ?? [];
  const places = [...new Set([...(alert?.features ?? []).map((name) => names.indexOf(name)).filter((place) => place >= 0), ...names.keys()])];
  byId("charts").querySelectorAll("select").forEach((choice, chart) => (choice.selectedIndex = places[chart]));
  await zoom(alert && rangeAround(view, alert));
}
