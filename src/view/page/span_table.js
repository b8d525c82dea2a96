// The table of spans, with their percentiles.

import { ask } from "./api.js";
import { colourOf } from "./colours.js";
import { button, byId, element, hint, swatch, tableRow } from "./dom.js";
import { duration, number, visible } from "./format.js";
import { goToSlowest, showHistogram } from "./histogram.js";
import { announce, on, state } from "./state.js";

/** @import {SpanStats} from "./types.js" */

const MOST_ROWS = 500;
const COLUMNS = /** @type {const} */ ([
  ["name", "Name"],
  ["count", "Count"],
  ["total_ns", "Total"],
  ["p50_ns", "p50"],
  ["p90_ns", "p90"],
  ["p99_ns", "p99"],
  ["max_ns", "Max"],
  ["open", "Open"],
]);

/** @type {SpanStats[]} */
let spans = [];
/** @type {keyof SpanStats} */
let sortedBy = "total_ns";

/** Names go up, and numbers down. */
function sorted() {
  const key = sortedBy;
  return [...spans].sort((a, b) =>
    key === "name" ? a.name.localeCompare(b.name) : (b[key] ?? 0) - (a[key] ?? 0),
  );
}

/** Most traces have no span that never ended, and then the column would only take room. */
function hasOpen() {
  return spans.some(({ open }) => open > 0);
}

/** @param {SpanStats} span */
function openCount({ open, oldest_open_ns: age }) {
  const cell = element("span", open > 0 ? "unmatched" : "", number(open));
  if (age !== undefined) cell.title = `These never ended. The oldest was open for ${duration(age)}`;
  return cell;
}

/** @param {string} name */
function choose(name) {
  state.spanName = name;
  announce("span");
}

/** @param {typeof COLUMNS[number]} column */
function heading([key, text]) {
  const sort = () => {
    sortedBy = key;
    showTable();
  };
  const cell = element("th", "", button("link", sort, text));
  if (key === sortedBy) cell.ariaSort = key === "name" ? "ascending" : "descending";
  return cell;
}

/**
 * @param {SpanStats} span
 * @param {boolean} withOpen
 */
function makeRow(span, withOpen) {
  const { name, count, unmatched } = span;
  const slowest = button("link", () => goToSlowest(name), count > 0 ? duration(span.max_ns) : "");
  slowest.title = "Go to the slowest";
  const counts = element("span", "", number(count));
  if (unmatched > 0) {
    counts.append(element("span", "unmatched", ` +${number(unmatched)}`));
    counts.title = `${number(unmatched)} begins or ends have no certain partner, and are left out`;
  }
  const row = tableRow(
    button("link", () => choose(name), swatch(colourOf(name)), visible(name)),
    counts,
    ...[span.total_ns, span.p50_ns, span.p90_ns, span.p99_ns].map((ns) =>
      count > 0 ? duration(ns) : "–",
    ),
    count > 0 ? slowest : "–",
    ...(withOpen ? [openCount(span)] : []),
  );
  row.title = visible(name);
  row.dataset.name = name;
  row.addEventListener("click", () => choose(name));
  return row;
}

function showChosen() {
  const chosen = spans.find(({ name }) => name === state.spanName) ?? sorted().at(0);
  for (const row of byId("spans-body").querySelectorAll("tr")) {
    row.ariaCurrent = String(chosen !== undefined && row.dataset.name === chosen.name);
  }
  showHistogram(chosen);
}

function showTable() {
  const { done } = state.status;
  const cut =
    spans.length > MOST_ROWS ? `the first ${MOST_ROWS} of ${number(spans.length)} names` : "";
  byId("spans-note").textContent = done ? cut : "so far";
  const withOpen = hasOpen();
  const columns = COLUMNS.filter(([key]) => withOpen || key !== "open");
  const rows = sorted().slice(0, MOST_ROWS);
  const table = element(
    "table",
    "",
    element("thead", "", element("tr", "", ...columns.map(heading))),
    element("tbody", "", ...rows.map((span) => makeRow(span, withOpen))),
  );
  byId("panels").classList.toggle("spanless", done && spans.length === 0);
  const none = done ? "This trace has no spans. WEFT_SPAN in a program makes one." : "None so far.";
  byId("spans-body").replaceChildren(spans.length > 0 ? table : hint(none));
  showChosen();
}

export async function loadSpans() {
  ({ spans } = await ask("spans"));
  showTable();
}

export function startSpanTable() {
  on(["span"], showChosen);
}
