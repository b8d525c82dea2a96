// What `weft compare` finds: between some spans and the rest, or between two recordings.

import { ask } from "./api.js";
import { colourOf } from "./colours.js";
import { button, element, hint, swatch, table, tableRow, titled } from "./dom.js";
import { capitalised, counted, duration, fieldValue, number, percent, visible } from "./format.js";
import { keepFilled, openTab, showTab } from "./panels.js";
import { regionOf, regionText } from "./region.js";
import { goToSpan } from "./selection.js";
import { announce, chooseSpans, chosenSpans, on, state } from "./state.js";
import { noSpans } from "./worst.js";

/** @import {BothTimes, Comparison, Findings} from "./types.js" */

const MOST_ROWS = 6;
const DOUBTS = new Map([
  ["one_sided", "only one of the recordings has these spans"],
  ["too_few", "there are too few spans"],
  ["losses", "events were lost, and losses hide long spans most"],
  ["noise", "the noise could hide a large change"],
  [
    "contention",
    "the difference is in waiting for a CPU, so the machine may only have been busier",
  ],
]);

/** @param {string} part Such as "0.25", for a quarter more. */
function growth(part) {
  const value = Number(part);
  return value >= 9
    ? `×${Math.round(1 + value)}`
    : `${value < 0 ? "" : "+"}${Math.round(100 * value)}%`;
}

/** @param {Findings} found */
function changeTexts({ changes = [] }) {
  return changes.map(
    ({ of, change, low, high }) => `${of} ${growth(change)} (${growth(low)} to ${growth(high)})`,
  );
}

/**
 * @param {Findings} found
 * @param {Findings["parts"][0]} part
 */
function partName({ name }, part) {
  if (part.state) return capitalised(part.state);
  if (part.span !== undefined)
    return part.span === name ? "In no inner span" : `Span ${visible(part.span)}`;
  return `${part.on_cpu ? "Running in" : "Waiting in"} ${visible(part.function ?? "")}`;
}

/**
 * @param {Findings} found
 * @param {string[]} sides
 */
function fieldTable({ fields, grows = [] }, sides) {
  const share = (/** @type {string} */ part, /** @type {string} */ ns) =>
    percent(Number(part)) + (Number(part) > 0 ? `, mean ${duration(Number(ns))}` : "");
  const rows = [
    ...fields.map(({ values, before_share, after_share, before_ns, after_ns }) =>
      tableRow(
        Object.entries(values)
          .map(([name, value]) => `${visible(name)}=${fieldValue(value)}`)
          .join(" "),
        share(before_share, before_ns),
        share(after_share, after_ns),
      ),
    ),
    ...grows.map(({ field, before_p50, after_p50 }) =>
      tableRow(
        `A larger ${visible(field)} (medians)`,
        ...[before_p50, after_p50].map((one) => number(Number(one))),
      ),
    ),
  ];
  return rows.length > 0 ? table("fields", ["Spans with", ...sides], rows.slice(0, MOST_ROWS)) : "";
}

/**
 * @param {Comparison} comparison
 * @param {string[]} sides
 */
function timeTable({ found, causes }, sides) {
  const row = (/** @type {string} */ name, /** @type {BothTimes} */ times) => {
    const [before, after] = [Number(times.before_ns), Number(times.after_ns)];
    return tableRow(
      name,
      duration(before),
      duration(after),
      `${after < before ? "" : "+"}${duration(after - before)}`,
    );
  };
  const [before_ns, after_ns] = [found.before, found.after].map((side) =>
    String(Number(side.total_ns) / Number(side.count)),
  );
  if (before_ns === "NaN" || after_ns === "NaN") return "";
  // Each group divides the same time in its own way.
  const group = (/** @type {string} */ title, /** @type {Node[]} */ rows) =>
    rows.length > 0 ? [tableRow(element("strong", "", title), "", "", ""), ...rows] : [];
  const parts = (/** @type {"function" | "span" | "state"} */ key) =>
    found.parts
      .slice(0, MOST_ROWS)
      .filter((part) => part[key] !== undefined)
      .map((part) => row(partName(found, part), part));
  const causeRows = found.causes
    .slice(0, MOST_ROWS / 2)
    .map((cause, index) => row(capitalised(causes[index]), cause));
  return table(
    "times",
    ["Mean time of a span", ...sides, "Difference"],
    [
      row("All", { before_ns, after_ns }),
      ...group("By function", parts("function")),
      ...group("By inner span", parts("span")),
      ...group("By state", parts("state")),
      ...group("By cause", causeRows),
    ],
  );
}

