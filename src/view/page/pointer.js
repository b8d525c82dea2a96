// What the mouse does on the timeline.

import { byId, onDrag } from "./dom.js";
import { hitAt, REACH_PIXELS } from "./hit.js";
import { BEGIN, COUNT, DURATION } from "./items.js";
import { scrollTo, scrollTop } from "./layout.js";
import { select, selectHit, setRange } from "./selection.js";
import { announce, state } from "./state.js";
import { clamp, frame, panBy, timeAt, xOf, zoomBy } from "./viewport.js";

/** A press that moves no further than this is a click. */
const CLICK_PIXELS = 3;
const PIXELS_PER_WHEEL_LINE = 30;

/** @param {MouseEvent} event */
function placeOf(event) {
  const corner = byId("overlay").getBoundingClientRect();
  return { x: event.clientX - corner.x, y: event.clientY - corner.y };
}

/**
 * The time under the pointer, or that of an item's end close by, so that measures are exact.
 * @param {MouseEvent} event
 */
function snappedTime(event) {
  const place = placeOf(event);
  const item = hitAt(place)?.item;
  const ends = item?.[COUNT] === 1 ? [item[BEGIN], item[BEGIN] + item[DURATION]] : [];
  const end = ends.find((time) => Math.abs(xOf(time) - place.x) <= REACH_PIXELS);
  return end ?? Math.round(timeAt(clamp(place.x, 0, state.width)));
}

/** @param {PointerEvent} press */
function measure(press) {
  const start = snappedTime(press);
  setRange(null);
  return {
    move(/** @type {PointerEvent} */ event) {
      const now = snappedTime(event);
      setRange(now === start ? null : { from: Math.min(start, now), to: Math.max(start, now) });
    },
  };
}

/** @param {PointerEvent} press */
function panOrClick(press) {
  const start = placeOf(press);
  let last = start;
  return {
    move(/** @type {PointerEvent} */ event) {
      const now = placeOf(event);
      if (last === start && Math.hypot(now.x - start.x, now.y - start.y) <= CLICK_PIXELS) return;
      byId("overlay").classList.add("dragging");
      panBy(last.x - now.x);
      scrollTo(scrollTop() + last.y - now.y);
      last = now;
    },
    release() {
      byId("overlay").classList.remove("dragging");
      if (last !== start) return;
      const hit = hitAt(start);
      setRange(null);
      if (hit) selectHit(hit, timeAt(start.x));
      else select(null);
    },
  };
}

/** @param {WheelEvent} event */
function turnWheel(event) {
  event.preventDefault();
  const scale = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : PIXELS_PER_WHEEL_LINE;
  const [across, along] = [event.deltaX * scale, event.deltaY * scale];
  // A pinch comes as small steps of the wheel with Ctrl.
  const rate = event.ctrlKey ? 0.01 : 0.003;
  if (event.shiftKey || Math.abs(across) > Math.abs(along)) panBy(across || along);
  else zoomBy(Math.exp(clamp(along * rate, -1, 1)), placeOf(event).x);
}

/** @param {MouseEvent} event */
function zoomToItem(event) {
  const item = hitAt(placeOf(event))?.item;
  if (!item) return;
  announce("jump");
  frame({ from: item[BEGIN], to: item[BEGIN] + item[DURATION] });
}

/** @param {{x: number, y: number} | null} place */
function hover(place) {
  state.pointer = place;
  announce("pointer");
}

export function startPointer() {
  const [overlay, ruler] = [byId("overlay"), byId("ruler")];
  onDrag(overlay, (press) => (press.shiftKey ? measure(press) : panOrClick(press)));
  onDrag(ruler, measure);
  for (const target of [overlay, ruler])
    target.addEventListener("wheel", turnWheel, { passive: false });
  overlay.addEventListener("dblclick", zoomToItem);
  overlay.addEventListener("pointermove", (event) => hover(event.buttons ? null : placeOf(event)));
  overlay.addEventListener("pointerleave", () => hover(null));
}
