// How long the spans of one name took. Each bar chooses its spans, and leads to the slowest.

import { ask } from "./api.js";
import { colourOf } from "./colours.js";
import { button, element, hint, titled } from "./dom.js";
import { counted, duration } from "./format.js";
import { keepFilled, openTab, showTab } from "./panels.js";
import { axisOf, ENDLESS, setRegion } from "./region.js";
import { goToSpan } from "./selection.js";
import { chosenSpans, on, state } from "./state.js";
import { noSpans } from "./worst.js";

/** @import {Scale} from "./region.js" */
/** @import {Bucket, SpanStats} from "./types.js" */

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
    const choose = async () => {
      const wasComparing = openTab("right") === "compare";
      await goToSpan({ name, ...slowest });
      if (wasComparing) showTab("right", "compare");
      setRegion({ from: 0, to: ENDLESS, least: from_ns, most: to_ns });
    };
    const title = `${counted(count, "span")} of ${duration(from_ns)} to ${duration(to_ns)}`;
    const bar = at(titled(button("bar", choose, fill), title, String(from_ns)), scale(from_ns));
    bar.style.width = `${(scale(to_ns) - scale(from_ns)) * 100}%`;
    bar.ariaLabel = title;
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

function markSelected() {
  const { selected } = state;
  for (const { name, bucket, bar } of bars) {
    const isOurs = selected?.span === "whole" && selected.name === name;
    bar.ariaCurrent = String(
      isOurs && selected.duration >= bucket.from_ns && selected.duration < bucket.to_ns,
    );
  }
}

/** @param {AbortSignal} signal */
async function makeHistogram(signal) {
  const span = chosenSpans();
  if (!span) return [noSpans()];
  const { buckets } = await ask("histogram", { name: span.name }, signal);
  if (buckets.length === 0) return [hint("No span of this name has both its ends.")];
  const { scale, marks } = axisOf(buckets);
  bars = makeBars(span.name, buckets, scale);
  markSelected();
  const most = Math.max(...buckets.map(({ count }) => count));
  return [
    element("div", "plot", ...bars.map(({ bar }) => bar), ...percentiles(span, scale)),
    element("div", "axis", ...marks.map(({ place, text }) => at(element("span", "", text), place))),
    hint(
      `Heights are logarithmic, up to ${counted(most, "span")}. Click a bar to go to its slowest span. Flame graph and Compare then have all of its spans.`,
    ),
  ];
}

export function startHistogram() {
  keepFilled("histogram", ["spans", "span"], makeHistogram);
  on(["selection"], markSelected);
}
