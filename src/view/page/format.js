// Numbers, times and names as people read them.

import { state } from "./state.js";

/** @import {Frame, Track} from "./types.js" */

export const UNITS = ["ns", "µs", "ms", "s"];

const grouped = new Intl.NumberFormat("en-US", { maximumFractionDigits: 3 });
const precise = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 7 });

/** @param {number} value */
export function number(value) {
  return (Math.abs(value) < 1 ? precise : grouped).format(value);
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * With three significant digits.
 * @param {number} ns
 */
export function duration(ns) {
  if (!state.status.in_nanoseconds) return counted(Math.round(ns), "tick");
  let [value, unit] = [ns, 0];
  for (; Math.abs(value) >= 999.5 && unit < UNITS.length - 1; ++unit) value /= 1000;
  const digits = unit === 0 || Math.abs(value) >= 999.5 ? value.toFixed(0) : value.toPrecision(3);
  return `${digits} ${UNITS[unit]}`;
}

/** @param {number} ns */
export function exactDuration(ns) {
  const isExact = ns < 1000 || !state.status.in_nanoseconds;
  return isExact ? duration(ns) : `${duration(ns)} (${number(ns)} ns)`;
}

/**
 * The `ts` that `weft report` gives a time.
 * @param {number} time
 */
export function absolute(time) {
  return BigInt(state.status.origin) + BigInt(Math.round(time));
}

/**
 * As `weft report -t` prints it, and `--from` takes it.
 * @param {bigint} ts
 */
export function timestamp(ts) {
  if (!state.status.in_nanoseconds) return String(ts);
  const digits = String(ts < 0n ? -ts : ts).padStart(10, "0");
  return `${ts < 0n ? "-" : ""}${digits.slice(0, -9)}.${digits.slice(-9)} s`;
}

/**
 * A time as `timestamp` writes it, with only the digits that `grain` can change.
 * @param {number} time
 * @param {number} grain
 */
export function roughTime(time, grain) {
  const dropped = Math.min(8, Math.floor(Math.log10(Math.max(grain, 1))));
  return timestamp(absolute(time)).replace(new RegExp(`\\d{${dropped}} s$`), " s");
}

/** @param {number} fraction */
export function percent(fraction) {
  return fraction > 0 && fraction < 0.005 ? "<1%" : `${Math.round(fraction * 100)}%`;
}

/**
 * Control characters would be invisible, and those that steer direction would reorder the text
 * around them, so both become escapes.
 * @param {string} text
 */
export function visible(text) {
  return text.replace(/[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, (character) => {
    const code = character.charCodeAt(0).toString(16);
    return code.length > 2 ? `\\u${code}` : `\\x${code.padStart(2, "0")}`;
  });
}

/**
 * @param {unknown} value
 * @returns {string}
 */
export function fieldValue(value) {
  if (Array.isArray(value)) return `[${value.map(fieldValue).join(", ")}]`;
  if (typeof value !== "object" || value === null) return visible(String(value));
  const members = Object.entries(value).map(
    ([name, member]) => `${visible(name)}: ${fieldValue(member)}`,
  );
  return `{${members.join(", ")}}`;
}

/** @param {Track | undefined} track */
export function trackName(track) {
  if (!track) return "unknown";
  return visible(track.tid === undefined ? track.name : `${track.name} ${track.tid}`);
}

/** @param {Frame} frame */
export function sourceOf({ file, line, module }) {
  return visible(line ? `${file.split("/").at(-1)}:${line}` : module);
}

/** @param {string} text */
export function capitalised(text) {
  // A thread's name, such as worker-12, must stay as it is.
  return /^[a-z]+([ ,.]|$)/.test(text) ? text[0].toUpperCase() + text.slice(1) : text;
}

/**
 * @param {number} count In the gaps whose size is known.
 * @param {number} gaps
 * @param {number} uncounted The gaps whose size is not.
 */
export function lostEvents(count, gaps, uncounted) {
  if (gaps === 0) return "No data";
  const unknown = `${counted(uncounted, "gap")} of unknown size`;
  if (uncounted >= gaps) return unknown;
  const sized = gaps - uncounted;
  const known = `${counted(count, "event")} lost${sized > 1 ? ` in ${number(sized)} gaps` : ""}`;
  return uncounted > 0 ? `${known}, and ${unknown}` : known;
}
