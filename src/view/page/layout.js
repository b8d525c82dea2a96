// Turns the tree of tracks into rows, and says which of them are on the screen.

import { ancestors, announce, state } from "./state.js";
import { trackName } from "./format.js";
import { clamp } from "./viewport.js";

/** @import {LaneKind, Track} from "./types.js" */
/** @typedef {{kind: LaneKind, row: number, top: number, height: number}} Band A lane's place in its row. */
/**
 * @typedef {object} Row
 * @property {Track} track
 * @property {number} depth
 * @property {number} top
 * @property {number} height
 * @property {Band[]} bands
 * @property {boolean} collapsible
 * @property {boolean} fixed It does not scroll.
 */

const ROW_HEIGHT = 22;
const PEER_HEIGHT = 46;
/** One burst of requests must not push the threads off the screen, so later rows are thin. */
const FULL_ASYNC_ROWS = 4;
const THIN_HEIGHT = 4;
/** It stands for all the spans that found no row. */
const ROW_OF_THE_REST = 64;
/** Pinned rows beyond this share of the screen scroll, so that the others can still be reached. */
const MOST_FIXED = 0.6;
/** The lanes of a row, from its top, and their heights. */
const BAND_HEIGHTS = new Map(
  /** @type {[LaneKind, number][]} */ ([
    ["running", 18],
    ["irq", 5],
    ["state", 8],
    ["stalls", 18],
    ["spans", 18],
    ["stack", 15],
    ["counter", 34],
    ["marks", 8],
  ]),
);

export const layout = {
  /** @type {Row[]} */
  rows: [],
  /** @type {Map<string, Row>} */
  byKey: new Map(),
  height: 0,
  fixedHeight: 0,
};

/** @param {Track} track */
export function isGroup(track) {
  return track.kind === "machine" || track.kind === "process";
}

/** @param {Track} track */
function bandsOf(track) {
  const collapsed = state.collapsed.has(track.key);
  const hasSpans = track.lanes.some((lane) => lane.kind === "spans");
  /** @type {Band[]} */
  const bands = [];
  let top = 2;
  for (const [kind, usualHeight] of BAND_HEIGHTS) {
    const lanes = track.lanes.filter((lane) => lane.kind === kind).sort((a, b) => a.row - b.row);
    for (const { row } of lanes) {
      // The first row of stacks stands for all the others.
      if (kind === "stack" && row > 0 !== state.wholeStacks) continue;
      const isRoomy = !hasSpans && (kind === "state" || track.lanes.length === 1);
      const isThin = track.kind === "async" && row >= FULL_ASYNC_ROWS && row < ROW_OF_THE_REST;
      const height = isThin ? THIN_HEIGHT : isRoomy ? Math.max(usualHeight, 17) : usualHeight;
      if (collapsed && bands.length > 0 && !(kind === "spans" && row === lanes[0].row)) continue;
      bands.push({ kind, row, top, height: height - 1 });
      top += height;
    }
  }
  return { bands, height: Math.max(top + 2, track.peer ? PEER_HEIGHT : ROW_HEIGHT) };
}

/**
 * Whether the track filter names it, as the page or as `weft report` spells a thread.
 * @param {Track} track
 */
function isMatch(track) {
  const wanted = state.trackFilter.trim().toLowerCase();
  const spellings = [
    trackName(track),
    ...(track.tid === undefined ? [] : [`${track.name}-${track.tid}`]),
  ];
  return wanted !== "" && spellings.some((name) => name.toLowerCase().includes(wanted));
}

/** The tracks that match the track filter, with all that is above and below them. */
function filtered() {
  const tracks = [...state.tracks.values()];
  if (!state.trackFilter.trim()) return tracks;
  const matches = new Set(tracks.filter(isMatch));
  const above = new Set([...matches].flatMap(ancestors));
  return tracks.filter(
    (track) => above.has(track) || [track, ...ancestors(track)].some((one) => matches.has(one)),
  );
}

/** The processes that are nothing but their main thread. They need no row of their own. */
function loneProcesses() {
  const lone = new Set();
  const crowded = new Set();
  for (const track of state.tracks.values()) {
    const parent = state.tracks.get(track.parent ?? -1);
    if (parent?.kind === "process") (track.tid === parent.pid ? lone : crowded).add(parent);
  }
  for (const process of crowded) lone.delete(process);
  return lone;
}

