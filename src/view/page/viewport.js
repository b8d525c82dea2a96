// Which stretch of time is on the screen.

import { announce, state } from "./state.js";

/** @import {Interval} from "./state.js" */

const SHORTEST_NS = 20;

/**
 * @param {number} value
 * @param {number} low
 * @param {number} high
 */
export function clamp(value, low, high) {
  return Math.max(low, Math.min(high, value));
}

/** With a margin, so that the first and last events are not on the edge. */
export function wholeTrace() {
  const margin = Math.max(state.status.end * 0.005, SHORTEST_NS);
  return { from: -margin, to: state.status.end + margin };
}

export function view() {
  return state.zoom ?? wholeTrace();
}

export function timePerPixel() {
  const { from, to } = view();
  return (to - from) / state.width;
}

/** @param {number} time */
export function xOf(time) {
  return (time - view().from) / timePerPixel();
}

/** @param {number} x */
export function timeAt(x) {
  return view().from + x * timePerPixel();
}

/**
 * Far from time 0 a double is too coarse for the deepest zoom.
 * @param {number} time
 */
function shortestNear(time) {
  return Math.max(SHORTEST_NS, Math.abs(time) * 2 ** -44);
}

/**
 * Shows an interval, or the nearest that lies within the trace.
 * @param {Interval | null} wanted Null for the whole trace.
 */
export function show(wanted) {
  const whole = wholeTrace();
  const { from, to } = wanted ?? whole;
  const length = Math.max(to - from, shortestNear(to));
  const start = clamp((from + to - length) / 2, whole.from, whole.to - length);
  state.zoom = length >= whole.to - whole.from ? null : { from: start, to: start + length };
  announce("view");
}

/**
 * @param {number} factor Below 1 zooms in.
 * @param {number} x The place that stays still.
 */
export function zoomBy(factor, x) {
  const { from, to } = view();
  const length = Math.max((to - from) * factor, shortestNear(to));
  const start = timeAt(x) - (length * x) / state.width;
  show({ from: start, to: start + length });
}

/** @param {number} pixels */
export function panBy(pixels) {
  if (state.zoom) show({ from: timeAt(pixels), to: timeAt(state.width + pixels) });
}

/** @param {number} time */
export function centreOn(time) {
  panBy(xOf(time) - state.width / 2);
}

/**
 * Shows an interval with some of what surrounds it.
 * @param {Interval} interval
 */
export function frame({ from, to }) {
  const margin = to > from ? (to - from) * 0.3 : timePerPixel() * state.width * 0.02;
  show({ from: from - margin, to: to + margin });
}
