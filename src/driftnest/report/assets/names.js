// The reader's names and mutes, and the file that `--names` reads.

import { goToCluster } from "report/address.js";
import { byId, cardOf, colored, counted, data, link, make, views } from "report/shared.js";

const STORE = `driftnest ${location.pathname} ${data.fingerprint}`;
const ownerOf = (view) => (data.hasOwnIds ? view.key : null);
const editKey = (view, card) => JSON.stringify([ownerOf(view), card.id]);
const givenNotes = JSON.stringify(data.notes);
const edits = {};
let isStored = true;

function store() {
  try {
    localStorage.setItem(STORE, JSON.stringify(edits));
  } catch {
    isStored = false;
  }
  const nUnsaved = Object.values(edits).filter((each) => !each.savedOver).length;
  if (nUnsaved) byId("names-hint").textContent = `${counted(nUnsaved, "change")} not yet downloaded.`;
  else if (Object.keys(edits).length) byId("names-hint").textContent = "Give the downloaded file to --names.";
}

// An edit holds only while the run says of its cluster what it said then, so the names file has the last word.
function restoreEdits() {
  let stored = {};
  try {
    stored = JSON.parse(localStorage.getItem(STORE)) ?? {};
  } catch {
    isStored = false;
  }
  for (const view of views) {
    for (const card of view.cards) {
      const isShared = data.keys && !data.hasOwnIds;
      card.given = JSON.stringify([card.name, card.muted, isShared ? null : card.visits[0][0]]);
      const own = stored[editKey(view, card)];
      if (own?.given !== card.given || (own.savedOver ?? givenNotes) !== givenNotes) continue;
      edits[editKey(view, card)] = own;
      Object.assign(card, { name: own.name, muted: own.muted });
    }
  }
  store();
}

function nameOf(view, id) {
  const name = cardOf(view, id)?.name;
  return name ? `${name} (${id})` : `Cluster ${id}`;
}

export function nameTag(view, id) {
  return make("span", { className: "name", rename: () => nameOf(view, id) }, nameOf(view, id));
}

export function clusterLink(view, id) {
  const element = cardOf(view, id) ? link("", () => goToCluster(view, id)) : make("span", {});
  element.classList.add("swatch");
  element.append(nameTag(view, id));
  return colored(element, id);
}

export function edit(view, card, change) {
  for (const each of views) if (ownerOf(each) === ownerOf(view)) Object.assign(cardOf(each, card.id) ?? {}, change);
  edits[editKey(view, card)] = { name: card.name, muted: card.muted, given: card.given };
  store();
  for (const tag of /** @type {NodeListOf<any>} */ (document.querySelectorAll(".name"))) tag.textContent = tag.rename();
  if ("muted" in change) dispatchEvent(new Event("mute"));
}

// A spreadsheet would run a cell that starts like a formula. `--names` takes the apostrophe off again.
const csvCell = (text) => `"${String(text).replace(/^[=+\-@\t\r]/, "'$&").replaceAll('"', '""')}"`;

function namesFile() {
  const notes = new Map(data.notes.map((note) => [JSON.stringify(note.slice(0, 2)), note]));
  for (const view of views) {
    for (const card of view.cards) {
      const others = notes.get(editKey(view, card))?.slice(4) ?? [null, ""];
      notes.set(editKey(view, card), [ownerOf(view), card.id, card.name.trim(), card.muted, ...others]);
    }
  }
  const lines = [...notes.values()].map(([key, id, name, muted, sameAs, quiet]) => [csvCell(key), id, csvCell(name), muted ? "yes" : "no", sameAs, csvCell(quiet)]);
  const table = [["key", "cluster", "name", "muted", "same_as", "quiet"], ...lines].map((line) => line.slice(data.hasOwnIds ? 0 : 1).join());
  return `\ufeff${table.join("\r\n")}\r\n`;
}

export function startNames() {
  restoreEdits();
  byId("download").onclick = () => {
    const href = URL.createObjectURL(new Blob([namesFile()], { type: "text/csv" }));
    make("a", { href, download: "names.csv" }).click();
    for (const each of Object.values(edits)) each.savedOver = givenNotes;
    store();
  };
  addEventListener("beforeunload", (event) => {
    if (!isStored && Object.values(edits).some((each) => !each.savedOver)) event.preventDefault();
  });
  if (!data.notes) {
    byId("download").disabled = true;
    byId("names-hint").textContent = "This run has more names than a page can hold. Use driftnest inspect --names.";
  }
}
