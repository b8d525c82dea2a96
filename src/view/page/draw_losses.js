// Draws losses: hatched, so that neither an empty track nor any colour can be taken for one.

import { theme } from "./colours.js";
import { eachVisible, label } from "./draw_lanes.js";
import { lostEvents } from "./format.js";
import { COUNT, LOST, UNCOUNTED } from "./items.js";

/** @import {Losses} from "./types.js" */
/** @typedef {{left: number, right: number, lost: number, gaps: number, uncounted: number}} Gap */

const NARROWEST = 3;
const HATCH_STEP = 7;

/**
 * The losses on the screen, joined where they touch.
 * @param {Losses[]} losses
 */
export function gapsOf(losses) {
  /** @type {Gap[]} */
  const all = [];
  for (const { items } of losses) {
    eachVisible(items, (at, left, right) => {
      const [lost, gaps, uncounted] = [LOST, COUNT, UNCOUNTED].map((place) => items[at + place]);
      all.push({ left, right: Math.max(right, left + NARROWEST), lost, gaps, uncounted });
    });
  }
  /** @type {Gap[]} */
  const joined = [];
  for (const gap of all.sort((a, b) => a.left - b.left)) {
    const last = joined.at(-1);
    if (!last || gap.left > last.right) {
      joined.push(gap);
      continue;
    }
    last.right = Math.max(last.right, gap.right);
    last.lost += gap.lost;
    last.gaps += gap.gaps;
    last.uncounted += gap.uncounted;
  }
  return joined;
}

/**
 * Goes below a track's items, since what is known of that time still stands.
 * @param {CanvasRenderingContext2D} context
 * @param {Gap[]} gaps
 * @param {number} y
 * @param {number} height
 */
export function drawGapWash(context, gaps, y, height) {
  context.fillStyle = theme("loss-wash");
  for (const { left, right } of gaps) context.fillRect(left, y, right - left, height);
}

/**
 * Goes above them.
 * @param {CanvasRenderingContext2D} context
 * @param {Gap[]} gaps
 * @param {number} y
 * @param {number} height
 */
export function drawGapHatch(context, gaps, y, height) {
  if (gaps.length === 0) return;
  context.save();
  context.fillStyle = context.strokeStyle = theme("loss");
  context.beginPath();
  for (const { left, right } of gaps) {
    context.rect(left, y, right - left, height);
    context.fillRect(left, y, 1, height);
    context.fillRect(right - 1, y, 1, height);
  }
  context.clip();
  context.beginPath();
  const [first, last] = [gaps[0].left, gaps[gaps.length - 1].right];
  // Every line has x + y a multiple of the step, so those of neighbouring rows meet.
  for (let x = first - ((first + y) % HATCH_STEP); x < last + height; x += HATCH_STEP) {
    context.moveTo(x, y);
    context.lineTo(x - height, y + height);
  }
  context.globalAlpha = 0.45;
  context.stroke();
  context.restore();
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Gap[]} gaps
 * @param {number} y The middle of the text.
 */
export function drawGapLabels(context, gaps, y) {
  for (const { left, right, lost, gaps: count, uncounted } of gaps) {
    const text = lostEvents(lost, count, uncounted);
    const width = context.measureText(text).width + 8;
    const x = Math.max(left, 0) + 3;
    if (x + width + 3 > right) continue;
    context.fillStyle = theme("loss-wash");
    context.fillRect(x, y - 7, width, 14);
    context.fillStyle = theme("loss");
    label(context, text, x, right, y);
  }
}
