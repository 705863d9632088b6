// One alert, drawn so that its cause shows.

import { leadToClusters } from "report/address.js";
import { legendOf } from "report/names.js";
import { titleOf } from "report/scale.js";
import { drawBars, drawScores, drawSeries, placesOf, spanOf, valuesOf } from "report/series.js";
import { byId, counted, data, indices, make, state } from "report/shared.js";
import { isDated, isTimed, showLength, showMoment, squeezed, unsqueezed } from "report/times.js";

const LEAST_COUNTED = 10; // The rows that make one percentage.
const ROWS_AFTER = 60;
const BASES = {
  usual: "what is usual",
  stuck: "its usual level",
  state: "what is usual in this state",
  recent: "its level just before",
  others: "what the other readings predict",
  peers: "what its peers suggest",
  hour: "what is usual at this time of day",
};

function headingOf(axis) {
  if (axis.kind === "gap") return titleOf({ ...axis, name: `${isDated ? "Seconds" : "Time"} from one row to the next` });
  return axis.kind === "step" ? `Change from row to row in ${titleOf(axis)}` : titleOf(axis);
}

// Each chart has a title, a note, and a function that draws it.
function curveChart(closeUp, axis) {
  if (axis.kind === "score") {
    const hasPassed = valuesOf(axis, closeUp.labels.length)[2].some((score) => score > 1);
    const note = `The dashed line is its limit.${hasPassed ? "" : " Some alerts need no high score, as for a named cluster, a first error or an absence."}`;
    return { title: "Alert score", note, draw: (chart, options) => drawScores(chart, closeUp, axis, options) };
  }
  const note = axis.level === null ? "" : `The dashed line is ${BASES[axis.basis]}.`;
  const draw = async (chart, options) => leadToClusters(await drawSeries(chart, closeUp, axis, { ...options, level: axis.level, showsAll: true, isLine: true }));
  return { title: headingOf(axis), note, draw };
}

// Every row is counted. The last bar takes the rows that are too few for one of their own.
function shareChart(closeUp, { name, cluster, level, counts }) {
  const { stride, nRows } = closeUp;
  const nSlots = Math.ceil(LEAST_COUNTED / stride);
  const starts = indices(0, Math.max(Math.floor(nRows / stride / nSlots), 1)).map((bar) => bar * nSlots);
  const percents = starts.map((start, bar) => {
    const stop = starts[bar + 1] ?? counts.length;
    return (100 * counts.slice(start, stop).reduce((a, b) => a + b)) / (Math.min(stop * stride, nRows) - start * stride);
  });
  const places = placesOf(closeUp);
  const subject = name === null ? (cluster < 0 ? "in no earlier cluster" : `in cluster ${cluster}`) : `with ${name}`;
  const usual = level === null ? "" : ` The dashed line is ${name === null ? "the share before the alert" : "what is usual"}.`;
  const draw = (chart, options) => drawBars(chart, starts.map((start) => places[start]), percents, { ...options, level: level && 100 * level });
  return { title: `Percent of rows ${subject}`, note: `A bar is ${counted(nSlots * stride, "row")}.${usual}`, draw };
}

function rangeOf(view, alert) {
  const { firstRow, stride, dots } = alert.closeUp;
  // An `over` may come a whole window after the end.
  const lastRow = alert.end ? alert.end[0] + Math.max(alert.end[0] - alert.start[0], ROWS_AFTER) : Infinity;
  const isWanted = (_, slot) => !slot || firstRow + slot * stride <= lastRow;
  const places = [placesOf(alert.closeUp), dots ?? []].flatMap((some) => some.filter(isWanted));
  const first = Math.min(...places);
  const last = Math.max(...places);
  if (alert.end || alert.kind !== "silence" || !isTimed) return [first, last];
  // Enough of a silence that goes on to show it, and not so much that the rows shrink to nothing.
  const asLongAgain = unsqueezed(view, 2 * squeezed(view, last) - squeezed(view, first));
  return [first, Math.max(last, alert.closeUp.raisedTime, Math.min(spanOf(view, alert)[1], asLongAgain))];
}

export function showCloseUp(alert) {
  const { view } = state;
  const box = byId("close-up");
  box.querySelectorAll(".chart").forEach((chart) => Plotly.purge(chart));
  box.replaceChildren();
  if (!alert) return null;
  const when = `From ${showMoment(alert.start)}${alert.end ? `, for ${showLength(alert.start, alert.end)}` : ""}`;
  box.append(make("p", {}, make("b", {}, `${when}: `), alert.moves.slice(0, 3).join("; ")));
  const { closeUp } = alert;
  if (!closeUp) return null;
  const axes = closeUp.axes.filter(({ kind }) => kind !== "score" || data.hasAlertScores);
  const hasDots = axes.some(({ kind }) => kind !== "score");
  box.append(make("p", { className: "legend" }, hasDots && legendOf(view, closeUp.labels)));
  const charts = [...closeUp.shares.map((share) => shareChart(closeUp, share)), ...axes.map((axis) => curveChart(closeUp, axis))];
  const drawn = charts.map(({ title, note, draw }) => {
    const chart = make("div", { className: "chart", role: "img", ariaLabel: `${title}, around the alert` });
    box.append(make("h3", {}, title, " ", make("small", {}, note)), chart);
    return draw(chart, { range: rangeOf(view, alert), alerts: [alert] });
  });
  return Promise.all(drawn);
}
