// The features that matter, along the stream.

import { leadToClusters } from "report/address.js";
import { hasCloseUp, showCloseUp } from "report/close-up.js";
import { clusterLink } from "report/names.js";
import { drawSeries, spanOf, valuesOf } from "report/series.js";
import { alertsOf, byId, indices, make, showSection, spelled, state } from "report/shared.js";
import { extentOf, squeezed, unplotted, unsqueezed } from "report/times.js";

const CHARTS = 4;
const MOST_IN_LEGEND = 12;

export function legendOf(view, ids) {
  return view.ids.filter((id) => ids.has(id)).slice(0, MOST_IN_LEGEND).map((id) => clusterLink(view, id));
}

function drawReading(box) {
  const { view, alert, range } = state;
  const axis = view.readings.axes[box.firstChild.selectedIndex];
  const alerts = alert ? [alert] : alertsOf(view).filter((each) => each.kind !== "silence");
  const usual = alert?.closeUp?.axes.find(({ name }) => name === axis.name)?.usual ?? null;
  return drawSeries(box.lastChild, view.readings, valuesOf(axis), { range: range ?? extentOf(view), alerts, usual, showsAll: Boolean(range) });
}

function zoom(range) {
  state.range = range;
  byId("whole-run").hidden = !range && !state.alert;
  return Promise.all([...byId("charts").children].map(drawReading));
}

export async function showReadings() {
  const { readings } = state.view;
  byId("charts").querySelectorAll(".chart").forEach((chart) => Plotly.purge(chart));
  byId("charts").replaceChildren();
  byId("reading-legend").replaceChildren();
  if (!readings) return;
  byId("charts").hidden = byId("readings").hidden = false;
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

function rangeAround(view, alert) {
  const [first, last] = extentOf(view);
  const [start, end] = spanOf(view, alert);
  const slot = (squeezed(view, last) - squeezed(view, first)) / view.readings.labels.length;
  const margin = Math.max(squeezed(view, end) - squeezed(view, start), 5 * slot);
  const before = alert.cause === "schedule" ? Math.max(3 * 86400, margin) : margin;
  return [Math.max(unsqueezed(view, squeezed(view, start) - before), first), Math.min(unsqueezed(view, squeezed(view, end) + margin), last)];
}

// The charts of the whole run give way to a close-up, or else zoom in on what moved.
export async function focusOn(alert) {
  const { view } = state;
  state.alert = alert;
  showSection("readings", view.readings || alert);
  byId("charts").hidden = !view.readings || Boolean(alert && hasCloseUp(alert));
  byId("sampling").hidden = byId("charts").hidden;
  byId("whole-run").hidden = !alert;
  await showCloseUp(alert);
  if (byId("charts").hidden) return;
  const names = view.readings.axes.map(({ name }) => name.replace(/ \(log\)$/, ""));
  const places = [...new Set([...(alert?.features ?? []).map((name) => names.indexOf(name)).filter((place) => place >= 0), ...names.keys()])];
  byId("charts").querySelectorAll("select").forEach((choice, chart) => (choice.selectedIndex = places[chart]));
  await zoom(alert && rangeAround(view, alert));
}
