// Flame graphs of the selected span, of a range, or of some spans against the rest of their name.

import { ask } from "./api.js";
import { choice, element, hint } from "./dom.js";
import { flameGraph, timeIn } from "./draw_flame.js";
import { counted, duration, percent, trackName, visible } from "./format.js";
import { keepFilled } from "./panels.js";
import { regionOf, regionText } from "./region.js";
import { announce, chosenSpans, machines, on, state } from "./state.js";

/** @import {Child} from "./dom.js" */
/** @import {Mode} from "./draw_flame.js" */
/** @import {Answer, Flame} from "./types.js" */

/** An address has only so much room. */
const MOST_SCOPES = 200;

/** @type {Mode} */
let mode = "all";

/** @param {Answer} answer */
function ownScopes({ why, path }) {
  return path.filter(({ track }, index) => track !== undefined && why.path[index].kind === "work");
}

/** @returns {[typeof state.flameOf, string][]} */
function subjects() {
  const { answer, range } = state;
  const own = new Set(answer ? ownScopes(answer).map(({ track }) => track) : []);
  const others = new Set(
    answer?.mentions
      .filter(({ kind, track }) => kind === "function" && !own.has(track))
      .map(({ track }) => track),
  );
  /** @type {[typeof state.flameOf, string][]} */
  const all = answer ? [["span", "This span"]] : [];
  for (const track of [...others].slice(0, 3))
    all.push([track, trackName(state.tracks.get(track))]);
  if (chosenSpans()?.count)
    all.push(["region", state.region ? "Chosen spans" : "Slow against typical"]);
  return [...all, ["range", range ? "Range" : "Whole trace"]];
}

/**
 * @param {Flame} flame
 * @param {number} side
 * @param {string} title
 * @param {number} [ns] How long it took, if the samples could cover just that.
 * @param {Parameters<typeof flameGraph>[1]["note"]} [note]
 */
function figure({ frames, has_samples }, side, title, ns, note) {
  const sampled = frames.length > 0 ? timeIn(frames[0], side, "all") : 0;
  const cover = ns && sampled ? `. Samples cover ${percent(Math.min(1, sampled / ns))} of it` : "";
  const none = !has_samples
    ? "This trace has no sampled stacks. weft record takes them unless it is given --events-only."
    : sampled > 0
      ? `No sampled time was ${mode === "on_cpu" ? "on" : "off"} the CPU.`
      : "No sample fell in this time. weft looks at a thread only while it is in a slow span.";
  const isEmpty = sampled === 0 || timeIn(frames[0], side, mode) === 0;
  const graph = isEmpty
    ? hint(none)
    : flameGraph(frames, { side, mode, marked: state.highlight?.name, note });
  return element("figure", "", element("figcaption", "", title + cover), graph);
}

/**
 * @param {{track?: number, from: number, to: number}[]} scopes
 * @param {string} title
 * @param {boolean} isOneAtATime
 * @param {AbortSignal} signal
 */
async function ofScopes(scopes, title, isOneAtATime, signal) {
  if (scopes.length === 0) return [hint("It is not known which thread had this span.")];
  const some = scopes.slice(0, MOST_SCOPES);
  const texts = some.map(({ track, from, to }) =>
    [track, Math.floor(from), Math.ceil(to)].join(":"),
  );
  const flame = await ask("flame", { scopes: texts.join() }, signal);
  const ns = some.reduce((sum, { from, to }) => sum + to - from, 0);
  if (some.length < scopes.length)
    title += `, the first ${some.length} of ${counted(scopes.length, "part")}`;
  return [
    isOneAtATime ? figure(flame, 0, `${title}: ${duration(ns)}`, ns) : figure(flame, 0, title),
  ];
}

/**
 * @param {string} name
 * @param {AbortSignal} signal
 */
async function ofRegion(name, signal) {
  const region = await regionOf(name, signal);
  const flame = await ask("region_flame", { name, ...region }, signal);
  const titles = [`${visible(name)} ${regionText(region)}`, "The rest"];
  const figures = flame.sides.flatMap(({ count, mean_ns }, side) => {
    const title = `${titles[side]}: ${counted(count, "span")}, ${duration(mean_ns)} on average`;
    const note = (/** @type {Flame["frames"][0]} */ frame) =>
      `Sampled in the mean ${side ? "chosen" : "other"} span: ${duration(timeIn(frame, 1 - side, mode))}`;
    return count > 0 ? [figure(flame, side, title, mean_ns, note)] : [];
  });
  return [element("div", "figures", ...figures)];
}

/**
 * @param {typeof state.flameOf} shown
 * @param {AbortSignal} signal
 * @returns {Promise<Child[]>}
 */
function figuresOf(shown, signal) {
  const [{ answer, range }, spans] = [state, chosenSpans()];
  if (shown === "region" && spans) return ofRegion(spans.name, signal);
  if (shown === "range" || !answer) {
    const scopes = machines().map(({ id }) => ({
      track: id,
      ...(range ?? { from: 0, to: state.status.end }),
    }));
    return ofScopes(
      scopes,
      `All threads${range ? `, for ${duration(range.to - range.from)}` : ""}`,
      false,
      signal,
    );
  }
  const { name, begin, duration: length } = answer.place;
  if (typeof shown === "string")
    return ofScopes(ownScopes(answer), `${visible(name)} in its threads`, true, signal);
  const title = `${trackName(state.tracks.get(shown))} during ${visible(name)}`;
  return ofScopes([{ track: shown, from: begin, to: begin + length }], title, true, signal);
}

/** @param {AbortSignal} signal */
async function makeFlame(signal) {
  if (!state.status.done) return [hint("Flame graphs follow when all is read.")];
  if (state.flameOf === "span" && state.isAskingWhy) return [hint("Asking why…")];
  const all = subjects();
  const [shown] = all.find(([value]) => value === state.flameOf) ?? all[0];
  /** @type {[Mode, string][]} */
  const modes = [
    ["all", "All"],
    ["on_cpu", "On CPU"],
    ["off_cpu", "Off CPU"],
  ];
  const tools = element(
    "div",
    "tools",
    choice(all, shown, (value) => ((state.flameOf = value), announce("flame"))),
    choice(modes, mode, (value) => ((mode = value), announce("flame"))),
  );
  return [tools, ...(await figuresOf(shown, signal))];
}

export function startFlame() {
  // It is of what the user has chosen last.
  on(["selection"], () => state.selected?.span && !state.keepsPanels && (state.flameOf = "span"));
  on(["range"], () => state.range && (state.flameOf = "range"));
  on(["region"], () => state.region && (state.flameOf = "region"));
  on(
    ["highlight"],
    () => state.highlight?.name !== undefined && (state.flameOf = state.highlight.track),
  );
  keepFilled(
    "flame",
    ["flame", "spans", "span", "answer", "range", "region", "highlight"],
    makeFlame,
  );
}
