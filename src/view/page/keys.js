// The keyboard, and its part of the help.

import { toggleTheme } from "./colours.js";
import { byId, element, typedById } from "./dom.js";
import { scrollTo, scrollTop, toggleStacks } from "./layout.js";
import { setRegion } from "./region.js";
import { search } from "./search.js";
import { goToLoss, intervalOf, select, setRange, zoomToSelection } from "./selection.js";
import { announce, state } from "./state.js";
import { panBy, show, zoomBy } from "./viewport.js";
import { goToWaker, walkAcross, walkAlong } from "./walk.js";

/** A tap moves as far as holding the key for this long. */
const TAP_SECONDS = 0.05;

/** @param {number} rate */
const zoom = (rate) => (/** @type {number} */ seconds) =>
  zoomBy(2 ** (rate * seconds), state.pointer?.x ?? state.width / 2);
/** @param {number} rate */
const pan = (rate) => (/** @type {number} */ seconds) => panBy(rate * seconds * state.width);
/** @param {number} rate */
const scroll = (rate) => (/** @type {number} */ seconds) => scrollTo(scrollTop() + rate * seconds);

/** Keys that act for as long as they are held. */
const MOTIONS = new Map([
  ["w", zoom(-5)],
  ["s", zoom(5)],
  ["a", pan(-1.2)],
  ["d", pan(1.2)],
  ["arrowleft", pan(-1.2)],
  ["arrowright", pan(1.2)],
  ["arrowup", scroll(-900)],
  ["arrowdown", scroll(900)],
]);

/** @type {[string, (event: KeyboardEvent) => unknown][]} */
const COMMANDS = [
  ["0", showAll],
  ["f", zoomToSelection],
  ["m", () => setRange(state.selected && intervalOf(state.selected))],
  ["l", (event) => goToLoss(event.shiftKey ? -1 : 1)],
  [",", () => walkAlong(-1)],
  [".", () => walkAlong(1)],
  ["k", () => walkAcross(-1)],
  ["j", () => walkAcross(1)],
  ["g", goToWaker],
  ["c", toggleStacks],
  ["p", togglePanelFocus],
  ["/", () => typedById("filter", HTMLInputElement).select()],
  ["n", (event) => search(event.shiftKey ? "previous" : "next")],
  ["escape", clearOne],
  ["pageup", () => scrollTo(scrollTop() - state.height * 0.8)],
  ["pagedown", () => scrollTo(scrollTop() + state.height * 0.8)],
  ["t", toggleTheme],
  ["?", showHelp],
];

const HELP = [
  ["W S", "Zoom in and out"],
  ["A D", "Pan left and right"],
  ["↑ ↓ PgUp PgDn", "Scroll the tracks"],
  ["0", "Show the whole trace"],
  ["F", "Zoom to the range or selection"],
  ["M", "Measure the selection"],
  ["J K", "Select on the lane below or above"],
  [", .", "Select the previous or next item"],
  ["G", "Go to who woke the selected thread"],
  ["C", "Show whole call stacks"],
  ["P Shift+P", "Move to the right or left panel, and back"],
  ["L Shift+L", "Next and previous loss"],
  ["/", "Search"],
  ["N Shift+N", "Next and previous match"],
  ["Esc", "Clear the range, the selection or the chosen spans"],
  ["T", "Light or dark"],
  ["?", "This help"],
];

/** @type {Set<string>} */
const held = new Set();
let motionFrame = 0;

function showAll() {
  announce("jump");
  show(null);
}

function clearOne() {
  if (state.range) setRange(null);
  else if (state.selected || !state.region) select(null);
  else setRegion(null);
}

/**
 * While the panels have the focus, the arrow keys scroll those and not the tracks.
 * @param {KeyboardEvent} event
 */
function togglePanelFocus({ shiftKey }) {
  const side = byId(shiftKey ? "left" : "right");
  const panel = side.querySelector(shiftKey ? '[aria-selected="true"]' : ".body:not([hidden])");
  if (!side.contains(document.activeElement) && panel instanceof HTMLElement) panel.focus();
  else byId("scroller").focus({ preventScroll: true });
}

function showHelp() {
  typedById("help", HTMLDialogElement).showModal();
}

/** @param {number} since */
function keepMoving(since) {
  cancelAnimationFrame(motionFrame);
  motionFrame = requestAnimationFrame((now) => {
    const seconds = Math.min(0.1, (now - since) / 1000);
    if (seconds > 0) for (const key of held) MOTIONS.get(key)?.(seconds);
    if (held.size > 0) keepMoving(Math.max(now, since));
  });
}

/** @param {KeyboardEvent} event */
function press(event) {
  const key = event.key.toLowerCase();
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]"))
    return;
  if (event.target instanceof HTMLInputElement) {
    if (key === "escape") event.target.blur();
    return;
  }
  if (event.target instanceof HTMLSelectElement) return;
  const isInPanels = event.target instanceof Element && event.target.closest("#panels, #divider");
  if (isInPanels && /^(arrow|page)/.test(key)) return;
  const [motion, command] = [MOTIONS.get(key), new Map(COMMANDS).get(key)];
  if (motion || command) event.preventDefault();
  command?.(event);
  if (!motion || held.has(key)) return;
  held.add(key);
  motion(TAP_SECONDS);
  keepMoving(performance.now());
}

export function startKeys() {
  window.addEventListener("keydown", press);
  window.addEventListener("keyup", (event) => held.delete(event.key.toLowerCase()));
  window.addEventListener("blur", () => held.clear());
  byId("show-help").addEventListener("click", showHelp);
  for (const [keys, action] of HELP) {
    const caps = keys.split(" ").map((key) => element("kbd", "", key));
    byId("help-keys").append(element("dt", "", ...caps), element("dd", "", action));
  }
}
