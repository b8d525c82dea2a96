// The box that shows only some tracks, and the switch for whole stacks beside it.

import { byId, typedById } from "./dom.js";
import { isGroup, toggleStacks, visibleRows } from "./layout.js";
import { announce, on, state } from "./state.js";

/** @type {typeof state.anchor} Where the tracks were scrolled to before there was a filter. */
let unfiltered = null;

/** What the user has found with the filter: the selected track, or else the first on the screen. */
function foundAnchor() {
  const rows = visibleRows().filter(({ track, fixed }) => !fixed && !isGroup(track));
  const found = rows.find(({ track }) => track.id === state.selected?.track) ?? rows.at(0);
  return found ? { key: found.track.key, offset: 0 } : unfiltered;
}

/** @param {string} text */
function setFilter(text) {
  if (text === state.trackFilter) return;
  if (!state.trackFilter) unfiltered = state.anchor;
  state.anchor = text ? null : foundAnchor();
  state.trackFilter = text;
  announce("tracks");
}

export function startTrackFilter() {
  const input = typedById("track-filter", HTMLInputElement);
  input.addEventListener("input", () => setFilter(input.value));
  input.addEventListener("keydown", ({ key }) => key === "Escape" && setFilter(""));
  const stacks = byId("whole-stacks");
  stacks.addEventListener("click", toggleStacks);
  on(["tracks"], () => {
    if (input.value !== state.trackFilter) input.value = state.trackFilter;
    const tracks = [...state.tracks.values()];
    stacks.hidden = !tracks.some(({ lanes }) => lanes.some(({ kind }) => kind === "stack"));
    stacks.ariaPressed = String(state.wholeStacks);
  });
}
