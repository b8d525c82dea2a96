// What the page shows. Whoever changes a part of it announces that part's topic.

/** @import {Answer, Item, LaneKind, SpanStats, Status, SyncSample, Track, Wakeup} from "./types.js" */
/** @typedef {{from: number, to: number}} Interval */
/** @typedef {Interval & {least: number, most: number}} Region Spans, by begin and by duration. */
/**
 * What a link points at: a thread's time, one of its items, or the stacks with one function.
 * @typedef {Interval & {track: number, lane?: LaneKind, row?: number, name?: string}} Highlight
 */

export const state = {
  // Topic "status".
  /** @type {Status} */
  status: {
    title: "",
    origin: "0",
    end: 0,
    built: 0,
    done: false,
    progress: 0,
    events: 0,
    lost: 0,
    gaps: 0,
    uncounted_gaps: 0,
    edition: 0,
    draft: false,
    files: "same",
    in_nanoseconds: true,
    tracks_version: -1,
    problems: [],
    damaged: false,
  },

  // Topic "tracks". The sets hold keys, so they may name tracks that are not read yet.
  /** @type {Map<number, Track>} By id, in display order. */
  tracks: new Map(),
  /** @type {Map<number, SyncSample[]>} By machine. */
  syncSamples: new Map(),
  /** @type {Set<string>} */
  collapsed: new Set(),
  /** @type {Set<string>} */
  pinned: new Set(),
  trackFilter: "",
  wholeStacks: false,

  // Topic "view".
  /** @type {Interval | null} Null for the whole trace, however long that turns out to be. */
  zoom: null,
  /** @type {{key: string, offset: number} | null} The track at the top, and how much of it is above. */
  anchor: null,
  width: 1,
  height: 1,

  // Topic "selection".
  /** @type {Item | null} */
  selected: null,
  /** The address has restored it, and says itself what the panels show. */
  keepsPanels: false,

  // Topic "answer": that of weft why for the selected span.
  /** @type {Answer | null} */
  answer: null,
  isAskingWhy: false,

  // Topic "highlight".
  /** @type {Highlight | null} */
  highlight: null,

  // Topic "wakeups".
  /** @type {Wakeup[]} */
  wakeups: [],
  wakeupsTruncated: false,

  // Topic "range".
  /** @type {Interval | null} */
  range: null,

  // Topic "pointer".
  /** @type {{x: number, y: number} | null} */
  pointer: null,

  // Topic "search".
  filter: "",

  // Topic "spans".
  /** @type {SpanStats[]} */
  spans: [],

  // Topic "span": whose durations are shown. Empty for the one with the most time.
  spanName: "",

  // Topic "region": which of those are set against the rest.
  /** @type {Region | null} Null for the slowest. */
  region: null,

  // Topic "flame": what the flame graph is of.
  /** @type {string | number} "span", "range", "region", or a thread that the span waited for. */
  flameOf: "region",

  // Topic "groups": the field by which the table is split.
  groupBy: "",

  // Topic "tabs": the one that is open on each side. Empty for the usual one.
  tabs: { left: "", right: "" },
};

/**
 * Beside the topics above: "layout" when rows have moved, "data" when a window has come, "theme",
 * "retry" when what has failed may work now, and "jump" before the view goes somewhere that the back
 * button should return from.
 * @typedef {"status" | "tracks" | "view" | "selection" | "answer" | "highlight" | "wakeups"
 *   | "range" | "pointer" | "search" | "spans" | "span" | "region" | "groups" | "tabs" | "layout"
 *   | "data" | "theme" | "retry" | "flame" | "jump"} Topic
 */

const bus = new EventTarget();

/**
 * @param {Topic[]} topics
 * @param {() => unknown} listener
 */
export function on(topics, listener) {
  for (const topic of topics) bus.addEventListener(topic, () => listener());
}

/** @param {Topic} topic */
export function announce(topic) {
  bus.dispatchEvent(new Event(topic));
}

/**
 * A track's parent, its parent's, and so on.
 * @param {Track} track
 * @returns {Track[]}
 */
export function ancestors(track) {
  const parent = state.tracks.get(track.parent ?? -1);
  return parent ? [parent, ...ancestors(parent)] : [];
}

export function machines() {
  return [...state.tracks.values()].filter(({ kind }) => kind === "machine");
}

/** The spans whose durations are shown. */
export function chosenSpans() {
  const named = state.spans.find(({ name }) => name === state.spanName);
  return named ?? [...state.spans].sort((a, b) => b.total_ns - a.total_ns).at(0);
}

/** @param {string} name */
export function chooseSpans(name) {
  const isOther = name !== chosenSpans()?.name;
  state.spanName = name;
  if (isOther) state.region = null;
  announce("span");
}
