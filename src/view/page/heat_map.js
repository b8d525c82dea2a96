// The spans of one name by when they began and how long they took. A drag chooses a region.

import { ask } from "./api.js";
import { theme } from "./colours.js";
import { blankCanvas, byId, hint, onDrag } from "./dom.js";
import { counted, roughTime } from "./format.js";
import { allLosses } from "./overview.js";
import { keepFilled, openTab, showTab } from "./panels.js";
import { axisOf, regionText, setRegion } from "./region.js";
import { chosenSpans, on, state } from "./state.js";
import { clamp } from "./viewport.js";
import { noSpans } from "./worst.js";

/** @import {Region} from "./state.js" */
/** @import {Histogram} from "./types.js" */

const MARGIN = { left: 52, right: 12, top: 10, bottom: 20 };
const NARROWEST_CELL = 5;

/** @type {Histogram | null} */
let counts = null;
/** @type {Region | null} While a drag lasts. */
let dragged = null;

/**
 * Where things go on the canvas, at its present size.
 * @param {Histogram} histogram
 */
function plotOf({ buckets, column_ns }) {
  const { clientWidth: width, clientHeight: height } = byId("heat-plot");
  const [across, down] = [width - MARGIN.left - MARGIN.right, height - MARGIN.top - MARGIN.bottom];
  const joined = Math.max(
    1,
    Math.ceil((buckets[0].columns.length * NARROWEST_CELL) / Math.max(across, 1)),
  );
  const [step, count] = [joined * column_ns, Math.ceil(buckets[0].columns.length / joined)];
  const { scale, marks } = axisOf(buckets);
  const rows = buckets.map((bucket) => ({
    ...bucket,
    cells: Array.from({ length: count }, (_, index) =>
      bucket.columns.slice(index * joined, (index + 1) * joined).reduce((sum, one) => sum + one, 0),
    ),
  }));
  const xOf = (/** @type {number} */ time) =>
    Math.round(MARGIN.left + clamp(time / (step * count), 0, 1) * across);
  const yAt = (/** @type {number} */ place) =>
    Math.round(MARGIN.top + (1 - clamp(place, 0, 1)) * down);
  const yOf = (/** @type {number} */ ns) => yAt(scale(ns));
  return { width, height, across, step, count, rows, marks, xOf, yAt, yOf };
}

function draw() {
  if (!counts || byId("heat").hidden) return;
  const { width, height, step, count, rows, marks, xOf, yAt, yOf } = plotOf(counts);
  const context = blankCanvas("heat-canvas", width, height);
  const box = (/** @type {Region} */ { from, to, least, most }) =>
    /** @type {const} */ ([
      xOf(from),
      yOf(most),
      Math.max(1, xOf(to) - xOf(from)),
      Math.max(2, yOf(least) - yOf(most)),
    ]);
  context.font = `10px ${theme("sans")}`;
  context.textAlign = "right";
  for (const { place, text } of marks) {
    context.fillStyle = theme("grid");
    context.fillRect(MARGIN.left, yAt(place), xOf(Infinity) - MARGIN.left, 1);
    context.fillStyle = theme("muted");
    context.fillText(text, MARGIN.left - 6, yAt(place));
  }
  for (const [part, align] of /** @type {const} */ ([
    [0, "left"],
    [0.5, "center"],
    [1, "right"],
  ])) {
    context.textAlign = align;
    context.fillText(roughTime(part * step * count, step), xOf(part * step * count), height - 8);
  }
  // Counts are logarithmic, and a lone span is never faint.
  const fullest = Math.max(2, ...rows.map(({ cells }) => Math.max(...cells)));
  context.fillStyle = theme("accent");
  for (const { cells, from_ns: least, to_ns: most } of rows) {
    cells.forEach((spans, index) => {
      context.globalAlpha = 0.55 + (0.45 * Math.log(spans)) / Math.log(fullest);
      if (spans > 0)
        context.fillRect(...box({ from: index * step, to: (index + 1) * step, least, most }));
    });
  }
  context.globalAlpha = 1;
  context.fillStyle = theme("loss");
  for (const { begin, duration } of allLosses)
    context.fillRect(xOf(begin), 2, Math.max(2, xOf(begin + duration) - xOf(begin)), 4);
  const region = dragged ?? state.region;
  context.strokeStyle = theme("highlight");
  context.lineWidth = 2;
  if (region) context.strokeRect(...box(region));
}

/**
 * The cells between two points, and how many spans they hold.
 * @param {Histogram} histogram
 * @param {PointerEvent[]} points
 */
function cellsAt(histogram, ...points) {
  const { across, step, count, rows, yOf } = plotOf(histogram);
  const columns = points.map(({ offsetX }) =>
    clamp(Math.floor(((offsetX - MARGIN.left) / across) * count), 0, count - 1),
  );
  const [first, last] = [Math.min(...columns), Math.max(...columns) + 1];
  const heights = points.map(({ offsetY }) => offsetY);
  const met = rows.filter(
    (row) => yOf(row.to_ns) <= Math.max(...heights) && yOf(row.from_ns) >= Math.min(...heights),
  );
  if (met.length === 0) return null;
  const region = {
    from: first * step,
    to: last * step,
    least: met[0].from_ns,
    most: met[met.length - 1].to_ns,
  };
  const spans = met
    .flatMap(({ cells }) => cells.slice(first, last))
    .reduce((sum, one) => sum + one, 0);
  return { region, spans };
}

/** @param {PointerEvent} press */
function chooseRegion(press) {
  const move = (/** @type {PointerEvent} */ now) => {
    const cells = counts && cellsAt(counts, press, now);
    dragged = cells?.spans ? cells.region : null;
    draw();
  };
  move(press);
  const release = () => {
    const region = dragged;
    dragged = null;
    setRegion(region);
    if (region && openTab("right") !== "flame") showTab("right", "compare");
  };
  return { move, release };
}

/** @param {AbortSignal} signal */
async function load(signal) {
  const span = chosenSpans();
  counts = span?.count ? await ask("histogram", { name: span.name }, signal) : null;
  byId("heat-plot").hidden = !counts;
  draw();
  if (!counts) return [span ? hint("No span of this name has both its ends.") : noSpans()];
  return [
    hint(
      "Duration against time. Drag around some spans to see what sets them apart. Esc clears the box.",
    ),
  ];
}

export function startHeatMap() {
  const canvas = byId("heat-canvas");
  keepFilled("heat-note", ["spans", "span"], load);
  on(["region", "theme", "tabs", "data"], draw);
  new ResizeObserver(draw).observe(byId("heat-plot"));
  onDrag(canvas, chooseRegion);
  canvas.addEventListener("pointermove", (event) => {
    const cells = counts && cellsAt(counts, event);
    canvas.title = cells?.spans
      ? `${counted(cells.spans, "span")} ${regionText(cells.region)}`
      : "";
  });
}
