// The reader's names and mutes, and the file that `--names` reads.

import { goToCluster } from "report/address.js";
import { byId, cardOf, colored, counted, data, link, make, rankOf, views } from "report/shared.js";

const STORE = `driftnest ${location.pathname} ${data.fingerprint}`;
const MOST_IN_LEGEND = 12;
const INVITATION = "Name or mute clusters below, and give the file to --names.";
const ownerOf = (view) => (data.hasOwnIds ? view.key : null);
const editKey = (view, card) => JSON.stringify([ownerOf(view), card.id]);
const givenNotes = JSON.stringify(data.notes);
// What a run says of a cluster. Its first row tells it from another run's cluster with the same id.
const saying = (name, muted, first) => JSON.stringify([name.trim(), muted, first]);
// An edit has a `name` and `muted`, the saying that it was `given`, and the sayings that downloads have `sent`.
// `savedOver` is set while the latest download holds it. All tabs of a page share the edits.
let edits = {};
let isStored = true;
let hasUnsaved = false;

function readEdits() {
  try {
    if (isStored) edits = JSON.parse(localStorage.getItem(STORE)) ?? {};
  } catch {
    isStored = false;
  }
}

// Read first, since another tab may have written.
function changeEdits(change) {
  readEdits();
  change();
  try {
    localStorage.setItem(STORE, JSON.stringify(edits));
  } catch {
    isStored = false;
  }
  showEdits();
}

// An edit holds until the names file says something that did not come from this page.
function fateOf(own, card) {
  if (!own || JSON.stringify(JSON.parse(own.given)[2]) !== JSON.stringify(card.first)) return "absent";
  if (saying(own.name, own.muted, card.first) === card.given) return "done";
  if (own.savedOver) return own.savedOver === givenNotes && own.given === card.given ? "holds" : "overruled";
  return own.given === card.given || own.sent?.includes(card.given) ? "holds" : "overruled";
}

function eachCard() {
  return views.flatMap((view) => view.cards.map((card) => ({ view, card, key: editKey(view, card) })));
}

function overruledNote({ view, card, key }) {
  const { name, muted } = edits[key];
  const said = (each) => `${each.name ? `"${each.name}"` : "no name"}${each.muted ? ", muted" : ""}`;
  const subject = `cluster ${card.id}${ownerOf(view) === null ? "" : ` of ${view.key}`}`;
  const keep = link("Keep mine", () => edit(view, card, { name, muted }));
  const drop = link("Drop mine", () => changeEdits(() => delete edits[key]));
  return make("p", { className: "controls" }, make("mark", {}, `For ${subject} you chose ${said(edits[key])}, but this run has ${said(card)}.`), keep, drop);
}

function showEdits() {
  const held = new Map();
  const overruled = new Map();
  let hasNewMutes = false;
  for (const { view, card, key } of eachCard()) {
    const fate = fateOf(edits[key], card);
    const [name, muted] = fate === "holds" ? [edits[key].name, edits[key].muted] : JSON.parse(card.given);
    hasNewMutes ||= muted !== card.muted;
    Object.assign(card, { name, muted });
    if (fate === "holds") held.set(key, edits[key]);
    if (fate === "overruled") overruled.set(key, { view, card, key });
  }
  const nUnsaved = [...held.values()].filter((each) => !each.savedOver).length;
  const hint = nUnsaved ? `${counted(nUnsaved, "change")} not yet downloaded.` : held.size ? "Give the downloaded file to --names." : INVITATION;
  byId("names-hint").textContent = data.notes ? hint : "This run has more names than a page can hold. Use driftnest inspect --names.";
  byId("overruled").replaceChildren(...[...overruled.values()].map(overruledNote));
  for (const element of /** @type {NodeListOf<any>} */ (document.querySelectorAll(".edited"))) element.refresh();
  hasUnsaved = nUnsaved > 0;
  if (hasNewMutes) dispatchEvent(new Event("mute"));
}

// Keep an element in step with the edits.
export function followingEdits(element, refresh) {
  element.classList.add("edited");
  element.refresh = () => refresh(element);
  element.refresh();
  return element;
}

function nameOf(view, id) {
  const name = cardOf(view, id)?.name;
  return name ? `${name} (${id})` : `Cluster ${id}`;
}

export function nameTag(view, id) {
  return followingEdits(make("span", {}), (tag) => (tag.textContent = nameOf(view, id)));
}

export function clusterLink(view, id) {
  const element = cardOf(view, id) ? link("", () => goToCluster(view, id)) : make("span", {});
  element.classList.add("swatch");
  element.append(nameTag(view, id));
  return colored(element, id, view);
}

export function legendOf(view, drawnIds) {
  const ids = [...new Set(drawnIds)].filter((id) => id >= 0).sort((a, b) => rankOf(a, view) - rankOf(b, view));
  const noise = drawnIds.includes(-1) ? [colored(make("span", { className: "swatch" }, "No cluster"), -1)] : [];
  const more = ids.length > MOST_IN_LEGEND ? [`and ${ids.length - MOST_IN_LEGEND} smaller`] : [];
  return [...ids.slice(0, MOST_IN_LEGEND).map((id) => clusterLink(view, id)), ...more, ...noise];
}

export function edit(view, card, change) {
  const key = editKey(view, card);
  changeEdits(() => (edits[key] = { name: card.name, muted: card.muted, ...change, given: card.given, sent: edits[key]?.sent }));
}

// A spreadsheet would run a cell that starts like a formula. `--names` takes the apostrophe off again.
const csvCell = (text) => `"${String(text).replace(/^[=+\-@\t\r]/, "'$&").replaceAll('"', '""')}"`;

function namesFile() {
  const notes = new Map(data.notes.map((note) => [JSON.stringify(note.slice(0, 2)), note]));
  for (const { view, card, key } of eachCard()) {
    const others = notes.get(key)?.slice(4) ?? [null, ""];
    notes.set(key, [ownerOf(view), card.id, card.name.trim(), card.muted, ...others]);
  }
  const lines = [...notes.values()].map(([key, id, name, muted, sameAs, quiet]) => [csvCell(key), id, csvCell(name), muted ? "yes" : "no", sameAs, csvCell(quiet)]);
  const table = [["key", "cluster", "name", "muted", "same_as", "quiet"], ...lines].map((line) => line.slice(data.hasOwnIds ? 0 : 1).join());
  return `\ufeff${table.join("\r\n")}\r\n`;
}

function markDownloaded() {
  for (const { card, key } of eachCard()) {
    if (fateOf(edits[key], card) !== "holds") continue;
    const sent = new Set(edits[key].sent).add(saying(card.name, card.muted, card.first));
    Object.assign(edits[key], { given: card.given, savedOver: givenNotes, sent: [...sent] });
  }
}

function followStore() {
  readEdits();
  showEdits();
}

export function startNames() {
  const isShared = data.keys && !data.hasOwnIds;
  for (const { card } of eachCard()) {
    card.first = isShared ? null : card.visits[0][0];
    card.given = saying(card.name, card.muted, card.first);
  }
  followStore();
  addEventListener("storage", followStore);
  byId("download").disabled = !data.notes;
  byId("download").onclick = () => {
    followStore();
    const href = URL.createObjectURL(new Blob([namesFile()], { type: "text/csv" }));
    make("a", { href, download: "names.csv" }).click();
    changeEdits(markDownloaded);
  };
  addEventListener("beforeunload", (event) => {
    if (!isStored && hasUnsaved) event.preventDefault();
  });
}
