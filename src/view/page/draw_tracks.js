// Draws the rows that are on the screen.

import { theme } from "./colours.js";
import { blankCanvas } from "./dom.js";
import { drawLane } from "./draw_lanes.js";
import { drawGapHatch, drawGapLabels, drawGapWash, gapsOf } from "./draw_losses.js";
import { drawSync } from "./draw_sync.js";
import { isGroup, layout, visibleRows, yOf } from "./layout.js";
import { ticks } from "./ruler.js";
import { state } from "./state.js";
import { clamp, xOf } from "./viewport.js";
import { itemsOf, lossesOf, shown } from "./windows.js";

/** @import {Row} from "./layout.js" */

/** @param {number} time */
function xOnScreen(time) {
  return clamp(Math.round(xOf(time)), 0, state.width);
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Row} row
 * @param {number[]} gridLines
 */
function drawRow(context, row, gridLines) {
  const { track, height } = row;
  const y = yOf(row);
  context.fillStyle = theme("group");
  context.fillRect(0, y, state.width, height);
  // Only time whose data is here gets the background on which nothing means idle.
  if (!isGroup(track) && shown.tracks.has(track.id)) {
    const { from, to, built } = shown.window;
    const left = xOnScreen(from);
    context.fillStyle = theme("page");
    context.fillRect(
      left,
      y,
      xOnScreen(state.status.done ? to : Math.min(to, built)) - left,
      height,
    );
  }
  context.fillStyle = theme("grid");
  if (!isGroup(track)) for (const x of gridLines) context.fillRect(x, y, 1, height);
  if (isGroup(track)) context.fillStyle = theme("line");
  context.fillRect(0, y + height - 1, state.width, 1);

  const gaps = gapsOf(lossesOf(track));
  drawGapWash(context, gaps, y, height);
  for (const band of row.bands) {
    const top = y + band.top;
    if (top > state.height || top + band.height < 0) continue;
    drawLane(
      context,
      { kind: band.kind, items: itemsOf(track, band), y: top, height: band.height },
      track,
    );
  }
  drawGapHatch(context, gaps, y, height);
  drawSync(context, state.syncSamples.get(track.id) ?? [], y, height);
  if (track.kind === "machine" || track.kind === "cpu") drawGapLabels(context, gaps, y + 11);
}

export function drawTracks() {
  const context = blankCanvas("tracks", state.width, state.height);
  context.font = `11px ${theme("sans")}`;
  context.fillStyle = theme("page");
  context.fillRect(0, 0, state.width, state.height);
  const gridLines = ticks().marks.map(({ x }) => x);
  for (const row of visibleRows()) drawRow(context, row, gridLines);

  context.fillStyle = theme("density");
  if (layout.fixedHeight > 0) context.fillRect(0, layout.fixedHeight - 1, state.width, 1);
  const unread = xOnScreen(state.status.built);
  if (!state.status.done && unread < state.width - 100) {
    context.fillStyle = theme("muted");
    context.fillText("Still reading…", unread + 10, 11);
  }
}
