// The overview of all keys.

import { go } from "report/address.js";
import { byId, data, link, make, pager, showSection, spelled, viewOf, views } from "report/shared.js";
import { isTimed, showPlace } from "report/times.js";

const pageKeys = pager("key-list", "more-keys", 10, "key");

function keyLine({ key, nOpen, worst, nAlerts, nRows, nClusters, lastTime }) {
  const view = viewOf.get(key);
  const cells = [
    view ? link(key, () => go(view, { section: "clusters" })) : key,
    [spelled(nAlerts), nOpen > 0 && [", ", make("span", { className: "alarm" }, `${spelled(nOpen)} not over`)]],
    nAlerts ? worst.toFixed(2) : "",
    spelled(nRows),
    nClusters ?? "no model",
  ].map((cell) => make("td", {}, cell));
  return make("tr", { tabIndex: -1 }, cells, isTimed && make("td", { className: "optional" }, lastTime !== null && showPlace(lastTime)));
}

export function listKeys() {
  if (!data.keys) return;
  const wanted = byId("key-search").value.trim().toLowerCase();
  pageKeys(data.keys.filter(({ key }) => key.toLowerCase().includes(wanted)), keyLine, { ifEmpty: "No key matches the search." });
}

export function startKeys() {
  showSection("keys", data.keys);
  byId("key-choice").hidden = !data.keys;
  if (!data.keys) return;
  const nKeys = Math.max(Number(byId("key-bound").dataset.count), data.keys.length);
  const listed = nKeys > data.keys.length ? `This lists ${spelled(data.keys.length)} of ${spelled(nKeys)} keys. ` : "";
  const alone = nKeys > views.length ? `The page can show ${spelled(views.length)} of ${spelled(nKeys)} keys alone, and prefers those with alerts. ` : "";
  byId("key-bound").textContent = `${listed}${alone}Choose a key to see its clusters and readings. ${data.hasOwnIds ? "Each key has its own ids and row numbers." : "All keys share their ids and names."}`;
  byId("last-seen").hidden = !isTimed;
  byId("key").replaceChildren(...views.map((view) => new Option(view.key)));
  byId("key").onchange = ({ target }) => go(views[target.selectedIndex], {});
  byId("key-search").oninput = listKeys;
}
