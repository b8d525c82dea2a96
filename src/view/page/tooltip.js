// Tells what the pointer rests on, from the data that is drawn.

import { byId, element } from "./dom.js";
import {
  absolute,
  counted,
  duration,
  lostEvents,
  number,
  percent,
  timestamp,
  trackName,
  visible,
} from "./format.js";
import { hitAt, REACH_PIXELS } from "./hit.js";
import {
  BEGIN,
  BUSY,
  COUNT,
  DURATION,
  LOST,
  MAX,
  MIN,
  NAME,
  ON_CPU,
  UNCOUNTED,
  UNFINISHED,
} from "./items.js";
import { rowAt } from "./layout.js";
import { state } from "./state.js";
import { clamp, xOf } from "./viewport.js";
import { nameOf } from "./windows.js";

/** @import {Hit} from "./hit.js" */

/**
 * @param {Hit} hit
 * @returns {string[]} A title, and lines below it.
 */
function describe({ row, kind, item }) {
  const name =
    kind === "running"
      ? trackName(state.tracks.get(item[NAME]))
      : visible(nameOf(kind, item[NAME]));
  const length = duration(item[DURATION]);
  if (kind === "losses")
    return [
      lostEvents(item[LOST], item[COUNT], item[UNCOUNTED]),
      `Reason: ${name || "the peer ended early"}`,
      `What happened in these ${length} is not all known`,
    ];
  if (kind === "stack")
    return [
      name,
      `${length} ${item[ON_CPU] ? "on" : "off"} the CPU, sampled`,
      "Click for the whole stack",
    ];
  if (kind === "counter") {
    const [least, most] = [item[MIN], item[MAX]].map((value) =>
      value === null ? "not finite" : number(value),
    );
    return [trackName(row.track), least === most ? least : `${least} to ${most}`];
  }
  if (item[COUNT] > 1) {
    const share =
      kind === "marks" ? "" : `, ${percent(item[BUSY])} ${kind === "state" ? "running" : "busy"}`;
    return [
      `Mostly ${name}`,
      `${counted(item[COUNT], "item")} in ${length}${share}`,
      "Zoom in to tell them apart",
    ];
  }
  if (kind === "marks") return [name, timestamp(absolute(item[BEGIN]))];
  return [name, item[UNFINISHED] ? `At least ${length}: its end is not known` : length];
}

/** @param {{x: number, y: number}} place */
function describeSync({ x, y }) {
  const samples = state.syncSamples.get(rowAt(y)?.track.id ?? -1);
  const sample = samples?.find(({ time }) => Math.abs(xOf(time) - x) <= REACH_PIXELS);
  if (!sample) return undefined;
  const error = sample.error_ns === undefined ? "" : ` ± ${duration(sample.error_ns)}`;
  return ["Sync sample", `Offset from the first: ${duration(sample.offset_ns)}${error}`];
}

export function showTooltip() {
  const [tooltip, overlay, { pointer }] = [byId("tooltip"), byId("overlay"), state];
  const hit = pointer && hitAt(pointer);
  const lines = pointer && (describeSync(pointer) ?? (hit && describe(hit)));
  overlay.classList.toggle("pointing", Boolean(hit));
  tooltip.hidden = !lines;
  if (!pointer || !lines) return;

  const [title, ...rest] = lines;
  tooltip.replaceChildren(
    element("strong", "", title),
    ...rest.map((line) => element("div", "", line)),
  );
  const corner = overlay.getBoundingClientRect();
  const x = clamp(corner.x + pointer.x + 14, 0, window.innerWidth - tooltip.offsetWidth - 4);
  const y = clamp(corner.y + pointer.y + 18, 0, window.innerHeight - tooltip.offsetHeight - 4);
  tooltip.style.transform = `translate(${Math.round(x)}px, ${Math.round(y)}px)`;
}
