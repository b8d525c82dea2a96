// Draws the items of one lane.

import { colourOf, INK, theme } from "./colours.js";
import { number, visible } from "./format.js";
import {
  BEGIN,
  BUSY,
  COUNT,
  DURATION,
  MAX,
  MIN,
  NAME,
  ON_CPU,
  STRIDE,
  UNFINISHED,
} from "./items.js";
import { state } from "./state.js";
import { clamp, timePerPixel, view } from "./viewport.js";
import { nameOf } from "./windows.js";

/** @import {LaneKind, Track} from "./types.js" */
/** @typedef {CanvasRenderingContext2D} Context */
/** @typedef {{kind: LaneKind, items: number[], y: number, height: number}} Lane */

const NARROWEST_LABEL = 26;
/** Each state's colour in the theme, and how much of the lane's height it fills. */
const STATE_LOOKS = new Map([
  ["running", { colour: "running", fill: 1 }],
  ["runnable", { colour: "runnable", fill: 0.7 }],
  ["blocked", { colour: "unknown", fill: 0.45 }],
  ["sleeping", { colour: "blocked", fill: 0.15 }],
]);

/**
 * Calls `draw` with the whole pixels of each item that is on the screen. None is narrower than 1.
 * @param {number[]} items
 * @param {(at: number, left: number, right: number) => void} draw
 */
export function eachVisible(items, draw) {
  const { from } = view();
  const scale = 1 / timePerPixel();
  for (let at = 0; at < items.length; at += STRIDE) {
    const begin = (items[at + BEGIN] - from) * scale;
    const end = begin + items[at + DURATION] * scale;
    if (begin > state.width) break;
    if (end < -4) continue;
    const left = Math.floor(Math.max(begin, -8));
    draw(at, left, Math.max(left + 1, Math.floor(Math.min(end, state.width + 8))));
  }
}

/** Joins touching boxes of one look: a zoomed-out lane has a box for every pixel. */
class Boxes {
  #context;
  #box = { colour: "", alpha: 1, left: 0, right: 0, y: 0, height: 0 };

  /** @param {Context} context */
  constructor(context) {
    this.#context = context;
  }

  /**
   * @param {string} colour
   * @param {number} alpha
   * @param {number} left
   * @param {number} right
   * @param {number} y
   * @param {number} height
   */
  add(colour, alpha, left, right, y, height) {
    const last = this.#box;
    const looksAlike =
      colour === last.colour && alpha === last.alpha && y === last.y && height === last.height;
    if (looksAlike && left <= last.right) {
      last.right = Math.max(last.right, right);
      return;
    }
    this.flush();
    if (colour !== last.colour) this.#context.fillStyle = colour;
    // In place: a new object for each of 50,000 boxes a frame would swell the tab's heap.
    last.colour = colour;
    last.alpha = alpha;
    last.left = left;
    last.right = right;
    last.y = y;
    last.height = height;
  }

  flush() {
    const { alpha, left, right, y, height } = this.#box;
    if (alpha !== 1) this.#context.globalAlpha = alpha;
    this.#context.fillRect(left, y, right - left, height);
    if (alpha !== 1) this.#context.globalAlpha = 1;
  }
}

/**
 * The colours of a lane's names, each worked out once.
 * @param {LaneKind} kind
 */
function colours(kind) {
  /** @type {Record<number, string>} */
  const known = {};
  return (/** @type {number} */ key) => (known[key] ??= colourOf(nameOf(kind, key)));
}

/**
 * Writes as much of a text as fits, from the left.
 * @param {Context} context
 * @param {string} text
 * @param {number} left
 * @param {number} right
 * @param {number} y
 */
export function label(context, text, left, right, y) {
  const x = Math.max(left, 0) + 4;
  const room = Math.min(right, state.width) - x - 3;
  let fitted = visible(text.slice(0, 200));
  const width = context.measureText(fitted).width;
  if (width > room) {
    const kept = Math.floor((fitted.length * (room - 9)) / width);
    if (kept < 2) return;
    fitted = `${fitted.slice(0, kept)}…`;
  }
  context.fillText(fitted, x, y, room);
}

/**
 * Spans, stacks, interrupts, and what ran on a CPU.
 * @param {Context} context
 * @param {Lane} lane
 */
function drawSlices(context, { kind, items, y, height }) {
  const colour = colours(kind);
  const boxes = new Boxes(context);
  /** @type {[number, number, number][]} */
  const wide = [];
  eachVisible(items, (at, left, right) => {
    const isMerged = items[at + COUNT] > 1;
    const alpha = isMerged && kind !== "stack" ? 0.5 + Math.round(items[at + BUSY] * 4) / 8 : 1;
    const gap = !isMerged && right - left > 3 ? 1 : 0;
    const fill =
      kind === "stack"
        ? theme(items[at + ON_CPU] ? "on-cpu" : "off-cpu")
        : colour(items[at + NAME]);
    boxes.add(fill, alpha, left, right - gap, y, height);
    if ((!isMerged || kind === "stack") && right - left >= NARROWEST_LABEL)
      wide.push([at, left, right]);
  });
  boxes.flush();
  if (height < 12) return;
  for (const [at, left, right] of wide) {
    if (items[at + UNFINISHED]) drawTornEnd(context, right, y, height);
    context.fillStyle = INK;
    label(context, nameOf(kind, items[at + NAME]), left, right, y + height / 2 + 0.5);
  }
}