export function arrange() {
  Object.assign(layout, { rows: [], byKey: new Map(), height: 0, fixedHeight: 0 });
  const add = (/** @type {Track} */ track, /** @type {number} */ depth, pinned = false) => {
    const { bands, height } = bandsOf(track);
    const fixed = pinned && layout.height + height <= state.height * MOST_FIXED;
    const collapsible = isGroup(track) ? !pinned : track.lanes.length > 1;
    const row = { track, depth, top: layout.height, height, bands, collapsible, fixed };
    layout.rows.push(row);
    layout.byKey.set(track.key, row);
    layout.height += height;
    if (fixed) layout.fixedHeight = layout.height;
  };

  const tracksByKey = new Map([...state.tracks.values()].map((track) => [track.key, track]));
  for (const key of state.pinned) {
    const track = tracksByKey.get(key);
    if (track) add(track, 0, true);
  }
  const lone = loneProcesses();
  const matches = state.trackFilter ? [...state.tracks.values()].filter(isMatch) : [];
  const unfolded = new Set(matches.flatMap((track) => [track, ...ancestors(track)]));
  for (const track of filtered()) {
    const above = ancestors(track).filter((ancestor) => !lone.has(ancestor));
    const isFolded = above.some(({ key }) => state.collapsed.has(key)) && !unfolded.has(track);
    const isHidden = lone.has(track) || isFolded;
    if (!isHidden && (isGroup(track) || !state.pinned.has(track.key))) add(track, above.length);
  }
  announce("layout");
}

/**
 * The index of the row that holds a height.
 * @param {number} top
 */
function indexAt(top) {
  let [low, high] = [0, layout.rows.length - 1];
  while (low < high) {
    const middle = Math.ceil((low + high) / 2);
    if (layout.rows[middle].top <= top) low = middle;
    else high = middle - 1;
  }
  return low;
}

/** It follows the anchor, so the screen stays still when tracks appear above it. */
export function scrollTop() {
  const row = state.anchor && layout.byKey.get(state.anchor.key);
  if (!row || !state.anchor) return 0;
  const top = row.top + state.anchor.offset - layout.fixedHeight;
  return clamp(top, 0, Math.max(0, layout.height - state.height));
}

/** @param {number} wanted */
export function scrollTo(wanted) {
  const top = Math.round(clamp(wanted, 0, Math.max(0, layout.height - state.height)));
  const edge = top + layout.fixedHeight;
  const key = top > 0 ? layout.rows[indexAt(edge)].track.key : "";
  const row = layout.byKey.get(key);
  state.anchor = row ? { key, offset: edge - row.top } : null;
  announce("view");
}

/** @param {Row} row */
export function yOf(row) {
  return row.fixed ? row.top : row.top - scrollTop();
}

/**
 * In the order of drawing: fixed rows come last, and cover the others.
 * @param {number} [margin] Pixels above and below the screen to include.
 */
export function visibleRows(margin = 0) {
  const top = scrollTop();
  const near = layout.rows.slice(
    indexAt(top + layout.fixedHeight - margin),
    indexAt(top + state.height + margin) + 1,
  );
  const fixed = layout.rows.slice(0, indexAt(layout.fixedHeight) + 1).filter((row) => row.fixed);
  return [...near.filter((row) => !row.fixed), ...fixed];
}

/** @param {number} y */
export function rowAt(y) {
  const top = y < layout.fixedHeight ? y : y + scrollTop();
  return top >= 0 && top < layout.height ? layout.rows[indexAt(top)] : undefined;
}

/**
 * A track's row, or that of the group that hides it.
 * @param {number} id
 */
export function nearestRow(id) {
  const track = state.tracks.get(id);
  const shown = track && [track, ...ancestors(track)].find(({ key }) => layout.byKey.has(key));
  return shown && layout.byKey.get(shown.key);
}

/**
 * Opens what hides a track, and scrolls to it.
 * @param {number} id
 * @param {{lane?: LaneKind, row?: number}} [within] The lane that matters, if not all may fit.
 */
export function revealTrack(id, within = {}) {
  const track = state.tracks.get(id);
  if (!track) return;
  for (const { key } of [track, ...ancestors(track)]) state.collapsed.delete(key);
  if (!state.pinned.has(track.key) && !filtered().includes(track)) state.trackFilter = "";
  announce("tracks");
  const row = layout.byKey.get(track.key);
  if (!row || row.fixed) return;
  const room = state.height - layout.fixedHeight;
  const band = row.bands.find((one) => one.kind === within.lane && one.row === within.row);
  const { top, height } = row.height > room && band ? band : { top: 0, height: row.height };
  if (yOf(row) + top < layout.fixedHeight || yOf(row) + top + height > state.height)
    scrollTo(row.top + top - layout.fixedHeight - Math.max(0, room - height) / 2);
}

/**
 * The rows that scroll stay where they are, though the one at their top may leave them.
 * @param {string} key
 */
export function togglePin(key) {
  if (state.anchor?.key === key) {
    const next = layout.rows[layout.rows.findIndex(({ track }) => track.key === key) + 1];
    state.anchor = next ? { key: next.track.key, offset: 0 } : null;
  }
  if (!state.pinned.delete(key)) state.pinned.add(key);
  announce("tracks");
}

export function toggleStacks() {
  state.wholeStacks = !state.wholeStacks;
  announce("tracks");
}
