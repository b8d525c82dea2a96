// Moves the selection with the keyboard: along a lane, across lanes, and back along a wake-up.

import { ask } from "./api.js";
import { layout, visibleRows } from "./layout.js";
import { choosing, goTo, goToLoss } from "./selection.js";
import { state } from "./state.js";
import { clamp, view } from "./viewport.js";

/** Lanes that are tried for one key press, where the nearer ones are empty on the screen. */
const MOST_TRIES = 40;

/** @param {1 | -1} step */
export async function walkAlong(step) {
  if (!state.selected) return walkAcross(1);
  const { track, lane, row, begin } = state.selected;
  if (lane === "losses") return goToLoss(step);
  const wanted = { track, lane, row, time: begin, direction: step > 0 ? "next" : "previous" };
  const { item } = await ask("neighbour", wanted, choosing.restart());
  if (item) goTo(item, "pan", true);
}

/**
 * Selects what is nearest in time on the next lane down or up. It starts at the screen's top.
 * @param {1 | -1} step
 */
export async function walkAcross(step) {
  const [signal, { selected }, { from, to }] = [choosing.restart(), state, view()];
  const lanes = layout.rows.flatMap(({ track, bands }) =>
    bands.map(({ kind, row }) => ({ track: track.id, lane: kind, row })),
  );
  const own = lanes.findIndex(
    ({ track, lane, row }) =>
      track === selected?.track && lane === selected.lane && row === selected.row,
  );
  const top = visibleRows().find(({ bands }) => bands.length > 0)?.track.id;
  const first = own >= 0 ? own + step : lanes.findIndex(({ track }) => track === top);
  const middle = selected ? selected.begin + selected.duration / 2 : (from + to) / 2;
  const time = Math.round(clamp(middle, from, to));
  const tolerance = Math.ceil(Math.max(time - from, to - time));
  for (let at = first; lanes[at] && Math.abs(at - first) < MOST_TRIES; at += step) {
    const { item } = await ask("item", { ...lanes[at], time, tolerance }, signal);
    // The mark of a span with an id leads back to that span's own lane.
    if (item?.track !== lanes[at].track || item.lane !== lanes[at].lane) continue;
    // A stack that is not so deep answers with its last row.
    if (item.row !== lanes[at].row) continue;
    if (item.begin <= to && item.begin + item.duration >= from) return goTo(item, "stay", true);
  }
}

/** Selects what was running when it woke the selected thread. */
export async function goToWaker() {
  const [signal, { selected }] = [choosing.restart(), state];
  const thread = selected?.thread;
  if (!selected || thread === undefined) return;
  const range = { track: thread, from: selected.begin, to: selected.begin + selected.duration };
  const wakeup = (await ask("wakeups", range, signal)).wakeups.find(({ to }) => to === thread);
  const waker = wakeup && state.tracks.get(wakeup.from);
  if (!wakeup || !waker) return;
  // An interrupt's wake-up is a mark on its CPU.
  const lane = waker.lanes.find(({ kind }) => kind === (waker.kind === "cpu" ? "marks" : "state"));
  if (!lane) return;
  const time = wakeup.time - (lane.kind === "state" ? 1 : 0);
  const { item } = await ask(
    "item",
    { track: waker.id, lane: lane.kind, row: 0, time, tolerance: 1 },
    signal,
  );
  if (item) goTo(item, "stay");
}
