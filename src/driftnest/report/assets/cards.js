// What each cluster is.

import { go } from "report/address.js";
import { exampleRows } from "report/examples.js";
import { clusterLink, edit, followingEdits, nameTag } from "report/names.js";
import { alertsOf, byId, cardOf, colored, counted, data, link, make, pager, percent, state } from "report/shared.js";
import { bandOf, strip } from "report/timeline.js";
import { edgeOf, showLength, showMoment, showSpan } from "report/times.js";

const pageCards = pager("cards", "more-cards", 9, "cluster");
const MUTE_SCOPE = data.keys && !data.hasOwnIds ? " for all keys" : "";
const lastSeen = (card) => card.visits.at(-1)?.[1] ?? [-1];
const worstOf = (card) => Math.max(0, ...card.alerts.map((alert) => alert.severity));
const CARD_ORDERS = {
  size: (a, b) => Number(!a.visits.length) - Number(!b.visits.length) || b.nRows - a.nRows,
  severity: (a, b) => worstOf(b) - worstOf(a),
  latest: (a, b) => lastSeen(b)[0] - lastSeen(a)[0],
  id: (a, b) => a.id - b.id,
  visits: (a, b) => b.visits.length - a.visits.length,
  name: (a, b) => Number(!a.name) - Number(!b.name) || a.name.localeCompare(b.name),
};

// The model keeps a cluster long after its last row, so its own state does not say what goes on.
function statusOf(view, card) {
  if (card.isHere) return "still here";
  if (["merged", "forgotten"].includes(card.state)) return card.state;
  if (!card.visits.length) return "at other keys";
  return `not seen for ${showSpan(lastSeen(card), [view.edges.at(-1) - 1, view.times.at(-1)])}`;
}

// A number, alone or after "cluster", finds the cluster with that id. Otherwise, a card must hold every word.
function found(view, wanted) {
  const words = wanted.toLowerCase().split(/\s+/).filter(Boolean);
  const id = /^\s*(?:cluster)?\s*#?(\d+)\s*$/i.exec(wanted)?.[1];
  const exact = id && cardOf(view, Number(id));
  const textOf = (card) => ["cluster", card.name, statusOf(view, card), card.about, card.traits, card.oscillations, card.mainClass?.[0], card.examples.map((each) => each[2])].join(" ").toLowerCase();
  return exact ? [exact] : view.cards.filter((card) => words.every((word) => textOf(card).includes(word)));
}

function visitList({ visits, hasMoreVisits }) {
  const lines = visits.map(([first, last]) => make("p", {}, `${showMoment(first)}, for ${showLength(first, [last[0] + 1, last[1]])}`));
  return make("details", { className: "visits" }, make("summary", {}, hasMoreVisits ? `${visits.length} visits or more` : counted(visits.length, "visit")), lines);
}

function factsOf(view, card) {
  const trait = ([feature, value, elsewhere]) => make("div", {}, make("b", {}, feature), ` ${value} `, make("i", {}, `others ${elsewhere}`));
  const facts = {
    About: card.about && make("b", {}, card.about),
    Traits: card.traits.length > 0 && card.traits.map(trait),
    Rhythm: card.oscillations.length > 0 && card.oscillations.map((each) => make("div", {}, each)),
    Drift: card.drift && [make("b", {}, card.drift[0]), ` from ${card.drift[1]} to ${card.drift[2]}`],
    Size: counted(card.nRows, "row") + (card.visits.length ? ` (${percent(card.nRows / (view.edges.at(-1) - view.edges[0]))})` : " of other keys"),
    Seen: card.visits.length > 0 && [`${showMoment(card.visits[0][0])} to ${showMoment(lastSeen(card))}`, !card.isUnlabeled && visitList(card)],
    Labels: card.isUnlabeled && card.visits.length > 0 && "It was found after its rows had gone out.",
    Alerts: card.alerts.length > 0 && link(`${card.alerts.length}, of severity up to ${worstOf(card).toFixed(2)}`, () => go(view, { alertsOf: card.id })),
    Merged: card.mergedInto !== null && ["into ", clusterLink(view, card.mergedInto)],
    Class: card.mainClass && `${card.mainClass[0]} (${percent(card.mainClass[1])})`,
  };
  return Object.entries(facts).map(([name, fact]) => fact && [make("dt", {}, name), make("dd", {}, fact)]);
}

function cardElement(card) {
  const { view } = state;
  const name = make("input", { type: "text", maxLength: 200, placeholder: "Name it", ariaLabel: `Name of cluster ${card.id}` });
  const muted = make("input", { type: "checkbox", ariaLabel: `Mute cluster ${card.id}${MUTE_SCOPE}` });
  followingEdits(name, () => {
    if (name.value.trim() !== card.name.trim()) name.value = card.name; // Typing a space must not move the cursor.
  });
  followingEdits(muted, () => (muted.checked = card.muted));
  name.oninput = () => edit(view, card, { name: name.value });
  muted.onchange = () => edit(view, card, { muted: muted.checked });
  const article = make(
    "article",
    { id: `cluster-${card.id}`, tabIndex: -1, className: card.id === state.picked ? "picked" : "" },
    make("div", { className: "controls" }, make("h3", { className: "swatch" }, nameTag(view, card.id)), view.map && !card.isUnlabeled && link("Map", () => go(view, { map: card.id })), make("span", { className: card.isHere ? "state here" : "state" }, statusOf(view, card))),
    strip(view, bandOf(view, card)),
    make("dl", {}, factsOf(view, card)),
    make("p", { className: "controls" }, name, make("label", {}, muted, ` Mute${MUTE_SCOPE}`)),
    exampleRows(card.examples, true),
  );
  return colored(article, card.id);
}

export function listCards(needed = null) {
  const { view } = state;
  const alerts = alertsOf(view);
  for (const card of view.cards) card.alerts ??= alerts.filter((alert) => alert.cluster === card.id);
  const cards = found(view, byId("search").value).toSorted(CARD_ORDERS[byId("order").value]);
  const nClustered = view.edges.at(-1) - view.edges[0] - view.noise.reduce((a, b) => a + b);
  const nOthers = nClustered - view.cards.reduce((sum, card) => sum + (card.isUnlabeled ? 0 : card.nRows), 0);
  const bound = nOthers > 0 ? `; ${counted(nOthers, "row")} lie in smaller ones that have no card` : "";
  byId("cluster-count").textContent = `${cards.length < view.cards.length ? `${cards.length} of ` : ""}${view.cards.length || "none"}${bound}`;
  byId("partial").textContent = view.edges[0] ? `This page follows the stream from ${showMoment(edgeOf(view, 0))} on.` : "";
  const ifEmpty = view.cards.length ? "No cluster matches the search." : "No cluster has formed.";
  pageCards(cards, cardElement, { nAtLeast: cards.findIndex((card) => card.id === needed) + 1, ifEmpty });
}
