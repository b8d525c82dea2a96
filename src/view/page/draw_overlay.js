// Draws what lies above the tracks and changes more often: selection, arrows, range and hover.

import { colourOf, INK, theme } from "./colours.js";
import { blankCanvas } from "./dom.js";
import { label } from "./draw_lanes.js";
import { trackName } from "./format.js";
import { hitAt } from "./hit.js";
import { BEGIN, DURATION, NAME, STRIDE } from "./items.js";
import { layout, nearestRow, yOf } from "./layout.js";
import { state } from "./state.js";
import { clamp, xOf } from "./viewport.js";
import { hopsOf } from "./waterfall.js";
import { itemsOf, nameOf } from "./windows.js";

/** @import {Row} from "./layout.js" */
/** @import {Highlight} from "./state.js" */
/** @import {Item, LaneKind, Wakeup} from "./types.js" */

/** Set while nothing is drawn. Without a GPU, even clearing a canvas costs a copy of it. */
let blankSize = "";

/** @param {number} time */
function xNearScreen(time) {
  return clamp(xOf(time), -1000, state.width + 1000);
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Row} row
 * @param {{kind?: LaneKind, laneRow?: number, begin: number, duration: number}} item
 */
function outline(context, row, { kind, laneRow, begin, duration }) {
  const band = row.bands.find((one) => one.kind === kind && one.row === laneRow);
  const { top, height } = band ?? { top: 1, height: row.height - 3 };
  const [left, right] = [Math.floor(xNearScreen(begin)), Math.floor(xNearScreen(begin + duration))];
  const spread = right - left < 4 ? 4 : 0;
  context.save();
  if (!row.fixed) {
    context.beginPath();
    context.rect(0, layout.fixedHeight, state.width, state.height);
    context.clip();
  }
  context.strokeRect(left - spread, yOf(row) + top, right - left + 2 * spread, height);
  context.restore();
}

/**
 * Where an arrow meets a track: at the screen's edge if the track is beyond it.
 * @param {number} id
 */
function arrowEnd(id) {
  const row = nearestRow(id);
  const band = row?.bands.at(0);
  const y = row ? yOf(row) + (band ? band.top + band.height / 2 : row.height / 2) : state.height;
  const clamped = clamp(y, row?.fixed ? 0 : layout.fixedHeight + 2, state.height - 2);
  return { y: clamped, isShown: clamped === y && row?.track.id === id };
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Wakeup} wakeup
 * @param {string} ink
 */
function drawArrow(context, { time, from, to, runs_at }, ink) {
  const [start, end] = [arrowEnd(from), arrowEnd(to)];
  const [x1, x2] = [xNearScreen(time), xNearScreen(runs_at ?? time)];
  // It leaves the waker at once, and follows the woken thread for as long as that waits for a CPU.
  const angle = x2 - x1 > 14 ? 0 : Math.atan2(end.y - start.y, x2 - x1);
  const arrow = new Path2D();
  arrow.moveTo(x1, start.y);
  if (angle === 0) arrow.bezierCurveTo(x1, end.y, x1, end.y, x2, end.y);
  else arrow.lineTo(x2, end.y);
  const tips = new Path2D();
  tips.arc(x1, start.y, 3, 0, 2 * Math.PI);
  tips.moveTo(x2, end.y);
  for (const turn of [-0.45, 0.45])
    tips.lineTo(x2 - 9 * Math.cos(angle + turn), end.y - 9 * Math.sin(angle + turn));
  for (const [colour, width] of /** @type {const} */ ([
    ["page", 3.5],
    [ink, 1.5],
  ])) {
    context.fillStyle = context.strokeStyle = theme(colour);
    context.lineWidth = width;
    context.stroke(arrow);
    context.fill(tips);
  }
}

/**
 * Names the tracks that arrows come from or go to beyond the screen, as far as there is room.
 * @param {CanvasRenderingContext2D} context
 * @param {Wakeup[]} arrows
 */
