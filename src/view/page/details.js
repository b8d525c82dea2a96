// The panel that tells all about the selected item and the measured range.

import { colourOf } from "./colours.js";
import { button, byId, element, hint, replaceKeepingFocus, swatch, titled } from "./dom.js";
import { stateColour } from "./draw_lanes.js";
import {
  absolute,
  counted,
  duration,
  exactDuration,
  fieldValue,
  number,
  timestamp,
  trackName,
  visible,
} from "./format.js";
import { legendItems } from "./legend.js";
import { highlight, stackList } from "./links.js";
import { machines, on, state } from "./state.js";
import { intervalOf } from "./selection.js";

/** @import {Child} from "./dom.js" */
/** @import {Interval} from "./state.js" */
/** @import {Item, TraceEvent} from "./types.js" */
/** @typedef {[string, Child | undefined]} Fact */

const MOST_WAKERS = 4;

/**
 * @param {string} className
 * @param {Fact[]} facts Those without a value are left out.
 */
function list(className, facts) {
  const entries = facts.flatMap(([name, value]) =>
    value === undefined ? [] : [element("dt", "", name), element("dd", "", value)],
  );
  return entries.length > 0 ? element("dl", className, ...entries) : "";
}

/**
 * @param {number} id
 * @param {string} [role] It tells links to one track apart.
 */
function trackLink(id, role = "") {
  const show = () => {
    if (state.selected) highlight({ track: id, ...intervalOf(state.selected) });
  };
  const link = button("link", show, trackName(state.tracks.get(id)));
  return titled(link, "Show this track", `${role} ${id}`);
}

/** @param {Item} item */
function lengthOf({ span, unfinished, duration: length }) {
  if (span === "open") return `Never ended: open for ${duration(length)}`;
  return unfinished ? `At least ${duration(length)}: its end is not known` : exactDuration(length);
}

/** @param {Item} item */
function titleOf({ lane, name, gap = 0, gaps = 0 }) {
  if (lane !== "losses") return visible(name);
  return gaps > 1
    ? `Events were lost: gap ${number(gap + 1)} of ${number(gaps)}`
    : "Events were lost";
}

/** @param {Item} item */
function colourFor({ lane, name, state: activity }) {
  if (lane === "stack") return `var(--${activity === "running" ? "on" : "off"}-cpu)`;
  return lane === "losses" ? "var(--loss)" : lane === "state" ? stateColour(name) : colourOf(name);
}

/**
 * @param {TraceEvent} event
 * @param {Item} item
 */
function fieldsOf(event, item) {
  /** @type {Fact[]} */
  const facts = Object.entries(event.fields).map(([name, value]) => [
    visible(name),
    value === null && item.lane === "losses" ? "unknown" : fieldValue(value),
  ]);
  if (event.kind === "begin") facts.unshift(["span_id", event.span_id]);
  const isNamed =
    item.lane === "losses" ||
    (event.name === item.name && (item.lane !== "marks" || item.span || item.events.length === 1));
  if (!isNamed) facts.unshift(["Event", visible(event.name)]);
  return list("fields", facts);
}

/**
 * Who woke the selected thread, and whom it woke.
 * @param {number} thread
 * @returns {Fact[]}
 */
function wakeupFacts(thread) {
  const links = (/** @type {number[]} */ ids) => {
    const distinct = [...new Set(ids)];
    if (distinct.length === 0) return undefined;
    const listed = distinct
      .slice(0, MOST_WAKERS)
      .flatMap((id) => [", ", trackLink(id, "wake-up")])
      .slice(1);
    const others = distinct.length - MOST_WAKERS;
    return element("span", "", ...listed, others > 0 ? ` and ${others} more` : "");
  };
  return [
    ["Woken by", links(state.wakeups.filter(({ to }) => to === thread).map(({ from }) => from))],
    ["Woke", links(state.wakeups.filter(({ from }) => from === thread).map(({ to }) => to))],
    [
      "Arrows",
      state.wakeupsTruncated
        ? `Only the first ${counted(state.wakeups.length, "wake-up")}`
        : undefined,
    ],
  ];
}

/** @param {Item} item */
function describeItem(item) {
  const { lane, end_thread } = item;
  const event = item.events.at(0);
  const hasLength = lane === "marks" ? item.span || item.unfinished : lane !== "counter";
  const thread = item.thread ?? item.track;
  const track = state.tracks.get(item.track);
  const machine = state.tracks.get(track?.machine ?? item.track);
  const endedEarly = lane === "losses" && item.name === "damaged" && machine?.peer?.ended_early;
  const host = event?.host === undefined ? "" : ` of ${visible(event.host)}`;
  return [
    element("h3", "", swatch(colourFor(item)), titleOf(item)),
    list("facts", [
      [hasLength ? "Start" : "Time", timestamp(absolute(item.begin))],
      ["Clock error", event?.error_ns && `± ${duration(Number(event.error_ns))}`],
      ["Duration", hasLength ? lengthOf(item) : undefined],
      ["State", item.state && `${item.state}, sampled`],
      [state.tracks.get(thread)?.kind === "thread" ? "Thread" : "Track", trackLink(thread)],
      ["Ended by", end_thread ? trackLink(end_thread) : undefined],
      ["Machine", machines().length > 1 ? trackName(machine) : undefined],
      ["Ended early", endedEarly ? visible(endedEarly) : undefined],
      ["CPU", event?.cpu && event.cpu + host],
      ...wakeupFacts(thread),
    ]),
    item.stack ? stackList(item.stack) : "",
    ...item.events.map((one) => fieldsOf(one, item)),
  ];
}

/** @param {Interval} range */
function describeRange({ from, to }) {
  return [
    element("h3", "", "Range"),
    list("range", [
      ["Length", exactDuration(to - from)],
      ["From", timestamp(absolute(from))],
      ["To", timestamp(absolute(to))],
    ]),
  ];
}

function showDetails() {
  const parts = [
    ...(state.range ? describeRange(state.range) : []),
    ...(state.selected ? describeItem(state.selected) : []),
  ];
  if (parts.length === 0) {
    parts.push(
      hint(
        "Click a span on the left for the answer of weft why, or anything on the timeline for its fields. Shift+drag measures a range, W and S zoom, and ? lists the keys.",
      ),
      element("ul", "legend", ...legendItems()),
    );
  }
  replaceKeepingFocus(byId("details"), parts);
}

export function startDetails() {
  on(["selection", "wakeups", "range"], showDetails);
  showDetails();
}