/**
 * @param {Context} context
 * @param {number} x
 * @param {number} y
 * @param {number} height
 */
function drawTornEnd(context, x, y, height) {
  context.fillStyle = theme("page");
  context.beginPath();
  for (let step = 0; step <= 6; ++step) context.lineTo(x - (step % 2) * 6, y + (height * step) / 6);
  context.fill();
}

/**
 * @param {Context} context
 * @param {Lane} lane
 */
function drawStates(context, { kind, items, y, height }) {
  const [boxes, runningShares] = [new Boxes(context), /** @type {number[][]} */ ([])];
  eachVisible(items, (at, left, right) => {
    const name = nameOf(kind, items[at + NAME]);
    const look = STATE_LOOKS.get(name);
    if (!look) return;
    const filled = Math.max(2, Math.round(height * look.fill));
    boxes.add(theme(look.colour), 1, left, right, y + height - filled, filled);
    if (items[at + COUNT] > 1 && name !== "running" && items[at + BUSY] > 0) {
      runningShares.push([left, right, Math.max(3, Math.round(height * items[at + BUSY]))]);
    }
  });
  for (const [left, right, filled] of runningShares) {
    boxes.add(theme("running"), 1, left, right, y + height - filled, filled);
  }
  boxes.flush();
}

/**
 * An instant is a triangle where there is room, and a tick in a crowd.
 * @param {Context} context
 * @param {Lane} lane
 */
function drawMarks(context, { kind, items, y, height }) {
  const colour = colours(kind);
  const boxes = new Boxes(context);
  const room = 10 * timePerPixel();
  /** @type {[number, number][]} */
  const alone = [];
  eachVisible(items, (at, left, right) => {
    const before = at > 0 ? items[at - STRIDE] + items[at - STRIDE + DURATION] : -Infinity;
    const after = at + STRIDE < items.length ? items[at + STRIDE] : Infinity;
    const isAlone = right - left <= 2 && Math.min(items[at] - before, after - items[at]) > room;
    if (isAlone) alone.push([at, left + 0.5]);
    else boxes.add(colour(items[at + NAME]), 1, left, right, y + 2, height - 2);
  });
  boxes.flush();
  const half = Math.min(4.5, height / 2 + 0.5);
  for (const [at, x] of alone) {
    context.fillStyle = colour(items[at + NAME]);
    context.beginPath();
    context.moveTo(x, y);
    context.lineTo(x + half, y + height);
    context.lineTo(x - half, y + height);
    context.fill();
  }
}

/**
 * A step plot on the scale of the whole trace. Merged values show their least and greatest.
 * @param {Context} context
 * @param {Lane} lane
 * @param {Track} track
 */
function drawCounter(context, { items, y, height }, track) {
  const [low, high] = [Math.min(0, track.min ?? 0), Math.max(0, track.max ?? 0)];
  const yOf = (/** @type {number} */ value) =>
    y + height - 2 - Math.round(clamp((value - low) / (high - low || 1), 0, 1) * (height - 2));
  const colour = colourOf(track.name);
  const [area, line] = [new Boxes(context), new Boxes(context)];
  const zero = yOf(0) + 2;
  /** @type {number | undefined} */
  let previous;
  let drawnTo = -Infinity;
  eachVisible(items, (at, left, right) => {
    if (items[at + MIN] === null || items[at + MAX] === null) return;
    const [top, bottom] = [yOf(items[at + MAX]), yOf(items[at + MIN])];
    area.add(
      colour,
      0.35,
      Math.max(left, drawnTo),
      right,
      Math.min(top, zero),
      Math.abs(zero - top),
    );
    if (previous !== undefined && left <= drawnTo) {
      line.add(colour, 1, left, left + 1, Math.min(previous, top), Math.abs(previous - top) + 2);
    }
    line.add(colour, 1, left, right, top, bottom - top + 2);
    [previous, drawnTo] = [top, right];
  });
  area.flush();
  line.flush();
  context.fillStyle = theme("muted");
  context.fillText(number(high), 4, y + 6);
}

/**
 * @param {Context} context
 * @param {Lane} lane
 * @param {Track} track
 */
export function drawLane(context, lane, track) {
  if (lane.kind === "state") drawStates(context, lane);
  else if (lane.kind === "marks") drawMarks(context, lane);
  else if (lane.kind === "counter") drawCounter(context, lane, track);
  else drawSlices(context, lane);
}

/** @param {string} name */
export function stateColour(name) {
  return `var(--${STATE_LOOKS.get(name)?.colour ?? "unknown"})`;
}
