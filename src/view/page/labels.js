// The names beside the tracks. Only rows on the screen have an element.

import { button, byId, element } from "./dom.js";
import { duration, trackName, visible } from "./format.js";
import { isGroup, layout, togglePin, visibleRows, yOf } from "./layout.js";
import { ancestors, announce, state } from "./state.js";

/** @import {Row} from "./layout.js" */
/** @import {Peer, Track} from "./types.js" */

const NAME_HEIGHT = 22;

/** @type {Map<Row, HTMLElement>} */
let labels = new Map();

/** @param {Peer} peer */
function clockNote({ synchronised, error_ns, method }) {
  if (!synchronised) return "clock not synchronised";
  const error = error_ns === undefined ? "clock error unknown" : `clock ± ${duration(error_ns)}`;
  return method ? `${error}, ${visible(method)}` : error;
}

/** @param {Track} track */
function note(track) {
  if (track.peer)
    return `${track.peer.guest ? "guest" : "peer"}${track.peer.ended_early ? ", ended early" : ""}`;
  if (track.kind === "process") return `${track.name === "process" ? "" : "process "}${track.pid}`;
  return String(track.tid ?? (track.kind === "cpu" || track.kind === track.name ? "" : track.kind));
}

/**
 * @param {string} className
 * @param {string} title
 * @param {() => void} action
 */
function toggle(className, title, action) {
  const made = button(className, action);
  made.title = made.ariaLabel = title;
  return made;
}

/** @param {string} key */
function toggleFold(key) {
  if (!state.collapsed.delete(key)) state.collapsed.add(key);
  announce("tracks");
}

/** @param {Row} row */
function makeLabel({ track, depth, height, collapsible, fixed }) {
  const collapsed = state.collapsed.has(track.key);
  const fold = toggle("fold", collapsed ? "Expand" : "Collapse", () => toggleFold(track.key));
  fold.disabled = !collapsible;
  const label = element(
    "div",
    "label",
    fold,
    element("span", "name", visible(track.name)),
    element("span", "note", note(track)),
  );
  if (!isGroup(track) || track.peer) {
    const pin = toggle("pin", "Pin to the top", () => togglePin(track.key));
    pin.ariaPressed = String(state.pinned.has(track.key));
    label.append(pin);
  }
  if (track.peer) {
    const clock = element("span", "clock", clockNote(track.peer));
    clock.title = [track.peer.reason, track.peer.ended_early].filter(Boolean).join("\n");
    clock.classList.toggle("doubtful", !track.peer.synchronised);
    label.append(clock);
  }
  if (collapsible) {
    label.ariaExpanded = String(!collapsed);
    label.addEventListener("click", () => fold.click());
  }
  label.classList.toggle("group", isGroup(track));
  label.classList.toggle(
    "of-guest",
    state.tracks.get(track.machine ?? -1)?.peer?.guest === true && !fixed,
  );
  label.classList.toggle("fixed", fixed);
  label.setAttribute("role", "treeitem");
  label.ariaLevel = String(depth + 1);
  label.dataset.key = track.key;
  label.title = [track, ...ancestors(track)].reverse().map(trackName).join(" › ");
  label.style.height = `${height}px`;
  label.style.paddingLeft = `${4 + depth * 10}px`;
  return label;
}

export function placeLabels() {
  const container = byId("labels");
  const rows = visibleRows().sort((a, b) => a.top - b.top);
  const earlier = labels;
  labels = new Map(rows.map((row) => [row, earlier.get(row) ?? makeLabel(row)]));
  for (const [row, label] of labels) {
    label.style.top = `${yOf(row)}px`;
    // The name of a tall track stays in sight while any of it is.
    const hidden = row.fixed
      ? 0
      : Math.min(layout.fixedHeight - yOf(row), row.height - NAME_HEIGHT);
    label.style.paddingTop = `${row.track.peer ? 0 : Math.max(0, hidden)}px`;
    label.classList.toggle("selected", row.track.id === state.selected?.track);
    label.classList.toggle("highlighted", row.track.id === state.highlight?.track);
  }
  if (labels.size === earlier.size && rows.every((row) => earlier.has(row))) return;

  // A button that was pressed from the keyboard keeps the focus, though its label is made anew.
  const focused = container.querySelector(":focus");
  const focusedKey = focused?.parentElement?.dataset.key;
  container.replaceChildren(...labels.values());
  const successor = [...labels.values()].find((label) => label.dataset.key === focusedKey);
  successor
    ?.querySelector(`button.${focused?.className}`)
    ?.closest("button")
    ?.focus({ preventScroll: true });
}
