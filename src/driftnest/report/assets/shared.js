// The data, what the reader has chosen, and the tools that every section uses.
// Text from the input only ever becomes a text node. Plotly reads tags in its text, so none of it goes there.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const { views, looks } = data;
const viewOf = new Map(views.map((view) => [view.key, view]));
const state = { view: views[0], picked: null, followed: null, frame: 0, range: null };
const darkness = matchMedia("(prefers-color-scheme: dark)");
const hasFinger = matchMedia("(pointer: coarse)").matches; // A finger must scroll the page, not zoom.

const tint = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const colorOf = (id) => (id < 0 ? "#8a9099" : (darkness.matches ? looks.darkColors : looks.colors)[id % looks.colors.length]);
const shapeOf = (id) => looks.shapes[Math.max(id, 0) % looks.shapes.length];
const plainName = (id) => (id < 0 ? "noise" : `cluster ${id}`);
const spelled = (number) => number.toLocaleString("en-US");
const counted = (number, noun) => `${spelled(number)} ${noun}${number === 1 ? "" : "s"}`;
const percent = (share) => `${(100 * share).toFixed(share < 0.1 ? 1 : 0)}%`;
const indices = (start, count) => Array.from({ length: count }, (_, step) => start + step);
const cardOf = (view, id) => view?.cards[view.ids.indexOf(id)];
const alertsOf = (view) => data.alerts.filter((alert) => alert.key === view.key);

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

function colored(element, id) {
  element.style.setProperty("--own", colorOf(id));
  return element;
}

const link = (text, onclick) => make("button", { className: "link", onclick }, text);

function clusterLink(view, id) {
  const element = cardOf(view, id) ? link("", () => goToCluster(view, id)) : make("span", {});
  element.classList.add("swatch");
  element.append(nameTag(view, id));
  return colored(element, id);
}

// A list that shows its first items, and more on request. The focus moves on to the first new one.
function pager(listId, buttonId, nAtFirst, noun) {
  const [list, button] = [byId(listId), byId(buttonId)];
  return (items, render, nAtLeast = 0) => {
    const extend = (count) => {
      list.append(...items.slice(list.children.length, count).map(render));
      button.hidden = count >= items.length;
      button.textContent = `Show more (${counted(items.length - list.children.length, noun)} left)`;
    };
    button.onclick = () => {
      const nShown = list.children.length;
      extend(3 * nShown);
      const first = list.children[nShown];
      (first.querySelector("button, input, summary") ?? first).focus();
    };
    list.replaceChildren();
    extend(Math.max(nAtFirst, nAtLeast));
  };
}

function unpack(text, Type) {
  return new Type(Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)).buffer);
}

function readerOf(axis) {
  axis.levels ??= unpack(axis.values, Uint16Array);
  return (point) => axis.low + (axis.span * axis.levels[point]) / 65535;
}

function draw(target, traces, layout) {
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

function leadToClusters(chart) {
  chart.on("plotly_click", ({ points }) => goToCluster(state.view, points[0].customdata));
}

function scrollToSection(id) {
  byId(id).tabIndex = -1;
  byId(id).focus({ preventScroll: true });
  byId(id).scrollIntoView();
}
