// Stepping through the events that match a filter.

import { ask, Newest, Refusal } from "./api.js";
import { byId, typedById } from "./dom.js";
import { timestamp, visible } from "./format.js";
import { goTo, select } from "./selection.js";
import { announce, on, state } from "./state.js";
import { centreOn, view } from "./viewport.js";

/** @import {Match} from "./types.js" */

const searching = new Newest();
/** @type {Match | null} Where the next search goes on from, until something else is selected. */
let lastMatch = null;

/** @param {string} text */
function tell(text, isError = false) {
  byId("search-note").textContent = text;
  byId("search-note").hidden = !text;
  byId("filter").ariaInvalid = String(isError);
}

/** @param {Match} match */
function showMatch(match) {
  if (match.item) goTo(match.item, "pan");
  else select(null);
  // The end of a long span may be far from its begin.
  if (match.time < view().from || match.time > view().to) centreOn(match.time);
  lastMatch = match;
}

/** @param {"next" | "previous"} direction */
export async function search(direction) {
  const { filter } = state;
  const signal = searching.restart();
  if (!filter.trim()) return;
  const [first, last] = [0, state.status.end];
  const inView =
    direction === "next" ? Math.max(first, Math.floor(view().from)) : Math.ceil(view().to);
  tell("Searching…");
  try {
    const start = lastMatch ? { cursor: lastMatch.cursor } : { time: inView };
    let answer = await ask("search", { filter, direction, .../** @type {{}} */ (start) }, signal);
    const notes = answer.warnings ?? [];
    if (!answer.hit && (lastMatch || state.zoom)) {
      answer = await ask(
        "search",
        { filter, direction, time: direction === "next" ? first : last },
        signal,
      );
      if (answer.hit)
        notes.push(
          direction === "next" ? "Went round to the first match." : "Went round to the last match.",
        );
    }
    const { hit } = answer;
    if (!hit) notes.push("No event matches.");
    else if (!hit.item)
      notes.push(
        `${visible(hit.event.name)} at ${timestamp(BigInt(hit.event.ts))} is on no track yet.`,
      );
    if (hit) showMatch(hit);
    tell(notes.join("\n"));
  } catch (error) {
    if (!signal.aborted)
      tell(error instanceof Refusal ? error.message : "", error instanceof Refusal);
    if (!(error instanceof Refusal)) throw error;
  }
}

export function startSearch() {
  const input = typedById("filter", HTMLInputElement);
  input.addEventListener("input", () => {
    state.filter = input.value;
    announce("search");
  });
  input.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || !event.shiftKey) return;
    event.preventDefault();
    search("previous");
  });
  byId("search").addEventListener("submit", (event) => {
    event.preventDefault();
    search("next");
  });
  byId("previous").addEventListener("click", () => search("previous"));
  on(["search", "selection"], () => {
    searching.restart();
    lastMatch = null;
    tell("");
    if (input.value !== state.filter) input.value = state.filter;
  });
}
