// Draws a peer's sync samples: how its clock's offset moved, and how well each was measured.

import { theme } from "./colours.js";
import { duration } from "./format.js";
import { state } from "./state.js";
import { clamp, xOf } from "./viewport.js";

/** @import {SyncSample} from "./types.js" */

/**
 * @param {CanvasRenderingContext2D} context
 * @param {SyncSample[]} samples
 * @param {number} y
 * @param {number} height
 */
export function drawSync(context, samples, y, height) {
  if (samples.length === 0) return;
  const low = Math.min(...samples.map(({ offset_ns, error_ns = 0 }) => offset_ns - error_ns));
  const high = Math.max(...samples.map(({ offset_ns, error_ns = 0 }) => offset_ns + error_ns));
  const yOf = (/** @type {number} */ offset) =>
    y + height - 5 - (high > low ? (offset - low) / (high - low) : 0.5) * (height - 10);
  const points = samples.map(({ time, offset_ns, error_ns = 0 }) => ({
    // A path with coordinates far off the canvas is not drawn at all.
    x: clamp(xOf(time), -1e6, 1e6),
    top: yOf(offset_ns + error_ns),
    middle: yOf(offset_ns),
    bottom: yOf(offset_ns - error_ns),
  }));

  context.fillStyle = theme("accent-wash");
  context.beginPath();
  for (const { x, top } of points) context.lineTo(x, top);
  for (const { x, bottom } of [...points].reverse()) context.lineTo(x, bottom);
  context.fill();

  context.fillStyle = context.strokeStyle = theme("accent");
  context.beginPath();
  for (const { x, middle } of points) context.lineTo(x, middle);
  context.stroke();
  for (const { x, middle } of points) {
    if (x > -2 && x < state.width + 2)
      context.fillRect(Math.round(x) - 2, Math.round(middle) - 2, 4, 4);
  }

  context.fillStyle = theme("muted");
  context.fillText(
    `Clock offset${high > low ? `, within ${duration(high - low)}` : ""}`,
    4,
    y + 10,
  );
}
