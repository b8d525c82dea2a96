// The time axis. Its times are those of `weft report`: a base in the corner, plus each tick's label.

import { theme } from "./colours.js";
import { blankCanvas, byId } from "./dom.js";
import { absolute, exactDuration, number, timestamp, UNITS } from "./format.js";
import { state } from "./state.js";
import { clamp, timePerPixel, view, xOf } from "./viewport.js";

const HEIGHT = 26;
const LEAST_TICK_PIXELS = 90;

export function ticks() {
  const { from, to } = view();
  const least = Math.max(1, timePerPixel() * LEAST_TICK_PIXELS);
  const exponent = Math.floor(Math.log10(least));
  const step =
    [1, 2, 5, 10].map((digit) => digit * 10 ** exponent).find((one) => one >= least) ?? 1;
  const unit = state.status.in_nanoseconds
    ? clamp(Math.floor(Math.log10(to - from) / 3), 0, UNITS.length - 1)
    : 0;
  const decimals = Math.max(0, 3 * unit - Math.floor(Math.log10(step) + 1e-9));

  const start = absolute(Math.max(from, 0));
  const base = start - (start % BigInt(Math.max(1000 ** (unit + 1), 10 ** (exponent + 2))));
  const baseTime = Number(base - absolute(0));
  const first = Math.ceil((Math.max(from, 0) - baseTime) / step);
  const marks = Array.from({ length: Math.ceil((to - from) / step) + 1 }, (_, index) => {
    const offset = (first + index) * step;
    const text = state.status.in_nanoseconds
      ? `${(offset / 1000 ** unit).toFixed(decimals)} ${UNITS[unit]}`
      : number(offset);
    return {
      x: Math.floor(xOf(baseTime + offset)),
      text: base === 0n || offset < 0 ? text : `+${text}`,
    };
  });
  return { base, marks };
}

/** @param {CanvasRenderingContext2D} context */
function drawRange(context) {
  if (!state.range) return;
  const [left, right] = [state.range.from, state.range.to].map((time) =>
    clamp(xOf(time), -1, state.width + 1),
  );
  if (right < 0 || left > state.width) return;
  const text = exactDuration(state.range.to - state.range.from);
  const width = context.measureText(text).width + 14;
  const x = clamp((left + right - width) / 2, 0, state.width - width);
  context.fillStyle = theme("accent");
  context.fillRect(left, HEIGHT - 3, Math.max(1, right - left), 3);
  context.beginPath();
  context.roundRect(x, 3, width, 18, 4);
  context.fill();
  context.fillStyle = theme("page");
  context.fillText(text, x + 7, 12.5);
}

export function drawRuler() {
  const context = blankCanvas("ruler", state.width, HEIGHT);
  context.font = `11px ${theme("sans")}`;
  context.fillStyle = theme("line");
  context.fillRect(0, HEIGHT - 1, state.width, 1);
  const { base, marks } = ticks();
  for (const { x, text } of marks) {
    context.fillStyle = theme("line");
    context.fillRect(x, 6, 1, HEIGHT - 6);
    context.fillStyle = theme("muted");
    context.fillText(text, x + 5, 13);
  }
  drawRange(context);
  byId("scale").textContent =
    base === 0n ? "" : timestamp(base).replace(/(\.0{9}|0{6}|0{3}) s$/, " s");
}
