// Which spans of the chosen name are set against the rest, and the scale of their durations.

import { ask } from "./api.js";
import { duration, roughTime } from "./format.js";
import { announce, state } from "./state.js";

/** @import {Region} from "./state.js" */
/** @import {Bucket} from "./types.js" */
/** @typedef {(ns: number) => number} Scale From a duration to its place in a plot, 0 to 1. */

/** Later and longer than any span, and still exact in an address. */
export const ENDLESS = 2 ** 60;

/** @param {Region | null} region */
export function setRegion(region) {
  state.region = region;
  announce("region");
}

/**
 * The user's choice, or else the slowest 1%.
 * @param {string} name
 * @param {AbortSignal} signal
 * @returns {Promise<Region>}
 */
export async function regionOf(name, signal) {
  if (state.region) return state.region;
  const { least } = await ask("tail", { name }, signal);
  return { from: 0, to: ENDLESS, least, most: ENDLESS };
}

/** @param {Region} region */
export function regionText({ from, to, least, most }) {
  const length =
    most >= ENDLESS ? `${duration(least)} or more` : `${duration(least)} to ${duration(most)}`;
  return `of ${length}${to < ENDLESS ? `, from ${roughTime(from, (to - from) / 10)} to ${roughTime(to, (to - from) / 10)}` : ""}`;
}

/**
 * A logarithmic scale for some buckets, and the durations to write along it: powers of ten, or the
 * two ends where fewer than two lie between them.
 * @param {Bucket[]} buckets
 */
export function axisOf(buckets) {
  const [low, high] = [buckets[0].from_ns, buckets[buckets.length - 1].to_ns];
  /** @type {Scale} */
  const scale = (ns) => (Math.log1p(ns) - Math.log1p(low)) / (Math.log1p(high) - Math.log1p(low));
  const powers = [];
  const stride = high / (low + 1) > 1e6 ? 2 : 1;
  for (let power = Math.ceil(Math.log10(low + 1)); 10 ** power <= high; power += stride)
    powers.push(10 ** power);
  const marks = (powers.length < 2 ? [low, high] : powers).map((ns) => ({
    place: scale(ns),
    text: duration(ns).replace(/\.0+ /, " "),
  }));
  return { scale, marks };
}
