// Keeps the data of what is on the screen, and no more.
//
// One request is under way at a time. When it is answered and the view has moved on, the next asks
// for the view of that moment, so a slow link gives fewer pictures but never a backlog.

import { ask, Newest } from "./api.js";
import { visibleRows } from "./layout.js";
import { announce, on, state } from "./state.js";
import { view } from "./viewport.js";

/** @import {Band} from "./layout.js" */
/** @import {LaneKind, Track, TraceWindow} from "./types.js" */

const MOST_TRACKS = 256;
const MOST_PIXELS = 8192;
/** Items closer than this are merged. It halves the data of a crowded screen. */
const GRAIN_PIXELS = 2;
const MARGIN_PIXELS = 44;
const REST_MS = 150;

export const shown = {
  /** @type {TraceWindow} */
  window: {
    from: 0,
    to: 0,
    built: 0,
    coarse: false,
    names: {},
    threads: {},
    lanes: [],
    losses: [],
  },
  /** @type {Set<number>} The tracks that `window` tells of. */
  tracks: new Set(),
  /** @type {Map<string, number[]>} */
  lanes: new Map(),
  /** All of the request that was answered, but for its tracks. */
  stamp: "",
};

const refinement = new Newest();
let restTimer = 0;
let asking = false;

function wanted() {
  const { from, to } = view();
  const pixels = Math.min(Math.ceil(state.width / GRAIN_PIXELS), MOST_PIXELS);
  return { from: Math.floor(from), to: Math.ceil(to), pixels };
}

function wantedStamp() {
  const { built, done, tracks_version } = state.status;
  const { from, to, pixels } = wanted();
  // Spans that were open at the edge of the summary change until it is done.
  return [from, to, pixels, built, done, tracks_version, state.wholeStacks].join();
}

export function isCurrent() {
  const rows = visibleRows().slice(0, MOST_TRACKS);
  return (
    rows.length === 0 ||
    (shown.stamp === wantedStamp() && rows.every(({ track }) => shown.tracks.has(track.id)))
  );
}

/** @param {AbortSignal} [patience] Given, the server takes its time to answer in full detail. */
async function load(patience) {
  const stamp = wantedStamp();
  const rows = [...visibleRows(), ...visibleRows(MARGIN_PIXELS)];
  const ids = [...new Set(rows.map(({ track }) => track.id))].slice(0, MOST_TRACKS);
  const parameters = {
    ...wanted(),
    tracks: ids.join(),
    ...(patience && { patient: 1 }),
    ...(state.wholeStacks && { stacks: "whole" }),
  };
  const answer = await ask("window", parameters, patience);
  shown.window = answer;
  shown.tracks = new Set(ids);
  shown.lanes = new Map(
    answer.lanes.map(({ track, kind, row, items }) => [`${track} ${kind} ${row}`, items]),
  );
  shown.stamp = stamp;
  announce("data");
}

async function catchUp() {
  if (asking || isCurrent()) return;
  clearTimeout(restTimer);
  const signal = refinement.restart();
  asking = true;
  try {
    await load();
  } finally {
    asking = false;
  }
  if (!isCurrent()) requestAnimationFrame(catchUp);
  else if (shown.window.coarse) restTimer = setTimeout(() => load(signal), REST_MS);
}

/**
 * @param {Track} track
 * @param {Band} band
 */
export function itemsOf(track, band) {
  return shown.lanes.get(`${track.id} ${band.kind} ${band.row}`) ?? [];
}

/**
 * @param {LaneKind} kind
 * @param {number} key An item's NAME.
 */
export function nameOf(kind, key) {
  return (kind === "running" ? shown.window.threads[key]?.name : shown.window.names[key]) ?? "";
}

/**
 * The losses that may hide something of a track. A thread may have been on any CPU.
 * @param {Track} track
 */
export function lossesOf(track) {
  return shown.window.losses.filter(({ machine, cpu, source }) => {
    if (machine !== (track.machine ?? track.id)) return false;
    if (source === "all") return true;
    if (track.kind === "counter" || track.kind === "async") return source === "user";
    if (track.kind !== "cpu") return true;
    const isScheduler = track.lanes.some(({ kind }) => kind === "running");
    return (cpu ?? track.cpu) === track.cpu && (source === "kernel" || !isScheduler);
  });
}

export function startWindows() {
  // One gesture may change the view in several steps.
  on(["view", "layout", "status", "retry"], () => Promise.resolve().then(catchUp));
}
