// One flame graph, as boxes that grow downwards from the outermost frame.

import { button, element, replaceKeepingFocus, titled } from "./dom.js";
import { duration, percent, visible } from "./format.js";

/** @import {FlameFrame} from "./types.js" */
/** @typedef {"all" | "on_cpu" | "off_cpu"} Mode */

const ROW_HEIGHT = 18;
const LEAST_SHARE = 0.002;
const LEAST_NAMED_SHARE = 0.03;

/**
 * @param {FlameFrame} frame
 * @param {number} side
 * @param {Mode} mode
 */
export function timeIn(frame, side, mode) {
  return mode === "all" ? frame.on_cpu[side] + frame.off_cpu[side] : frame[mode][side];
}

/**
 * A frame's callers, itself, and all that it calls.
 * @param {FlameFrame[]} frames
 * @param {FlameFrame} root
 */
function familyOf(frames, root) {
  const at = frames.indexOf(root);
  const end = frames.findIndex(({ depth }, index) => index > at && depth <= root.depth);
  const callers = Array.from(
    { length: root.depth },
    (_, level) => frames.slice(0, at).findLast(({ depth }) => depth === level) ?? root,
  );
  return [...callers, ...frames.slice(at, end < 0 ? undefined : end)];
}

/**
 * @param {FlameFrame[]} frames
 * @param {{side: number, mode: Mode, marked?: string, note?: (frame: FlameFrame) => string}} options
 */
export function flameGraph(frames, { side, mode, marked, note }) {
  const graph = element("div", "flame");
  const zoomTo = (/** @type {FlameFrame} */ root) => {
    const whole = timeIn(root, side, mode);
    /** Where the next box begins, by depth. */
    const edges = [0];
    let deepest = 0;
    const boxes = familyOf(frames, root).flatMap((frame) => {
      const [ns, left] = [timeIn(frame, side, mode), edges[frame.depth]];
      const share = Math.min(1, ns / whole);
      edges[frame.depth + 1] = left;
      edges[frame.depth] = left + share;
      if (!(share >= LEAST_SHARE)) return [];
      deepest = Math.max(deepest, frame.depth);
      const name = visible(frame.name);
      const onCpu = mode === "all" ? frame.on_cpu[side] / ns : Number(mode === "on_cpu");
      const facts = `${duration(ns)}, ${percent(ns / timeIn(frames[0], side, mode))} of all; ${percent(onCpu)} on the CPU`;
      const box = button(
        frame.name === marked ? "marked" : "",
        () => zoomTo(frame),
        share < LEAST_NAMED_SHARE ? "" : name,
      );
      box.ariaLabel = name;
      Object.assign(box.style, {
        left: `${left * 100}%`,
        width: `${share * 100}%`,
        top: `${frame.depth * ROW_HEIGHT}px`,
      });
      box.style.setProperty("--share", `${onCpu * 100}%`);
      return [
        titled(
          box,
          [name, facts, note?.(frame)].filter(Boolean).join("\n"),
          String(frames.indexOf(frame)),
        ),
      ];
    });
    graph.style.height = `${(deepest + 1) * ROW_HEIGHT}px`;
    replaceKeepingFocus(graph, boxes);
  };
  zoomTo(frames[0]);
  return graph;
}
