// Choosing an item or a range, and going to it.

import { ask, Newest } from "./api.js";
import { REACH_PIXELS } from "./hit.js";
import { BEGIN, COUNT, DURATION } from "./items.js";
import { revealTrack } from "./layout.js";
import { announce, chooseSpans, state } from "./state.js";
import { centreOn, clamp, frame, timePerPixel, view } from "./viewport.js";

/** @import {Hit} from "./hit.js" */
/** @import {Interval} from "./state.js" */
/** @import {Item, Place} from "./types.js" */

/** Everything that ends in a new selection asks in this line. */
export const choosing = new Newest();

/**
 * @param {Item | null} item
 * @param {boolean} [keepsPanels]
 */
export function select(item, keepsPanels = false) {
  const signal = choosing.restart();
  Object.assign(state, { selected: item, highlight: null, wakeups: [], wakeupsTruncated: false });
  state.keepsPanels = keepsPanels;
  if (item?.span && item.name !== state.spanName && !(keepsPanels && state.spanName))
    chooseSpans(item.name);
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
  // A span with an id is not the time of the thread that began it.
  const isThreads = state.tracks.get(item.track)?.kind === "thread" || item.lane === "running";
  if (!isThreads || item.lane === "losses" || item.end_thread !== undefined) return;
  const { wakeups, truncated } = await ask("wakeups", { track, ...intervalOf(item) }, signal);
  if (wakeups.length === 0 && !truncated) return;
  Object.assign(state, { wakeups, wakeupsTruncated: truncated });
  announce("wakeups");
}

/**
 * @param {Hit} hit
 * @param {number} near The time under the pointer.
 */
export async function selectHit({ row, kind, laneRow, item }, near) {
  // A box of stacks may stand for several, which differ in their lines.
  const isExact = item[COUNT] === 1 && kind !== "stack";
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
 * @param {"zoom" | "pan" | "stay"} how What becomes of the view's times.
 * @param {boolean} [isStep] One of a series, which the back button undoes as a whole.
 */
export function goTo(item, how, isStep = false) {
  if (!isStep) announce("jump");
  revealTrack(item.track, item);
  if (how === "zoom") frame(intervalOf(item));
  else if (how === "pan" && (item.begin < view().from || item.begin > view().to))
    centreOn(item.begin);
  select(item);
}

/** @param {Place} place */
export async function goToSpan(place) {
  const { item } = await ask("span", place, choosing.restart());
  if (item) goTo(item, "zoom");
}

/**
 * Goes round the losses, in time order.
 * @param {1 | -1} step
 */
export async function goToLoss(step) {
  const gap = state.selected?.gap;
  /** @type {Record<string, string | number>} */
  const wanted =
    gap === undefined
      ? { time: Math.floor(view().from), direction: step > 0 ? "next" : "previous" }
      : { gap: gap + step };
  const { item } = await ask("loss", wanted, choosing.restart());
  if (item) goTo(item, "zoom", gap !== undefined);
}

export function zoomToSelection() {
  const interval = state.range ?? (state.selected && intervalOf(state.selected));
  if (!interval) return;
  announce("jump");
  if (!state.range && state.selected) revealTrack(state.selected.track, state.selected);
  frame(interval);
}
