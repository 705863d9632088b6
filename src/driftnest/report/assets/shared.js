// The data, what the reader has chosen, and the look of every chart.
// Plotly reads tags in its text, so names from the input never reach it.

const byId = (id) => document.getElementById(id);
const { views, looks } = JSON.parse(byId("data").textContent);
const state = { view: views[0], frame: 0, picked: null, showsAllLanes: false, showsAllCards: false };

const INK = "#1d2329";
const colorOf = (id) => (id < 0 ? looks.noise : looks.colors[id % looks.colors.length]);
const shapeOf = (id) => looks.shapes[Math.max(id, 0) % looks.shapes.length];
const nameOf = (id) => (id < 0 ? "noise" : `cluster ${id}`);
const spelled = (number) => number.toLocaleString("en-US");
const indices = (start, count) => Array.from({ length: count }, (_, step) => start + step);

function describe({ kind, cluster, related }) {
  const others = related.join(", ");
  const deeds = { birth: "is born", death: "dies", return: "returns", split: "splits off", merge: "absorbs" };
  return `cluster ${cluster} ${deeds[kind]} ${others}`.trim();
}

function draw(id, traces, layout) {
  const shared = { font: { family: "system-ui, sans-serif", size: 11, color: INK }, hovermode: "closest" };
  return Plotly.react(id, traces, { ...shared, ...layout }, { displayModeBar: false, responsive: true });
}
