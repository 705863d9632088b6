// What happened, and whether it matters.

import { go } from "report/address.js";
import { exampleRows } from "report/examples.js";
import { clusterLink } from "report/names.js";
import { alertsOf, byId, cardOf, counted, data, isAbout, link, make, pager, percent, spelled, state, viewOf } from "report/shared.js";
import { placeOf, showLength, showMoment } from "report/times.js";

const FEW_KEYS = 10;
const pageAlerts = pager("alert-list", "more-alerts", 6, "alert");
const isMuted = (alert) => Boolean(cardOf(viewOf.get(alert.key), alert.cluster)?.muted);
const isOpen = (alert) => !alert.end;
const CAUSES = { spike: "A spike", shift: "A shift", stuck: "A stuck reading", relation: "A broken relation", peers: "A departure from the peers", schedule: "An odd level", rate: "A surge" };
const RETURNS = { schedule: " is back at an odd time", rate: " surges" };
const rowsOf = (alert) => (alert.end ? alert.end[0] - alert.start[0] : Number.MAX_SAFE_INTEGER);
// Among alerts that show the same severity, the longer matters more.
const bySeverity = (a, b) => Number(isMuted(a)) - Number(isMuted(b)) || b.severity.toFixed(2) - a.severity.toFixed(2) || rowsOf(b) - rowsOf(a);
const ALERT_ORDERS = {
  severity: bySeverity,
  open: (a, b) => Number(isOpen(b)) - Number(isOpen(a)) || bySeverity(a, b),
  longest: (a, b) => rowsOf(b) - rowsOf(a),
  latest: (a, b) => placeOf(b.start) - placeOf(a.start),
  earliest: (a, b) => placeOf(a.start) - placeOf(b.start),
};

function keyLink(key) {
  return viewOf.has(key) ? link(key, () => go(viewOf.get(key), { section: "clusters" })) : make("span", {}, key);
}

function keyList({ keys, nKeys }) {
  const more = nKeys > keys.length && `and ${spelled(nKeys - keys.length)} more`;
  return nKeys > 1 && make("details", { className: "keys", open: nKeys <= FEW_KEYS }, make("summary", {}, `The ${spelled(nKeys)} keys`), make("div", { className: "controls" }, keys.map(keyLink), more));
}

function headline(alert, view) {
  const cluster = alert.cluster >= 0 && clusterLink(view, alert.cluster);
  const key = alert.key !== null && [" at ", keyLink(alert.key), alert.nKeys > 1 && ` and ${counted(alert.nKeys - 1, "other key")}`];
  if (alert.kind === "back") return [cluster, RETURNS[alert.cause] ?? " is back", key];
  if (alert.kind === "silence") return cluster ? [cluster, " is missing", key] : ["Silence", key];
  if (alert.cause !== "state") return [CAUSES[alert.cause], cluster && [" in ", cluster], key];
  return ["Something new", key, cluster && [make("i", {}, " · its rows went to "), cluster]];
}

function lengthOf(alert) {
  return alert.end ? `, for ${showLength(alert.start, alert.end)}` : [", ", make("span", { className: "alarm" }, "not over")];
}

function alertItem(alert) {
  const view = viewOf.get(alert.key);
  const severity = make("div", { className: "severity", title: "Severity, from 0 to 1" }, alert.severity.toFixed(2));
  severity.style.setProperty("--level", percent(alert.severity));
  const when = make("span", { className: "when" }, `from ${showMoment(alert.start)}`, lengthOf(alert), isMuted(alert) && " · muted");
  const body = make(
    "div",
    {},
    make("div", { className: "controls" }, make("h3", {}, headline(alert, view)), when),
    make("p", { className: "moves" }, alert.moves.slice(0, 3).join("; ")),
    make("div", { className: "controls" }, view && link("Show the readings", () => go(view, { alert: alert.id })), exampleRows(alert.examples, false), keyList(alert)),
  );
  return make("li", { className: isMuted(alert) ? "muted" : "" }, make("div", {}, severity), body);
}

export function listAlerts() {
  const { view, hasChosenKey, alertsOf: cluster } = state;
  const own = byId("own-alerts").checked || cluster !== null ? alertsOf(view) : data.alerts;
  const alerts = own.filter((alert) => cluster === null || alert.cluster === cluster).toSorted(ALERT_ORDERS[byId("alert-order").value]);
  const isFirst = (alert) => Number(hasChosenKey && isAbout(alert, view));
  const filter = cluster === null ? [] : ["Only those of ", clusterLink(view, cluster), link("Show all", () => go(view, { section: "alerts" }))];
  byId("alert-filter").replaceChildren(...filter);
  pageAlerts(alerts.toSorted((a, b) => isFirst(b) - isFirst(a)), alertItem, { ifEmpty: data.nAlerts ? "This page holds no such alert." : "" });
}

export function startAlerts() {
  const nOpen = data.alerts.filter(isOpen).length;
  const bound = data.nAlerts > data.alerts.length ? `the ${spelled(data.alerts.length)} most severe of ` : "";
  const open = link(`${spelled(nOpen)} not over`, () => {
    byId("alert-order").value = "open";
    listAlerts();
  });
  open.classList.add("alarm");
  if (data.nAlerts) byId("alert-count").append(`${bound}${spelled(data.nAlerts)} · `, nOpen ? open : "none still goes on");
  byId("alert-scope").hidden = !data.keys;
  byId("alert-order").onchange = byId("own-alerts").onchange = listAlerts;
  addEventListener("mute", listAlerts);
}
