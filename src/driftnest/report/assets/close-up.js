// One alert, drawn so that its cause shows.

import { drawSeries, placesOf, valuesOf } from "report/series.js";
import { byId, make, state } from "report/shared.js";
import { isDated, showLength, showMoment } from "report/times.js";

const SMOOTHED = 10; // Slots.

function trailingMeans(values) {
  const mean = (some) => some.reduce((sum, value) => sum + value, 0) / some.length;
  return values.map((_, slot) => mean(values.slice(Math.max(slot + 1 - SMOOTHED, 0), slot + 1)));
}

const asLine = (values) => [values, values, values];

// Each chart is a title, its values, and their usual level.
function chartsOf(alert) {
  const { axes, labels, times, stride } = alert.closeUp;
  const ofFeature = (axis) =>
    axis.isShare
      ? [`Percent of rows with ${axis.name}`, asLine(trailingMeans(valuesOf(axis)[0]).map((share) => 100 * share)), axis.usual && 100 * axis.usual]
      : [axis.name, valuesOf(axis), axis.usual];
  const charts = axes.map(ofFeature);
  if (alert.cluster >= 0 && (!axes.length || alert.cause === "rate")) {
    charts.unshift([`Percent of rows in cluster ${alert.cluster}`, asLine(trailingMeans(labels.map((id) => 100 * Number(id === alert.cluster)))), null]);
  } else if (!axes.length && times) {
    const gaps = times.map((time, slot) => Math.abs(time - (times[slot - 1] ?? times[1] ?? time)) / stride);
    charts.push([`${isDated ? "Seconds" : "Time"} from one row to the next`, asLine(alert.cause === "rate" ? trailingMeans(gaps) : gaps), null]);
  }
  return charts;
}

// A creeping shift began long before its alert, and a schedule needs the days before. The whole run shows those.
export function hasCloseUp(alert) {
  const isWhole = alert.closeUp && alert.closeUp.firstRow <= alert.start[0] && alert.cause !== "schedule";
  const isPlain = alert.closeUp?.axes.length && !alert.closeUp.axes.some((axis) => axis.isShare) && state.view.readings;
  return Boolean(alert.closeUp && (isWhole || !isPlain));
}

export function showCloseUp(alert) {
  const box = byId("close-up");
  box.querySelectorAll(".chart").forEach((chart) => Plotly.purge(chart));
  box.replaceChildren();
  if (!alert) return null;
  const when = `From ${showMoment(alert.start)}${alert.end ? `, for ${showLength(alert.start, alert.end)}` : ""}`;
  box.append(make("p", {}, make("b", {}, `${when}: `), alert.moves.slice(0, 3).join("; ")));
  if (!hasCloseUp(alert)) return null;
  const places = placesOf(alert.closeUp);
  const range = [Math.min(...places), Math.max(...places)];
  const drawn = chartsOf(alert).map(([title, values, usual]) => {
    const chart = make("div", { className: "chart", role: "img", ariaLabel: "The rows around the alert" });
    box.append(make("h3", {}, title, usual !== null && make("small", {}, " The dashed line is usual.")), chart);
    return drawSeries(chart, alert.closeUp, values, { range, alerts: [alert], usual, showsAll: true, isLine: true });
  });
  return Promise.all(drawn);
}
