// The strip that shows the whole trace: how many events came when, the losses, and the view's place.

import { ask } from "./api.js";
import { theme } from "./colours.js";
import { blankCanvas, byId, onDrag } from "./dom.js";
import { BEGIN, DURATION, STRIDE } from "./items.js";
import { announce, machines, on, state } from "./state.js";
import { centreOn, clamp, show, view, wholeTrace } from "./viewport.js";

const HEIGHT = 30;
const COLUMN = 3;
const LOSS_PIXELS = 2000;

let density = { step: 1, counts: /** @type {number[]} */ ([]) };
/** @type {{begin: number, duration: number}[]} In time order; close ones are merged. */
export let allLosses = [];

export async function loadOverview() {
  density = await ask("density");
  const tracks = machines()
    .map(({ id }) => id)
    .join();
  if (tracks) {
    const { losses } = await ask("window", {
      tracks,
      from: 0,
      to: state.status.end + 1,
      pixels: LOSS_PIXELS,
    });
    allLosses = losses
      .flatMap(({ items }) =>
        Array.from({ length: items.length / STRIDE }, (_, index) => ({
          begin: items[index * STRIDE + BEGIN],
          duration: items[index * STRIDE + DURATION],
        })),
      )
      .sort((a, b) => a.begin - b.begin);
  }
  announce("data");
}

/** @param {number} x */
function timeOf(x) {
  const { from, to } = wholeTrace();
  return from + clamp(x / state.width, 0, 1) * (to - from);
}

export function drawOverview() {
  const context = blankCanvas("overview", state.width, HEIGHT);
  const whole = wholeTrace();
  const xOf = (/** @type {number} */ time) =>
    Math.round(((time - whole.from) / (whole.to - whole.from)) * state.width);

  // Buckets may be narrower or wider than a column, so a column has the mean of those that it meets.
  const columns = Array.from({ length: Math.ceil(state.width / COLUMN) }, (_, column) => {
    const [first, last] = [column, column + 1].map((edge) => timeOf(edge * COLUMN) / density.step);
    const counts = density.counts.slice(
      Math.max(0, Math.floor(first)),
      Math.max(0, Math.ceil(last)),
    );
    return counts.reduce((sum, count) => sum + count, 0) / Math.max(1, counts.length);
  });
  const most = Math.max(...columns) || 1;
  context.fillStyle = theme("density");
  columns.forEach((count, column) => {
    const height = Math.ceil(Math.sqrt(count / most) * (HEIGHT - 8));
    context.fillRect(column * COLUMN, HEIGHT - 1 - height, COLUMN - 1, height);
  });
  context.fillStyle = theme("loss");
  for (const { begin, duration } of allLosses) {
    context.fillRect(xOf(begin), 0, Math.max(2, xOf(begin + duration) - xOf(begin)), 4);
  }
  context.fillStyle = theme("line");
  context.fillRect(0, HEIGHT - 1, state.width, 1);

  if (!state.zoom) return;
  const left = xOf(state.zoom.from);
  const width = Math.max(3, xOf(state.zoom.to) - left);
  context.fillStyle = theme("accent-wash");
  context.fillRect(left, 0, width, HEIGHT);
  context.strokeStyle = theme("accent");
  context.strokeRect(left + 0.5, 0.5, width - 1, HEIGHT - 1);
}

/** A drag moves the view if it starts in it, and else chooses a new one. A click goes there. */
export function startOverview() {
  on(["retry"], loadOverview);
  onDrag(byId("overview"), (press) => {
    const [start, { from, to }] = [timeOf(press.offsetX), view()];
    const isInView = state.zoom !== null && start >= from && start <= to;
    if (!isInView) centreOn(start);
    return {
      move(event) {
        const now = timeOf(event.offsetX);
        if (isInView) centreOn((from + to) / 2 + now - start);
        else if (Math.abs(event.offsetX - press.offsetX) > 3)
          show({ from: Math.min(start, now), to: Math.max(start, now) });
      },
    };
  });
}
