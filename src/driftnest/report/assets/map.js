// The rows, micro-clusters and links of one frame.

const MOST_TAGS = 40;

function unpack(text, Type) {
  const bytes = atob(text);
  const array = new Uint8Array(bytes.length);
  for (let place = 0; place < bytes.length; place++) array[place] = bytes.charCodeAt(place);
  return new Type(array.buffer);
}

function unpacked(map) {
  if (!map.starts) {
    map.labels = unpack(map.labels, map.labelBytes === 2 ? Uint16Array : Uint32Array);
    map.weights = unpack(map.weights, Uint8Array);
    map.links = unpack(map.links, Uint16Array);
    map.starts = [[0, 0, 0]];
    for (const sizes of map.sizes) map.starts.push(map.starts.at(-1).map((start, part) => start + sizes[part]));
  }
  return map;
}

function readerOf(axis) {
  axis.levels ??= unpack(axis.values, Uint16Array);
  return (point) => axis.low + (axis.span * axis.levels[point]) / 65535;
}

function placesIn(map, frame) {
  const [rowsBefore, ringsBefore, linksBefore] = map.starts[frame];
  const [nRows, nRings, nLinks] = map.sizes[frame];
  const first = rowsBefore + ringsBefore;
  const rings = indices(first + nRows, nRings);
  const links = indices(linksBefore, nLinks).map((link) => map.links.subarray(3 * link, 3 * link + 3));
  return { rows: indices(first, nRows), rings, links, weights: map.weights.subarray(ringsBefore) };
}

function middleOf(points, read) {
  return points.map(read).sort((a, b) => a - b)[points.length >> 1];
}

// Tags for the largest clusters, less any that would cover another.
function tagsFor(rows, idOf, axes, [readX, readY]) {
  const members = new Map();
  for (const point of rows) members.set(idOf(point), [...(members.get(idOf(point)) ?? []), point]);
  members.delete(-1);
  const rank = ([id, points]) => (id === state.picked ? Infinity : points.length);
  const { clientWidth, clientHeight } = byId("map");
  const tags = [];
  for (const [id, points] of [...members].sort((a, b) => rank(b) - rank(a))) {
    const [x, y] = [middleOf(points, readX), middleOf(points, readY)];
    const covers = (tag) =>
      (Math.abs(tag.x - x) / axes[0].span) * clientWidth < 34 && (Math.abs(tag.y - y) / axes[1].span) * clientHeight < 24;
    if (tags.length < MOST_TAGS && !tags.some(covers)) {
      const box = { bgcolor: "#ffffffd9", bordercolor: colorOf(id), borderwidth: id === state.picked ? 3 : 1 };
      tags.push({ x, y, text: `${id}`, showarrow: false, xshift: 14, yshift: 12, ...box });
    }
  }
  return tags;
}

function pathOf(map, id, readers) {
  const stops = indices(0, state.frame + 1)
    .map((frame) => placesIn(map, frame).rows.filter((point) => map.ids[map.labels[point]] === id))
    .filter((points) => points.length);
  const [x, y] = readers.map((read) => stops.map((points) => middleOf(points, read)));
  return { x, y, mode: "lines", line: { color: INK, width: 1 }, hoverinfo: "skip" };
}

function drawMap() {
  const map = unpacked(state.view.map);
  const axes = ["across", "up"].map((side) => map.axes[byId(side).selectedIndex]);
  const readers = axes.map(readerOf);
  const idOf = (point) => map.ids[map.labels[point]];
  const { rows, rings, links, weights } = placesIn(map, state.frame);
  const marks = (points, opacity, marker) => ({
    x: points.map(readers[0]),
    y: points.map(readers[1]),
    mode: "markers",
    customdata: points.map(idOf),
    text: points.map((point) => nameOf(idOf(point))),
    hovertemplate: "%{text}<br>%{x:.5~g}, %{y:.5~g}<extra></extra>",
    marker: {
      color: points.map((point) => colorOf(idOf(point))),
      opacity: points.map((point) => ((state.picked ?? idOf(point)) === idOf(point) ? opacity : opacity / 4)),
      ...marker,
    },
  });
  const lines = (joins, line) => {
    const ends = links.filter((link) => link[2] === joins).flatMap(([a, b]) => [rings[a], rings[b], null]);
    const [x, y] = readers.map((read) => ends.map((point) => (point === null ? null : read(point))));
    return { x, y, mode: "lines", line, hoverinfo: "skip" };
  };
  const traces = [
    byId("links").checked && lines(0, { color: "#d9dce0", width: 1, dash: "dot" }),
    byId("links").checked && lines(1, { color: "#58606a", width: 1 }),
    byId("rings").checked &&
      marks(rings, 0.35, { symbol: "circle-open", size: rings.map((_, ring) => 5 + weights[ring] / 20) }),
    marks(rows, 0.85, {
      size: rows.map((point) => (idOf(point) < 0 ? 4 : 6)),
      symbol: rows.map((point) => shapeOf(idOf(point))),
      line: { width: 0 },
    }),
    state.picked !== null && pathOf(map, state.picked, readers),
  ];
  const [xaxis, yaxis] = axes.map(({ low, span, isProjected }) => ({
    range: [low - 0.04 * span, low + 1.06 * span],
    showticklabels: !isProjected,
    zeroline: false,
    gridcolor: "#f0f1f3",
  }));
  byId("projected").hidden = !axes.some((axis) => axis.isProjected);
  return draw("map", traces.filter(Boolean), {
    xaxis,
    yaxis,
    annotations: tagsFor(rows, idOf, axes, readers),
    showlegend: false,
    margin: { l: axes[1].isProjected ? 4 : 48, r: 4, t: 6, b: 22 },
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom", // A finger must scroll the page.
    uirevision: [state.view.key, byId("across").selectedIndex, byId("up").selectedIndex].join(),
  });
}
