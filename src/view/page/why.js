// The answer of `weft why` for the selected span.

import { ask, Newest, Refusal } from "./api.js";
import { button, byId, element, hint, swatch, table, tableRow, typedById } from "./dom.js";
import { capitalised, duration, number, percent, visible } from "./format.js";
import { linked, stackList } from "./links.js";
import { goToSpan } from "./selection.js";
import { announce, on, state } from "./state.js";

/** @import {Child} from "./dom.js" */
/** @import {Answer, Frame, Place} from "./types.js" */

const MOST_CAUSES = 4;
const PARTS = /** @type {const} */ ([
  ["running", "Running"],
  ["runnable", "Waiting for a CPU"],
  ["blocked", "Blocked"],
  ["interrupted", "In interrupts"],
  ["stolen", "Stolen by the host"],
  ["unknown", "Not known"],
]);

const asking = new Newest();

/**
 * @param {Place} place
 * @param {AbortSignal} signal
 * @param {number} [track] It tells the span from a twin.
 * @returns {Promise<Answer | null>}
 */
export async function askWhy(place, signal, track = undefined) {
  const words = await ask("why", { ...place, ...(track && { track }) }, signal);
  return words.why && { ...words, place };
}

/** @param {Answer} answer */
function headline({ place, why, usual }) {
  const took = why.open ? "never ended, and was open for" : "took";
  const heading = element("h3", "", `${visible(place.name)} ${took} ${duration(why.duration_ns)}`);
  if (!usual) return [heading];
  const median = button("link", () => goToSpan(usual.median), "the median");
  const times = ` took ${duration(usual.median.duration)} and the p99 ${duration(usual.p99_ns)}.`;
  return [heading, element("p", "usual", `Of ${number(usual.count)}, `, median, times)];
}

/** @param {Answer} answer */
function shares({ why }) {
  if (why.unknown_ns === why.duration_ns) return [];
  // A fast span is not watched, so it may have nothing to compare with.
  const isSampled = why.causes.some(({ evidence }) => evidence === "sampled");
  const median = !isSampled && why.median?.unknown_ns === 0 ? why.median : undefined;
  const parts = PARTS.filter(([key]) => why[`${key}_ns`] > 0);
  const bars = parts.map(([key]) => {
    const bar = element("span");
    Object.assign(bar.style, { background: `var(--${key})`, flex: `${why[`${key}_ns`]} 0 2px` });
    return bar;
  });
  const rows = parts.map(([key, text]) =>
    tableRow(
      element("span", "", swatch(`var(--${key})`), text),
      duration(why[`${key}_ns`]),
      percent(why[`${key}_ns`] / why.duration_ns),
      ...(median ? [median[`${key}_ns`] > 0 ? duration(median[`${key}_ns`]) : "–"] : []),
    ),
  );
  const headings = ["State", "Time", "Share", ...(median ? ["Median one"] : [])];
  return [element("div", "shares", ...bars), table("parts", headings, rows)];
}

/** @param {Answer} answer */
function causes(answer) {
  const rows = answer.why.causes.slice(0, MOST_CAUSES).map(({ ns, evidence }, index) => {
    const { words, track } = answer.causes[index];
    const what = element("span", "", ...linked(capitalised(words), answer, track));
    return tableRow(what, duration(ns), percent(ns / answer.why.duration_ns), evidence);
  });
  return rows.length > 0 ? [table("causes", ["Cause", "Time", "Share", "Evidence"], rows)] : [];
}

/** @param {Answer} answer */
function stacks(answer) {
  const index = answer.why.causes.findIndex(({ stack, waited_at }) => stack ?? waited_at);
  if (index < 0) return [];
  const { stack, waited_at } = answer.why.causes[index];
  const listed = (
    /** @type {string} */ title,
    /** @type {Frame[] | undefined} */ frames,
    track = 0,
  ) => {
    // The innermost frame, and those of the program's own: the others lead nowhere.
    const own = frames?.filter(
      (one, at) =>
        at === 0 ||
        answer.mentions.some((it) => it.kind === "function" && it.name === one.function),
    );
    return own
      ? [element("h4", "", title), stackList(own, (name) => linked(name, answer, track))]
      : [];
  };
  return [
    ...listed("Where the cause was", stack, answer.causes[index].track),
    ...listed("Where this span waited", waited_at, answer.mentions.at(0)?.track),
  ];
}

/** @param {Answer} answer */
function wholeAnswer(answer) {
  const open = () => {
    byId("answer-text").replaceChildren(...linked(answer.text, answer));
    typedById("answer", HTMLDialogElement).showModal();
  };
  return button("link whole", open, "In full");
}

/** @param {string} text In lines for a terminal, with commands in backquotes. */
function noteOf(text) {
  const parts = text.replaceAll("\n", " ").split("`");
  return element(
    "p",
    "hint",
    ...parts.map((part, at) => (at % 2 ? element("code", "", part) : part)),
  );
}

/** @param {Answer} answer */
function describe(answer) {
  const notes = answer.notes.split("\n\n").filter(Boolean);
  return [
    wholeAnswer(answer),
    ...headline(answer),
    element("p", "sentence", ...linked(capitalised(answer.answer), answer)),
    ...shares(answer),
    ...causes(answer),
    ...stacks(answer),
    ...notes.map(noteOf),
  ];
}

/**
 * @param {Child[]} parts
 * @param {Answer | null} [answer]
 * @param {boolean} [isAsking]
 */
function show(parts, answer = null, isAsking = false) {
  byId("why").replaceChildren(...parts);
  byId("why").ariaBusy = String(isAsking);
  Object.assign(state, { answer, isAskingWhy: isAsking });
  announce("answer");
}

async function showWhy() {
  const [signal, span] = [asking.restart(), state.selected];
  if (!span?.span) return show([]);
  show([hint("Asking why…")], null, true);
  try {
    const place = { name: span.name, begin: span.begin, duration: span.duration };
    const answer = await askWhy(place, signal, span.thread ?? span.track);
    show(answer ? describe(answer) : [hint("weft why has no answer for this span.")], answer);
  } catch (error) {
    if (!signal.aborted) show([hint(error instanceof Error ? error.message : String(error))]);
    if (!(error instanceof Refusal)) throw error;
  }
}

export function startWhy() {
  on(["selection", "retry"], showWhy);
  // A link in the whole answer leads to the timeline behind it.
  on(["highlight"], () => typedById("answer", HTMLDialogElement).close());
}
