// Stepping through the events that match a filter.

import { ask, Newest, Refusal } from "./api.js";
import { byId, typedById } from "./dom.js";
import { number, timestamp, visible } from "./format.js";
import { goTo, select } from "./selection.js";
import { announce, on, state } from "./state.js";
import { centreOn, view } from "./viewport.js";

/** @import {Item, Match} from "./types.js" */
/** @typedef {"next" | "previous"} Direction */

/** For a bare word, which may be a field's value, a thread or a function. */
const ADVICE = `
Search takes an event's name, or a filter such as http:request: path == "/".
Threads are found with the box above the tracks, and functions in Flame graph.`;

const searching = new Newest();
const counting = new Newest();
/** @type {Match | null} Where the next search goes on from, until something else is selected. */
let lastMatch = null;
/** Whether the server is counting. That reads the whole trace, so a step does not cancel it. */
let isCounting = false;

/** @param {string} text */
function tell(text, isError = false) {
  byId("search-note").textContent = text;
  byId("search-note").hidden = !text;
  byId("filter").ariaInvalid = String(isError);
}

async function showCount() {
  if (isCounting || !lastMatch) return;
  const match = lastMatch;
  isCounting = true;
  const { count, ordinal } = await ask(
    "matches",
    { filter: state.filter, cursor: match.cursor },
    counting.restart(),
  ).finally(() => (isCounting = false));
  if (match !== lastMatch) return void showCount();
  byId("search-count").textContent = `${ordinal ? number(ordinal) : "one"} of ${number(count)}`;
}

/** @param {Match} match */
function showMatch(match) {
  const count = byId("search-count").textContent;
  if (match.item) goTo(match.item, "pan", lastMatch !== null);
  else select(null);
  if (match.time < view().from || match.time > view().to) centreOn(match.time);
  lastMatch = match;
  byId("search-count").textContent = count || "counting…";
  showCount();
}

/**
 * @param {Item | null} a
 * @param {Item | null} b
 */
function isSameItem(a, b) {
  return (
    a && b && a.track === b.track && a.lane === b.lane && a.row === b.row && a.begin === b.begin
  );
}

/**
 * From the last match or the selection while that is on the screen, and else from the screen's edge.
 * @param {Direction} direction
 * @param {AbortSignal} signal
 */
async function findNext(direction, signal) {
  const [{ filter, selected }, { from, to }] = [state, view()];
  const startAt = (/** @type {Record<string, string | number>} */ start) =>
    ask("search", { filter, direction, ...start }, signal);
  const isInView = selected && selected.begin <= to && selected.begin + selected.duration >= from;
  if (lastMatch && (isInView || !selected)) return startAt({ cursor: lastMatch.cursor });
  if (!isInView) return startAt({ time: direction === "next" ? Math.floor(from) : Math.ceil(to) });
  const answer = await startAt({ time: selected.begin });
  return answer.hit && isSameItem(answer.hit.item, selected)
    ? startAt({ cursor: answer.hit.cursor })
    : answer;
}

/** @param {Direction} direction */
export async function search(direction) {
  const { filter } = state;
  const signal = searching.restart();
  if (!filter.trim()) return;
  tell("Searching…");
  // So that N goes on, also during a slow search. After a mistake, the user will rather type.
  const wasTyping = document.activeElement === byId("filter");
  const goBackToBox = () =>
    wasTyping && document.activeElement === byId("scroller") && byId("filter").focus();
  if (wasTyping) byId("scroller").focus({ preventScroll: true });
  try {
    const { warnings: notes, hit: near } = await findNext(direction, signal);
    const [time, end] = direction === "next" ? [0, "first"] : [state.status.end, "last"];
    const hit = near ?? (await ask("search", { filter, direction, time }, signal)).hit;
    if (!hit) notes.push("No event matches.");
    else if (!near) notes.push(`Went round to the ${end} match.`);
    if (hit && !hit.item)
      notes.push(
        `${visible(hit.event.name)} at ${timestamp(BigInt(hit.event.ts))} is on no track yet.`,
      );
    if (hit) showMatch(hit);
    tell(notes.join("\n"));
    if (!hit) goBackToBox();
  } catch (error) {
    if (!signal.aborted) {
      const advice = /^[\w -]+$/.test(filter) ? ADVICE : "";
      tell(error instanceof Refusal ? error.message + advice : "", error instanceof Refusal);
      goBackToBox();
    }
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
  on(["search"], () => counting.restart());
  on(["search", "selection"], () => {
    searching.restart();
    lastMatch = null;
    tell("");
    byId("search-count").textContent = "";
    if (input.value !== state.filter) input.value = state.filter;
  });
}
