// How long the spans of one name took. Each bar leads to the slowest span in it.

import { ask, Newest } from "./api.js";
import { colourOf } from "./colours.js";
import { button, byId, element, hint } from "./dom.js";
import { counted, duration, visible } from "./format.js";
import { choosing, goToSpan } from "./selection.js";
import { on, state } from "./state.js";

/** @import {Bucket, SpanStats} from "./types.js" */
/** @typedef {(ns: number) => number} Scale From a duration to its place in the plot, 0 to 1. */

const asking = new Newest();
/** @type {{name: string, bucket: Bucket, bar: HTMLElement}[]} */
let bars = [];

/**
 * @param {HTMLElement} part
 * @param {number} place
 */
function at(part, place) {
  part.style.left = `${place * 100}%`;
  return part;
}

/**
 * Heights are logarithmic too: one slow span among millions must still be a bar to click.
 * @param {string} name
 * @param {Bucket[]} buckets
 * @param {Scale} scale
 */
function makeBars(name, buckets, scale) {
  const most = Math.max(...buckets.map(({ count }) => count));
  return buckets.map((bucket) => {
    const { from_ns, to_ns, count, slowest } = bucket;
    const fill = element("span");
    fill.style.height = `${4 + (96 * Math.log1p(count)) / Math.log1p(most)}%`;
    fill.style.color = colourOf(name);
    const bar = at(
      button("bar", () => goToSpan(name, slowest), fill),
      scale(from_ns),
    );
    bar.style.width = `${(scale(to_ns) - scale(from_ns)) * 100}%`;
    bar.title =
      bar.ariaLabel = `${counted(count, "span")} of ${duration(from_ns)} to ${duration(to_ns)}`;
    return { name, bucket, bar };
  });
}

/**
 * @param {SpanStats} span
 * @param {Scale} scale
 */
function percentiles(span, scale) {
  const [median, tail] = [scale(span.p50_ns), scale(span.p99_ns)];
  const line = (/** @type {string} */ text, /** @type {number} */ place) =>
    at(element("div", "percentile", element("span", "", text)), place);
  return tail - median < 0.09 ? [line("p99", tail)] : [line("p50", median), line("p99", tail)];
}

/**
 * Powers of ten, or the two ends where fewer than two lie between them.
 * @param {number} low
 * @param {number} high
 */
function axisMarks(low, high) {
  const powers = [];
  const stride = high / (low + 1) > 1e6 ? 2 : 1;
  for (let power = Math.ceil(Math.log10(low + 1)); 10 ** power <= high; power += stride)
    powers.push(10 ** power);
  return powers.length < 2 ? [low, high] : powers;
}

function markSelected() {
  const { selected } = state;
  for (const { name, bucket, bar } of bars) {
    const isOurs = selected?.lane === "spans" && !selected.unfinished && selected.name === name;
    bar.ariaCurrent = String(
      isOurs && selected.duration >= bucket.from_ns && selected.duration < bucket.to_ns,
    );
  }
}

/** @param {SpanStats | undefined} span */
export async function showHistogram(span) {
  const signal = asking.restart();
  byId("histogram").ariaBusy = "true";
  const buckets = span?.count ? (await ask("histogram", { name: span.name }, signal)).buckets : [];
  byId("histogram").ariaBusy = "false";
  byId("histogram-name").textContent = visible(span?.name ?? "");
  if (!span || buckets.length === 0) {
    byId("histogram-body").replaceChildren(
      hint(span ? "No span of this name has both its ends." : "Nothing to plot."),
    );
    return;
  }
  const [low, high] = [buckets[0].from_ns, buckets[buckets.length - 1].to_ns];
  /** @type {Scale} */
  const scale = (ns) => (Math.log1p(ns) - Math.log1p(low)) / (Math.log1p(high) - Math.log1p(low));
  bars = makeBars(span.name, buckets, scale);
  markSelected();
  const marks = axisMarks(low, high).map((ns) =>
    at(element("span", "", duration(ns).replace(/\.0+ /, " ")), scale(ns)),
  );
  byId("histogram-body").replaceChildren(
    element("div", "plot", ...bars.map(({ bar }) => bar), ...percentiles(span, scale)),
    element("div", "axis", ...marks),
    hint("Click a bar to see its slowest span, and why."),
  );
}

/** @param {string} name */
export async function goToSlowest(name) {
  const tail = (await ask("histogram", { name }, choosing.restart())).buckets.at(-1);
  if (tail) await goToSpan(name, tail.slowest);
}

export function startHistogram() {
  on(["selection"], markSelected);
}
