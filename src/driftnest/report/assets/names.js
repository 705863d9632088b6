// The reader's names and mutes, and the file that `--names` reads.

const STORE = `driftnest ${location.pathname}`;
// A later run may give the same id to another cluster, so an edit also holds the cluster's first row.
const editKey = (view, card) => JSON.stringify([view.key, card.id, card.visits[0][0][0]]);
const edits = {};

// They outlast a reload, unless the browser forbids storage.
function withStorage(use) {
  try {
    use(sessionStorage);
  } catch {}
}

function restoreEdits() {
  withStorage((storage) => Object.assign(edits, JSON.parse(storage.getItem(STORE))));
  for (const view of views) for (const card of view.cards) Object.assign(card, edits[editKey(view, card)]);
}

function nameOf(view, id) {
  const name = cardOf(view, id)?.name;
  return name ? `${name} (${id})` : `Cluster ${id}`;
}

function nameTag(view, id) {
  return make("span", { className: "name", rename: () => nameOf(view, id) }, nameOf(view, id));
}

function edit(view, card, change) {
  Object.assign(card, change);
  edits[editKey(view, card)] = { name: card.name, muted: card.muted };
  withStorage((storage) => storage.setItem(STORE, JSON.stringify(edits)));
  for (const tag of document.querySelectorAll(".name")) tag.textContent = tag.rename();
  if ("muted" in change) listAlerts();
}

// A spreadsheet would run a cell that starts like a formula. `--names` takes the apostrophe off again.
const csvCell = (text) => `"${String(text).replace(/^[=+\-@\t\r]/, "'$&").replaceAll('"', '""')}"`;

function namesFile() {
  const shown = views.flatMap((view) => view.cards.map((card) => [view.key, card.id, card.name.trim(), card.muted]));
  const notes = new Map([...data.notes, ...shown].map((note) => [JSON.stringify(note.slice(0, 2)), note]));
  const lines = [...notes.values()].map(([key, id, name, muted]) => [csvCell(key), id, csvCell(name), muted ? "yes" : "no"]);
  const table = [["key", "cluster", "name", "muted"], ...lines].map((line) => line.slice(data.keys ? 0 : 1).join());
  return `\ufeff${table.join("\r\n")}\r\n`;
}

function startNames() {
  restoreEdits();
  byId("download").onclick = () => {
    const href = URL.createObjectURL(new Blob([namesFile()], { type: "text/csv" }));
    make("a", { href, download: "names.csv" }).click();
  };
  if (!data.notes) {
    byId("download").disabled = true;
    byId("names-hint").textContent = "This run has more names than a page can hold. Use driftnest inspect --names.";
  }
}
