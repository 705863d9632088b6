// A moment is a row and its time. The page speaks in times if the run had them, and else in rows.

const isTimed = data.spelling !== null;
const isDated = isTimed && data.spelling !== "number";
const placeOf = (moment) => moment[isTimed ? 1 : 0];
const edgeOf = (view, frame) => [view.edges[frame], view.times[frame]];
const extentOf = (view) => [0, view.noise.length].map((frame) => placeOf(edgeOf(view, frame)));

const isoOf = (seconds) => new Date(Math.round(seconds * 1000)).toISOString().replace("T", " ").replace("Z", "");
const plotted = (place) => (isDated ? isoOf(place) : place);
const unplotted = (value) => (isDated ? Date.parse(`${value.replace(" ", "T")}${value.length > 10 ? "Z" : ""}`) / 1000 : value);

function showPlace(place) {
  if (isDated) return isoOf(place).replace(/(:00)?\.\d+$/, "");
  return isTimed ? `time ${Number(place.toPrecision(13))}` : `row ${spelled(Math.round(place))}`;
}

const showMoment = (moment) => showPlace(placeOf(moment));

function showLength(start, end) {
  const [rows, span] = [counted(end[0] - start[0], "row"), end[1] - start[1]];
  if (!isDated) return isTimed ? `${Number(span.toPrecision(4))} units of time (${rows})` : rows;
  const units = [["day", 86400], ["hour", 3600], ["minute", 60], ["second", 1]];
  const [name, seconds] = units.find((unit) => span >= 2 * unit[1]) ?? units.at(-1);
  return `${counted(Number((span / seconds).toFixed(span < 10 * seconds ? 1 : 0)), name)} (${rows})`;
}

// Where a place lies along a view, from 0 to 1.
function shareAlong(view, place) {
  const [first, last] = extentOf(view);
  return Math.min(Math.max((place - first) / (last - first || 1), 0), 1);
}

function timeAxis(range) {
  return { type: isDated ? "date" : "linear", range: range.map(plotted) };
}