function drawCaptions(context, arrows) {
  /** @type {{x: number, y: number, width: number}[]} */
  const taken = [];
  const ends = [
    ...arrows.map(({ from, time }) => ({ id: from, time })),
    ...arrows.map(({ to, time, runs_at }) => ({ id: to, time: runs_at ?? time })),
  ];
  for (const { id, time } of ends) {
    const end = arrowEnd(id);
    if (end.isShown) continue;
    const text = trackName(state.tracks.get(id));
    const [x, y] = [xNearScreen(time) + 7, clamp(end.y, 9, state.height - 9)];
    const width = context.measureText(text).width + 8;
    if (taken.some((box) => Math.abs(box.y - y) < 16 && x < box.x + box.width && box.x < x + width))
      continue;
    taken.push({ x, y, width });
    context.fillStyle = theme("text");
    context.fillRect(x, y - 8, width, 16);
    context.fillStyle = theme("page");
    context.fillText(text, x + 4, y + 0.5);
  }
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Highlight} highlight
 */
function drawHighlight(context, { track, from, to, lane, row: laneRow, name }) {
  const row = nearestRow(track);
  if (!row) return;
  context.strokeStyle = theme("highlight");
  context.lineWidth = 3;
  let hasFunction = false;
  for (const band of row.bands.filter(({ kind }) => kind === "stack" && name !== undefined)) {
    const items = itemsOf(row.track, band);
    for (let at = 0; at < items.length; at += STRIDE) {
      const [begin, duration] = [items[at + BEGIN], items[at + DURATION]];
      if (nameOf("stack", items[at + NAME]) !== name || begin > to || begin + duration < from)
        continue;
      outline(context, row, { kind: "stack", laneRow: band.row, begin, duration });
      hasFunction = true;
    }
  }
  if (!hasFunction)
    outline(context, row, { kind: lane, laneRow, begin: from, duration: to - from });
}

/**
 * A span that found no row is drawn while it is selected, over the marks of its thread.
 * @param {CanvasRenderingContext2D} context
 * @param {Row} row
 * @param {Item} span
 */
function drawRowless(context, row, { name, begin, duration }) {
  const band = row.bands.find(({ kind }) => kind === "marks");
  if (!band || (!row.fixed && yOf(row) + band.top < layout.fixedHeight)) return;
  const [left, right, y] = [xNearScreen(begin), xNearScreen(begin + duration), yOf(row) + band.top];
  context.fillStyle = colourOf(name);
  context.fillRect(left, y, right - left, band.height);
  context.fillStyle = INK;
  if (band.height > 12) label(context, name, left, right, y + band.height / 2);
}

export function drawOverlay() {
  const hit = state.pointer && hitAt(state.pointer);
  const earlierBlank = blankSize;
  blankSize =
    hit || state.range || state.selected || state.highlight ? "" : `${state.width} ${state.height}`;
  if (blankSize && blankSize === earlierBlank) return;

  const context = blankCanvas("overlay", state.width, state.height);
  context.font = `11px ${theme("sans")}`;
  if (state.range) {
    const [left, right] = [state.range.from, state.range.to].map((time) =>
      Math.floor(xNearScreen(time)),
    );
    context.fillStyle = theme("accent-wash");
    context.fillRect(left, 0, right - left, state.height);
    context.fillStyle = theme("accent");
    for (const x of [left, right]) context.fillRect(x, 0, 1, state.height);
  }

  context.strokeStyle = theme("text");
  context.lineWidth = 1;
  if (hit)
    outline(context, hit.row, { ...hit, begin: hit.item[BEGIN], duration: hit.item[DURATION] });

  const { selected } = state;
  const row = selected && nearestRow(selected.track);
  context.lineWidth = 2;
  if (selected?.span && selected.lane === "marks" && row) drawRowless(context, row, selected);
  if (selected && row)
    outline(context, row, { ...selected, kind: selected.lane, laneRow: selected.row });
  if (state.highlight) drawHighlight(context, state.highlight);
  // Where a request's way is known, the wake-ups along it would say the same less clearly.
  const hops = state.answer && selected ? hopsOf(state.answer, selected) : [];
  const arrows = hops.length > 0 ? hops : state.wakeups;
  for (const arrow of arrows) drawArrow(context, arrow, hops.length > 0 ? "accent" : "text");
  drawCaptions(context, arrows);
}
