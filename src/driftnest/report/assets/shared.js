// The data, what the reader has chosen, and the tools that every section uses.
// Text from the input only ever becomes a text node. Plotly reads tags in its text, so none of it goes there.

/** @type {(id: string) => any} */
export const byId = (id) => document.getElementById(id);
export const data = JSON.parse(byId("data").textContent);
export const { views, looks } = data;
export const viewOf = new Map(views.map((view) => [view.key, view]));
export const state = { view: views[0], hasChosenKey: false, picked: null, alertsOf: null, alert: null, followed: null, frame: 0, range: null };
export const darkness = matchMedia("(prefers-color-scheme: dark)");
const hasFinger = matchMedia("(pointer: coarse)").matches; // A finger must scroll the page, not zoom.

// The place of a cluster by size. Keys that share their ids share their looks too.
const ranks = new Map();
export function rankOf(id, view = state.view) {
  const owner = data.hasOwnIds ? view : null;
  if (!ranks.has(owner)) {
    const sizes = new Map();
    for (const card of (owner ? [owner] : views).flatMap((each) => each.cards)) sizes.set(card.id, (sizes.get(card.id) ?? 0) + (card.isUnlabeled ? 0 : card.nRows));
    ranks.set(owner, new Map([...sizes].sort((a, b) => b[1] - a[1]).map(([each], rank) => [each, rank])));
  }
  return ranks.get(owner).get(id) ?? ranks.get(owner).size + id;
}

// Colors repeat after nine ranks and shapes after seven, so together they tell the 63 largest apart.
const GLYPHS = { circle: "●", square: "■", "triangle-up": "▲", diamond: "◆", cross: "✚", "triangle-down": "▼", x: "✖" };
export const tint = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
export const colorOf = (id, view = state.view) => (id < 0 ? "#8a9099" : (darkness.matches ? looks.darkColors : looks.colors)[rankOf(id, view) % looks.colors.length]);
export const shapeOf = (id, view = state.view) => looks.shapes[id < 0 ? 0 : rankOf(id, view) % looks.shapes.length];
export const plainName = (id) => (id < 0 ? "noise" : `cluster ${id}`);
export const spelled = (number) => number.toLocaleString("en-US");
export const counted = (number, noun) => `${spelled(number)} ${noun}${number === 1 ? "" : "s"}`;
export const percent = (share) => `${(100 * share).toFixed(share < 0.1 ? 1 : 0)}%`;
export const indices = (start, count) => Array.from({ length: count }, (_, step) => start + step);
export const cardOf = (view, id) => view?.cards[view.ids.indexOf(id)];
export const isAbout = (alert, view) => alert.key === view.key || alert.keys.includes(view.key);
export const alertsOf = (view) => data.alerts.filter((alert) => isAbout(alert, view));

/** @returns {any} */
export function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

export function colored(element, id, view = state.view) {
  element.style.setProperty("--own", colorOf(id, view));
  element.style.setProperty("--shape", `"${GLYPHS[shapeOf(id, view)]}"`);
  return element;
}

export const link = (text, onclick) => make("button", { className: "link", onclick }, text);

const extenders = new Map(); // For each list, the function that shows more of its items.
export const listLengths = () => [...extenders.keys()].map((id) => [id, byId(id).children.length]);
export const extendLists = (lengths) => lengths.forEach(([id, count]) => extenders.get(id)?.(count));

// A list that shows its first items, and more on request. The focus moves on to the first new one.
export function pager(listId, buttonId, nAtFirst, noun) {
  const [list, button] = [byId(listId), byId(buttonId)];
  const message = make("p", { className: "empty", role: "status" });
  button.before(message);
  return (items, render, { nAtLeast = 0, ifEmpty = "" } = {}) => {
    const extend = (count) => {
      list.append(...items.slice(list.children.length, count).map(render));
      button.hidden = list.children.length >= items.length;
      button.textContent = `Show more (${counted(items.length - list.children.length, noun)} left)`;
    };
    button.onclick = () => {
      const nShown = list.children.length;
      extend(3 * nShown);
      const first = list.children[nShown];
      (first.querySelector("button, input, summary") ?? first).focus();
    };
    extenders.set(listId, extend);
    message.textContent = items.length ? "" : ifEmpty;
    list.replaceChildren();
    extend(Math.max(nAtFirst, nAtLeast));
  };
}

export function unpack(text, Type) {
  return new Type(Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)).buffer);
}

export function draw(target, traces, layout) {
  const axes = ["xaxis", "yaxis"].map((name) => [name, { zeroline: false, gridcolor: tint("grid"), ...layout[name] }]);
  const shared = {
    font: { family: "system-ui, sans-serif", size: 11, color: tint("ink") },
    paper_bgcolor: tint("paper"),
    plot_bgcolor: tint("paper"),
    hovermode: "closest",
    showlegend: false,
    dragmode: hasFinger ? false : "zoom",
  };
  const options = { displayModeBar: false, responsive: true, showTips: false };
  return Plotly.react(target, traces, { ...shared, ...layout, ...Object.fromEntries(axes) }, options);
}

export function showSection(id, isShown) {
  byId(id).hidden = byId(`to-${id}`).hidden = !isShown;
}

export function scrollToSection(id) {
  byId(id).tabIndex = -1;
  byId(id).focus({ preventScroll: true });
  byId(id).scrollIntoView();
}
