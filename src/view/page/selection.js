// Choosing an item or a range, and going to it.

import { ask, Newest } from "./api.js";
import { REACH_PIXELS } from "./hit.js";
import { BEGIN, COUNT, DURATION } from "./items.js";
import { revealTrack } from "./layout.js";
import { allLosses } from "./overview.js";
import { announce, state } from "./state.js";
import { centreOn, clamp, frame, timePerPixel, view } from "./viewport.js";

/** @import {Hit} from "./hit.js" */
/** @import {Interval} from "./state.js" */
/** @import {Item} from "./types.js" */

/** Everything that ends in a new selection asks in this line. */
export const choosing = new Newest();

/** @param {Item | null} item */
export function select(item) {
  const signal = choosing.restart();
  Object.assign(state, { selected: item, wakeups: [], wakeupsTruncated: false });
  if (item?.lane === "spans" && item.name !== state.spanName) {
    state.spanName = item.name;
    announce("span");
  }
  announce("selection");
  if (item) loadWakeups(item, signal);
}

/** @param {Interval | null} range */
export function setRange(range) {
  state.range = range;
  announce("range");
}

/** @param {Item} item */
export function intervalOf({ begin, duration }) {
  return { from: begin, to: begin + duration };
}

/**
 * @param {Item} item
 * @param {AbortSignal} signal
 */
async function loadWakeups(item, signal) {
  const track = item.thread ?? item.track;
  if (state.tracks.get(track)?.kind !== "thread" || item.lane === "losses" || item.lane === "irq")
    return;
  const { wakeups, truncated } = await ask("wakeups", { track, ...intervalOf(item) }, signal);
  Object.assign(state, { wakeups, wakeupsTruncated: truncated });
  announce("wakeups");
}

/**
 * @param {Hit} hit
 * @param {number} near The time under the pointer.
 */
export async function selectHit({ row, kind, laneRow, item }, near) {
  const isExact = item[COUNT] === 1;
  // Its ends may be its neighbours' too.
  const time = isExact
    ? item[BEGIN] + Math.floor(item[DURATION] / 2)
    : clamp(Math.round(near), item[BEGIN], item[BEGIN] + item[DURATION]);
  const tolerance = isExact
    ? 0
    : Math.ceil(Math.max(item[DURATION], REACH_PIXELS * timePerPixel()));
  const isMachines = kind === "losses" && row.track.kind !== "cpu";
  const track = isMachines ? (row.track.machine ?? row.track.id) : row.track.id;
  const parameters = { track, lane: kind, row: laneRow, time, tolerance };
  select((await ask("item", parameters, choosing.restart())).item);
}

/**
 * Selects an item and brings it on the screen.
 * @param {Item} item
 * @param {"zoom" | "pan"} how
 */
export function goTo(item, how) {
  announce("jump");
  revealTrack(item.track);
  if (how === "zoom") frame(intervalOf(item));
  else if (item.begin < view().from || item.begin > view().to) centreOn(item.begin);
  select(item);
}

/**
 * @param {string} name
 * @param {{begin: number, duration: number}} span
 */
export async function goToSpan(name, span) {
  const { item } = await ask("span", { name, ...span }, choosing.restart());
  if (item) goTo(item, "zoom");
}

/** Goes round the losses, in time order. */
export async function goToNextLoss() {
  const after = state.selected?.lane === "losses" ? state.selected.begin : view().from - 1;
  const loss = allLosses.find(({ begin }) => begin > after) ?? allLosses.at(0);
  if (!loss) return;
  const parameters = {
    track: loss.machine,
    lane: "losses",
    row: 0,
    time: loss.begin,
    tolerance: 1,
  };
  const { item } = await ask("item", parameters, choosing.restart());
  if (item) goTo(item, "zoom");
}

export function zoomToSelection() {
  const interval = state.range ?? (state.selected && intervalOf(state.selected));
  if (!interval) return;
  announce("jump");
  if (!state.range && state.selected) revealTrack(state.selected.track);
  frame(interval);
}
