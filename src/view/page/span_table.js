// The table of spans, with their percentiles, also for each value of a field.

import { ask } from "./api.js";
import { colourOf } from "./colours.js";
import { button, element, swatch, table, tableRow, titled, typedById } from "./dom.js";
import { counted, duration, number, visible } from "./format.js";
import { keepFilled, showTab } from "./panels.js";
import { choosing, goToSpan } from "./selection.js";
import { announce, chooseSpans, on, state } from "./state.js";
import { noSpans } from "./worst.js";

/** @import {Child} from "./dom.js" */
/** @import {Durations, Grouped, SpanStats} from "./types.js" */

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

/** @type {typeof COLUMNS[number][0]} */
let sortedBy = "total_ns";

/**
 * Names go up, and numbers down.
 * @template {Durations & {name: string, open?: number}} Row
 * @param {Row[]} rows
 */
function sorted(rows) {
  const key = sortedBy;
  return [...rows].sort((a, b) =>
    key === "name" ? a.name.localeCompare(b.name) : (b[key] ?? 0) - (a[key] ?? 0),
  );
}

/** Most traces have no span that never ended, and then the column would only take room. */
function hasOpen() {
  return state.spans.some(({ open }) => open > 0);
}

/** @param {typeof COLUMNS[number]} column */
function heading([key, text]) {
  const sort = () => {
    sortedBy = key;
    announce("groups");
  };
  return titled(button("link", sort, text), `Sort by ${text}`);
}

/**
 * @param {Durations} of
 * @param {() => void} goToSlowest
 * @returns {Child[]}
 */
function timeCells(of, goToSlowest) {
  if (of.count === 0) return Array(5).fill("–");
  const slowest = button("link", goToSlowest, duration(of.max_ns));
  slowest.title = "Go to the slowest";
  return [...[of.total_ns, of.p50_ns, of.p90_ns, of.p99_ns].map(duration), slowest];
}

/** @param {SpanStats} span */
function openCell({ open, oldest }) {
  if (!oldest) return "0";
  const cell = button("link unmatched", () => goToSpan(oldest), number(open));
  cell.title = `These never ended. Go to the oldest, which was open for ${duration(oldest.duration)}`;
  return cell;
}

/** @param {SpanStats} span */
function spanRow(span) {
  const { name, count, unmatched } = span;
  const counts = element("span", "", number(count));
  if (unmatched > 0) {
    counts.append(element("span", "unmatched", ` +${number(unmatched)}`));
    counts.title = `${number(unmatched)} begins or ends have no certain partner, and are left out`;
  }
  const choose = () => {
    chooseSpans(name);
    showTab("left", "histogram");
  };
  const goToSlowest = async () => {
    const tail = (await ask("histogram", { name }, choosing.restart())).buckets.at(-1);
    if (tail) await goToSpan({ name, ...tail.slowest });
  };
  const row = tableRow(
    titled(button("link name", choose, swatch(colourOf(name)), visible(name)), visible(name)),
    counts,
    ...timeCells(span, goToSlowest),
    ...(hasOpen() ? [openCell(span)] : []),
  );
  row.dataset.name = name;
  return row;
}

/** @param {Grouped} grouped */
function groupRows({ name, groups, others }) {
  const by = state.groupBy;
  const named = groups.map((group) => ({
    ...group,
    name: visible(group.label) || `no ${visible(by)}`,
  }));
  const rows = sorted(named).map((group) => {
    const wanted = { name, by, label: group.label, duration: group.max_ns };
    const goToSlowest = async () =>
      goToSpan(await ask("group_slowest", wanted, choosing.restart()));
    const label = titled(element("span", "", group.name), group.name);
    return tableRow(
      label,
      number(group.count),
      ...timeCells(group, goToSlowest),
      ...(hasOpen() ? [""] : []),
    );
  });
  if (others > 0) rows.push(tableRow(`${counted(others, "span")} with other values`));
  for (const row of rows) row.className = "group";
  return rows;
}

/** @param {AbortSignal} signal */
async function makeTable(signal) {
  if (state.spans.length === 0) return [noSpans()];
  const { groupBy: by, status } = state;
  const { grouped } = by && status.done ? await ask("groups", { by }, signal) : { grouped: [] };
  const rows = sorted(state.spans)
    .slice(0, MOST_ROWS)
    .flatMap((span) => {
      const own = grouped.find(({ name }) => name === span.name);
      return [spanRow(span), ...(own ? groupRows(own) : [])];
    });
  const columns = COLUMNS.filter(([key]) => hasOpen() || key !== "open");
  const made = table("", columns.map(heading), rows);
  const sortedHeading = made.rows[0].cells[columns.findIndex(([key]) => key === sortedBy)];
  if (sortedHeading) sortedHeading.ariaSort = sortedBy === "name" ? "ascending" : "descending";
  if (!status.done) made.createCaption().append("So far");
  else if (state.spans.length > MOST_ROWS)
    made.createCaption().append(`The first ${MOST_ROWS} of ${number(state.spans.length)} names`);
  return [made];
}

async function showFields() {
  const menu = typedById("group-by", HTMLSelectElement);
  if (menu.length === 1 && state.spans.length > 0 && state.status.done) {
    const { fields } = await ask("fields");
    const option = (/** @type {string} */ value) =>
      Object.assign(element("option", "", `By ${visible(value)}`), { value });
    menu.replaceChildren(menu.options[0], ...fields.map(option));
  }
  menu.value = state.groupBy;
}

export function startSpanTable() {
  const menu = typedById("group-by", HTMLSelectElement);
  menu.addEventListener("change", () => {
    state.groupBy = menu.value;
    announce("groups");
  });
  keepFilled("spans", ["spans", "groups"], makeTable);
  on(["spans", "groups"], showFields);
}
