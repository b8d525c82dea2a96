// Finds what is drawn at a place.

import { itemNear } from "./items.js";
import { rowAt, yOf } from "./layout.js";
import { timeAt, timePerPixel } from "./viewport.js";
import { itemsOf, lossesOf } from "./windows.js";

/** @import {Row} from "./layout.js" */
/** @import {LaneKind} from "./types.js" */
/** @typedef {{row: Row, kind: LaneKind, laneRow: number, item: number[]}} Hit */

export const REACH_PIXELS = 4;

/**
 * An item wins over the loss behind it.
 * @param {{x: number, y: number}} place
 * @returns {Hit | undefined}
 */
export function hitAt({ x, y }) {
  const row = rowAt(y);
  if (!row) return undefined;
  const near = (/** @type {number[]} */ items) =>
    itemNear(items, timeAt(x), REACH_PIXELS * timePerPixel());

  const band = row.bands.findLast(({ top }) => top <= y - yOf(row)) ?? row.bands.at(0);
  const item = band && near(itemsOf(row.track, band));
  if (band && item) return { row, kind: band.kind, laneRow: band.row, item };
  const loss = lossesOf(row.track)
    .map(({ items }) => near(items))
    .find(Boolean);
  return loss && { row, kind: "losses", laneRow: 0, item: loss };
}
