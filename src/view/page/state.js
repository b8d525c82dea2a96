// What the page shows. Whoever changes a part of it announces that part's topic.

/** @import {Item, Status, SyncSample, Track, Wakeup} from "./types.js" */
/** @typedef {{from: number, to: number}} Interval */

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

  // Topic "span": whose histogram is shown.
  spanName: "",
};

/**
 * Beside the topics above: "layout" when rows have moved, "data" when a window has come, "theme",
 * and "jump" before the view goes somewhere that the back button should return from.
 * @typedef {"status" | "tracks" | "view" | "selection" | "wakeups" | "range" | "pointer" | "search"
 *   | "span" | "layout" | "data" | "theme" | "jump"} Topic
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
