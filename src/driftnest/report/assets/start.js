// Going from one part of the page to another, and the start.

import { currentPlace, go } from "report/address.js";
import { listAlerts, startAlerts } from "report/alerts.js";
import { listCards } from "report/cards.js";
import { listKeys, startKeys } from "report/keys.js";
import { goToMap, showMap, startMap } from "report/map.js";
import { startNames } from "report/names.js";
import { focusOn, showReadings } from "report/readings.js";
import { alertsOf, byId, cardOf, darkness, data, scrollToSection, state, viewOf, views } from "report/shared.js";
import { restoreFields, returnTo } from "report/spot.js";
import { listEvents, showTimeline } from "report/timeline.js";
import { extentOf, isDated, showPlace } from "report/times.js";

function drawAll() {
  listAlerts();
  listCards();
  listEvents();
  return Promise.all([showReadings(), showTimeline(), showMap()]);
}

let drawnView = null;

// Make the page match its address. A spot is where the reader was on leaving that address.
async function arrive(spot = null) {
  const place = currentPlace();
  const view = viewOf.get(place.key) ?? views[0];
  const number = (name) => (name in place ? Number(place[name]) : null);
  const alert = alertsOf(view).find(({ id }) => id === place.alert) ?? null;
  const [picked, earlier] = [number("cluster"), state.alert];
  Object.assign(state, { view, hasChosenKey: "key" in place, picked, alertsOf: number("alertsOf") });
  byId("key").selectedIndex = views.indexOf(view);
  for (const tag of document.querySelectorAll(".of-key")) tag.textContent = view.key === null ? "" : ` of ${view.key}`;
  const isNew = view !== drawnView;
  drawnView = view;
  if (isNew) {
    state.alert = null;
    await drawAll();
  }
  if (picked !== null) byId("search").value = "";
  if (spot) restoreFields(spot);
  listAlerts();
  listKeys();
  listCards(picked);
  if (isNew || alert !== earlier || place.section === "readings") await focusOn(alert);
  const isOnMap = Boolean(view.map && cardOf(view, number("map")));
  if (isOnMap) await goToMap(number("map"));
  const target = alert ? "readings" : isOnMap ? "map" : picked !== null ? `cluster-${picked}` : "alertsOf" in place ? "alerts" : place.section;
  if (spot) returnTo(spot);
  else if (byId(target)) scrollToSection(target);
}

if (isDated) {
  const extents = views.map(extentOf);
  const [first, last] = [Math.min(...extents.map((ends) => ends[0])), Math.max(...extents.map((ends) => ends[1]))];
  byId("period").textContent = `, ${showPlace(first)} to ${showPlace(last)} UTC`;
}
byId("trimmed").hidden = !data.isTrimmed;
startNames();
startAlerts();
startKeys();
let journey = arrive();
addEventListener("popstate", () => (journey = journey.then(() => arrive(history.state))));
await journey;
for (const anchor of document.querySelectorAll("nav a")) {
  anchor.addEventListener("click", (event) => {
    event.preventDefault();
    go(state.hasChosenKey ? state.view : { key: null }, { section: anchor.id.replace("to-", "") });
  });
}
startMap();
byId("search").oninput = byId("order").onchange = () => listCards();
byId("whole-run").onclick = () => go(state.view, { section: "readings" });
darkness.onchange = () => drawAll().then(() => focusOn(state.alert));
document.body.dataset.ready = "";
