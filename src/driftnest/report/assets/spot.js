// What a reader leaves behind on going elsewhere in the page, so that Back can bring it all again.

import { byId, extendLists, listLengths } from "report/shared.js";

const FIELDS = ["search", "order", "alert-order", "key-search"];

// Lists are drawn anew, so an element is known by its place under the nearest id.
function pathOf(element) {
  if (!element || element.id) return [element?.id];
  return [...pathOf(element.parentElement), [...(element.parentElement?.children ?? [])].indexOf(element)];
}

const elementAt = ([id, ...places]) => places.reduce((element, place) => element?.children[place], byId(id));

export function currentSpot() {
  return {
    fields: FIELDS.map((id) => byId(id).value),
    lengths: listLengths(),
    opened: [...document.querySelectorAll("details[open]")].map(pathOf),
    focus: pathOf(document.activeElement),
    scroll: scrollY,
  };
}

// This comes before the lists are drawn, and `returnTo` after.
export function restoreFields({ fields }) {
  FIELDS.forEach((id, place) => (byId(id).value = fields[place]));
}

export function returnTo({ lengths, opened, focus, scroll }) {
  extendLists(lengths);
  const open = new Set(opened.map(elementAt));
  for (const details of document.querySelectorAll("details")) details.open = open.has(details);
  elementAt(focus)?.focus({ preventScroll: true });
  scrollTo(0, scroll);
}
