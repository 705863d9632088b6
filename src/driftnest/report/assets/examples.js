// Whole input rows.

import { data, make, spelled } from "report/shared.js";

const FEW_COLUMNS = 10;
// In characters: what fits beside the others on a small phone.
const LONGEST_NAME = 11;
const LONGEST_CELL = 7;

function quoted([row, header, cells]) {
  const names = data.headers[header];
  const others = names.flatMap((name, place) => (name === data.textColumn ? [] : `${name}: ${cells[place]}`));
  const source = [...(row === null ? [] : [`row ${spelled(row)}`]), ...others].join(" · ");
  return make("p", {}, cells[names.indexOf(data.textColumn)], " ", make("small", {}, source));
}

// On a narrow card, a long name or cell gets the whole width, so that nothing is cut or has to be scrolled to.
function line(name, cells) {
  const className = cells.some((cell) => cell?.length > LONGEST_CELL) ? "long-cells" : name.length > LONGEST_NAME ? "long-name" : "";
  const parts = name.split(/(?<=[_./])/).map((part) => [part, make("wbr", {})]);
  return make("tr", { className }, make("th", { scope: "row" }, parts), cells.map((cell) => make("td", {}, cell)));
}

// Rows stand side by side, so that any number of columns fits a narrow screen.
function tabled(examples) {
  const rows = examples.map(([, header, cells]) => new Map(data.headers[header].map((name, place) => [name, cells[place]])));
  const names = [...new Set(rows.flatMap((row) => [...row.keys()]))];
  const numbers = examples[0][0] !== null && line("row", examples.map(([row]) => spelled(row)));
  return make("table", {}, numbers, names.map((name) => line(name, rows.map((row) => row.get(name)))));
}

export function exampleRows(examples, opensIfSmall) {
  if (!examples.length) return null;
  const open = opensIfSmall && data.headers[examples[0][1]].length <= FEW_COLUMNS;
  return make("details", { open }, make("summary", {}, "Example rows"), data.textColumn === null ? tabled(examples) : examples.map(quoted));
}