/**
 * @param {Comparison} comparison
 * @param {string} title
 * @param {string[]} sentences
 * @param {string[]} sides
 */
function describe(comparison, title, sentences, sides) {
  const { found, example } = comparison;
  if (found.reason)
    sentences.push(`weft cannot tell for sure: ${DOUBTS.get(found.reason) ?? found.reason}.`);
  return [
    example ? button("link whole", () => goToSpan(example), "Go to an example") : "",
    element("h3", "", title),
    element("p", "sentence", sentences.join(" ")),
    fieldTable(found, sides),
    timeTable(comparison, sides),
  ];
}

/**
 * @param {string} name
 * @param {AbortSignal} signal
 */
async function ofRegion(name, signal) {
  const region = await regionOf(name, signal);
  const comparison = await ask("region", { name, ...region }, signal);
  const { before, after, fields, grows = [], reason } = comparison.found;
  const sentences = [
    `${comparison.exact ? "" : "About "}${counted(Number(after.count), "span")}, against the other ${number(Number(before.count))}.`,
  ];
  if (!reason && fields.length + grows.length === 0) sentences.push("No field sets them apart.");
  return describe(comparison, `${visible(name)} ${regionText(region)}`, sentences, [
    "The rest",
    "These",
  ]);
}

/** @param {Findings} found */
function verdictOf({ verdict, newly_hangs }) {
  return newly_hangs ? "hangs" : verdict;
}

/** @param {AbortSignal} signal */
async function ofChange(signal) {
  const { changes } = await ask("changes", {}, signal);
  const change = changes.find(({ found }) => found.name === state.spanName) ?? changes.at(0);
  if (!change) return [noSpans()];
  const texts = changeTexts(change.found);
  const sentences = texts.length > 0 ? [`With 99% intervals: ${texts.join(", ")}.`] : [];
  const title = `${visible(change.found.name)}: ${verdictOf(change.found)}`;
  const whole = element(
    "details",
    "",
    element("summary", "", "As weft compare prints it"),
    element("pre", "", change.text ?? ""),
  );
  return [...describe(change, title, sentences, ["Before", "Now"]), whole];
}

/** @param {AbortSignal} signal */
function makeComparison(signal) {
  if (!state.status.done) return [hint("Comparisons follow when all is read.")];
  if (openTab("left") === "changes") return ofChange(signal);
  const spans = chosenSpans();
  return spans?.count ? ofRegion(spans.name, signal) : [noSpans()];
}

/**
 * @param {Findings["before"]} side
 * @param {string} [measure]
 */
function measureOf({ count, total_ns, p50_ns, p90_ns }, measure) {
  if (count === "0") return "–";
  return duration(
    measure === "mean"
      ? Number(total_ns) / Number(count)
      : Number(measure === "p90" ? p90_ns : p50_ns),
  );
}

/** @param {Comparison} change */
function changeRow({ found }) {
  const choose = () => {
    chooseSpans(found.name);
    showTab("right", "compare");
  };
  const name = visible(found.name);
  const verdict = verdictOf(found);
  const row = tableRow(
    titled(button("link name", choose, swatch(colourOf(found.name)), name), name),
    element("span", `verdict ${verdict.replace(" ", "-")}`, capitalised(verdict)),
    changeTexts(found).at(0)?.replace(/ \(.*/, "") ?? "–",
    ...[found.before, found.after].map((side) => measureOf(side, found.changes?.at(0)?.of)),
  );
  row.ariaCurrent = String(found.name === state.spanName);
  return row;
}

/** @param {AbortSignal} signal */
async function makeChanges(signal) {
  if (!state.status.done) return [hint("The comparison follows when all is read.")];
  const { changes } = await ask("changes", {}, signal);
  if (changes.length === 0) return [noSpans()];
  const made = table("", ["Name", "Verdict", "Change", "Before", "Now"], changes.map(changeRow));
  made.createCaption().append(`Against ${visible(state.status.before ?? "")}`);
  return [made];
}

export function startComparisons() {
  keepFilled("changes", ["spans", "span"], makeChanges);
  keepFilled("compare", ["spans", "span", "region"], makeComparison);
  let wasOfChanges = false;
  on(["tabs", "status"], () => {
    if (wasOfChanges === (openTab("left") === "changes")) return;
    wasOfChanges = !wasOfChanges;
    announce("span");
  });
}
