// What the page opens on: the slowest and the hung spans, each with its cause.

import { ask } from "./api.js";
import { colourOf } from "./colours.js";
import { button, element, hint, swatch, titled } from "./dom.js";
import { capitalised, duration, number, visible } from "./format.js";
import { linked } from "./links.js";
import { keepFilled } from "./panels.js";
import { goToSpan } from "./selection.js";
import { on, state } from "./state.js";
import { askWhy } from "./why.js";

/** @import {Place, Suspect} from "./types.js" */

/** @type {{place: Place, entry: HTMLElement, cause: HTMLElement}[]} */
let entries = [];

/**
 * Some sentences only lead up to the next.
 * @param {string} text
 */
function firstSentence(text) {
  return text.split(/(?<=\.) (?!There: |The largest part: )(?<!^unknown[^.]*\. )(?=[A-Z\d])/)[0];
}

/** @param {Suspect} suspect */
function makeEntry({ place, open, count, median_ns }) {
  const name = visible(place.name);
  const go = button("link name", () => goToSpan(place), swatch(colourOf(place.name)), name);
  const usual =
    median_ns === undefined
      ? ""
      : count > 1 || open
        ? `median ${duration(median_ns)} of ${number(count)}`
        : "the only one";
  const cause = element("p", "cause hint", state.status.done ? "Asking why…" : "");
  const head = element(
    "div",
    "head",
    titled(go, name, `${name} ${place.begin}`),
    open ? element("span", "badge", "never ended") : "",
    element("strong", "", duration(place.duration)),
    element("span", "usual", usual),
  );
  const entry = element("li", "", head, cause);
  entry.addEventListener("click", () => goToSpan(place));
  return { place, entry, cause };
}

/**
 * One after another, so that the first comes first, and the timeline's requests find room.
 * @param {AbortSignal} signal
 */
async function addCauses(signal) {
  /** @type {Map<string, Place>} An outer span often has its inner one's very sentence. */
  const told = new Map();
  for (const { place, cause } of entries) {
    const answer = await askWhy(place, signal);
    const sentence = answer ? firstSentence(answer.answer) : "";
    const twin = sentence.startsWith("unknown") ? undefined : told.get(sentence);
    if (!twin) told.set(sentence, place);
    cause.className = answer && !twin ? "cause" : "cause hint";
    if (!answer) cause.textContent = "weft why has no answer.";
    else if (twin) cause.textContent = `The same cause as ${visible(twin.name)}, above.`;
    else cause.replaceChildren(...linked(capitalised(sentence), answer));
  }
}

function markSelected() {
  const { selected } = state;
  for (const { place, entry } of entries)
    entry.ariaCurrent = String(selected?.name === place.name && selected.begin === place.begin);
}

/** @param {AbortSignal} signal */
async function makeList(signal) {
  entries = (await ask("worst", {}, signal)).worst.map(makeEntry);
  if (entries.length === 0) return [noSpans()];
  markSelected();
  const list = element("ol", "worst", ...entries.map(({ entry }) => entry));
  if (state.status.done) {
    // Each cause that comes moves the entries below it.
    list.ariaBusy = "true";
    addCauses(signal).finally(() => (list.ariaBusy = "false"));
  }
  return state.status.done
    ? [list]
    : [hint("The slowest so far. Their causes follow when all is read."), list];
}

export function noSpans() {
  if (!state.status.done) return hint("No spans so far.");
  if (state.spans.length > 0) return hint("No span has both its ends.");
  if (state.status.has_selection) return hint("No span matches the selection.");
  return hint(
    "This trace has no spans. WEFT_SPAN in a program makes one, and so does weft record --preload.",
  );
}

export function startWorst() {
  keepFilled("worst", ["spans"], makeList);
  on(["selection"], markSelected);
}
