// The selected span's way through threads, queues and machines, as bars under one another.

import { colourOf } from "./colours.js";
import { button, element, hint, table, tableRow } from "./dom.js";
import { duration, trackName, visible } from "./format.js";
import { follow, highlight, linked } from "./links.js";
import { keepFilled } from "./panels.js";
import { machines, state } from "./state.js";

/** @import {Child} from "./dom.js" */
/** @import {Interval} from "./state.js" */
/** @import {Answer, Item, Wakeup} from "./types.js" */

const MOST_ROWS = 200;
const WAITS = { queued: "Queued", network: "On the network", unrecorded: "Not recorded" };

/** @param {Answer} answer */
function stepsOf({ why, path }) {
  return path.map((step, index) => ({ ...why.path[index], ...step }));
}

/**
 * Where the request went from one thread to another, for the timeline's arrows.
 * @param {Answer} answer
 * @param {Item} span
 */
export function hopsOf(answer, span) {
  /** @type {Wakeup[]} */
  const hops = [];
  const steps = stepsOf(answer);
  /** The thread that has the request at each depth of calls. */
  const holders = [span.thread];
  let handedOver = span.begin;
  steps.forEach(({ kind, depth, track, from, to }, index) => {
    if (kind in WAITS || track === undefined) return;
    const giver = holders[Math.max(depth - 1, 0)];
    holders[depth] = track;
    const sent =
      depth === 0 ? handedOver : waitsAround(steps.slice(0, index).reverse(), depth, "from", from);
    if (depth === 0) handedOver = to;
    if (giver === undefined || giver === track) return;
    hops.push({ time: sent, from: giver, to: track, runs_at: from });
    const after = steps
      .slice(index + 1)
      .filter((step) => step.depth <= depth)
      .slice(0, 1);
    if (depth > 0)
      hops.push({ time: to, from: track, to: giver, runs_at: waitsAround(after, depth, "to", to) });
  });
  return hops;
}

/**
 * The far edge of the waits that lead away from a call's work, with no time between them.
 * @param {ReturnType<typeof stepsOf>} steps The nearest first.
 * @param {number} depth
 * @param {"from" | "to"} edge
 * @param {number} time The work's own edge.
 */
function waitsAround(steps, depth, edge, time) {
  for (const step of steps) {
    if (
      step.depth !== depth ||
      !(step.kind in WAITS) ||
      step[edge === "from" ? "to" : "from"] !== time
    )
      break;
    time = step[edge];
  }
  return time;
}

/**
 * @param {Answer} answer
 * @param {Interval & {track?: number, depth: number, host?: string}} part
 * @param {{name: string, colour?: string, show: () => void, words: Child[]}} look A wait has no colour.
 */
function makeRow({ place }, { from, to, track, depth, host }, { name, colour, show, words }) {
  const thread = state.tracks.get(track ?? -1);
  const machine = host || state.tracks.get(thread?.machine ?? -1)?.name;
  const where = [machines().length > 1 && visible(machine ?? ""), thread && trackName(thread)];
  const who = button("link", show, where.filter(Boolean).join(" · ") || "–");
  who.style.marginLeft = `${Math.min(depth, 6) * 10}px`;
  const share = (/** @type {number} */ time) =>
    Math.max(0, Math.min(100, (100 * (time - place.begin)) / (place.duration || 1)));
  const bar = button(colour ? "step" : "step wait", show);
  bar.title = bar.ariaLabel = `${name}: ${duration(to - from)}`;
  Object.assign(bar.style, {
    left: `${share(from)}%`,
    width: `${share(to) - share(from)}%`,
    background: colour ?? "",
  });
  const caption = element("div", "caption", element("strong", "", name), " ", ...words);
  return tableRow(who, element("div", "lane", bar, caption), duration(to - from));
}

/** @param {Answer} answer */
function stepRows(answer) {
  return stepsOf(answer)
    .slice(0, MOST_ROWS)
    .map((step) => {
      const { kind, span, track, from, to, words, evidence, error_ns, target } = step;
      const wait = kind === "work" || kind === "served" ? undefined : WAITS[kind];
      const notes = [
        target && visible(target),
        error_ns && `± ${duration(error_ns)}`,
        evidence === "inferred" && "inferred",
      ];
      const note = notes.some(Boolean) ? ` (${notes.filter(Boolean).join(", ")})` : "";
      const shown = track ?? state.selected?.track;
      return makeRow(answer, step, {
        name: wait ?? visible(span || "Work"),
        colour: wait ? undefined : colourOf(span ?? ""),
        show: () => shown !== undefined && highlight({ track: shown, from, to }),
        words: [...linked(words, answer, track), note],
      });
    });
}

/**
 * The longest of each name in the threads that the request ran in or waited for.
 * @param {Answer} answer
 */
function spanRows(answer) {
  const least = answer.place.duration / 100;
  const spans = answer.mentions.flatMap((one) =>
    one.kind === "span" && one.ns > least && one.to > one.from ? [one] : [],
  );
  return spans
    .sort((a, b) => a.from - b.from)
    .slice(0, MOST_ROWS)
    .map((span) =>
      makeRow(
        answer,
        { ...span, depth: 0 },
        {
          name: span.text,
          colour: colourOf(span.name),
          show: () => follow(span, answer),
          words:
            span.ns > span.to - span.from
              ? [`the longest of several, ${duration(span.ns)} in all`]
              : [],
        },
      ),
    );
}

function makeWaterfall() {
  const { answer, selected } = state;
  if (state.isAskingWhy) return [hint("Asking why…")];
  if (!selected?.span) return [hint("Select a span to see its way through threads and machines.")];
  if (!answer) return [hint("weft why has no answer for this span.")];
  const spans = spanRows(answer);
  return [
    table(
      "waterfall",
      ["Thread", `The way of ${visible(answer.place.name)}`, "Time"],
      stepRows(answer),
    ),
    spans.length > 0
      ? table("waterfall", ["Thread", "Spans in it, and in what it waited for", "Time"], spans)
      : "",
  ];
}

export function startWaterfall() {
  keepFilled("waterfall", ["answer"], makeWaterfall);
}
