// The answer of `weft why` for the selected span.

import { ask, Newest, Refusal } from "./api.js";
import { button, byId, element, hint, swatch, tableRow, typedById } from "./dom.js";
import { duration, percent, visible } from "./format.js";
import { on, state } from "./state.js";

/** @import {Cause, Why} from "./types.js" */

const MOST_CAUSES = 4;
const PARTS = /** @type {const} */ ([
  ["running", "Running"],
  ["runnable", "Waiting for a CPU"],
  ["blocked", "Blocked"],
  ["interrupted", "In interrupts"],
  ["stolen", "Stolen by the host"],
  ["unknown", "Not known"],
]);
const CAUSES = new Map([
  ["preempted", "Preempted by"],
  ["woken", "Waited for"],
  ["irq", "Interrupted by"],
  ["stolen", "Stolen by"],
  ["throttled", "Throttling of"],
  ["faults", "Page faults of"],
  ["reclaim", "Memory reclaim by"],
  ["compaction", "Memory compaction by"],
  ["running", "The code of"],
  ["queued", "Queued for"],
  ["network", "The network, for"],
  ["blocked", "A wait by"],
]);

const asking = new Newest();

/** @param {Cause} cause */
function causeText({ kind, host, comm, tid, span, evidence }) {
  const where = host && host !== state.selected?.events.at(0)?.host ? `on ${host}` : "";
  const who = visible([comm, tid, where].filter(Boolean).join(" "));
  return element(
    "span",
    "",
    kind === "preempted" && !tid ? "No free CPU" : `${CAUSES.get(kind) ?? kind} `,
    element("strong", "", who),
    span ? `, in ${visible(span)}` : "",
    evidence === "traced" ? "" : ` (${evidence})`,
  );
}

/** @param {Why} why */
function describe(why) {
  if (why.duration_ns > 0 && why.unknown_ns === why.duration_ns) {
    return [
      hint(
        "The scheduler's events for this span are not in the trace. weft record --kernel records them.",
      ),
    ];
  }
  const parts = PARTS.map(([key, text]) => ({
    text,
    colour: `var(--${key})`,
    ns: why[`${key}_ns`],
  })).filter(({ ns }) => ns > 0);
  const shares = parts.map(({ colour, ns }) => {
    const share = element("span");
    Object.assign(share.style, { background: colour, flex: `${ns} 0 2px` });
    return share;
  });
  const row = (/** @type {Node} */ what, /** @type {number} */ ns) =>
    tableRow(what, duration(ns), percent(ns / why.duration_ns));
  return [
    element("div", "shares", ...shares),
    element(
      "table",
      "parts",
      ...parts.map(({ text, colour, ns }) => row(element("span", "", swatch(colour), text), ns)),
    ),
    element(
      "table",
      "causes",
      ...why.causes.slice(0, MOST_CAUSES).map((cause) => row(causeText(cause), cause.ns)),
    ),
    ...(why.causes.some((cause) => cause.stack) ? [hint("The full answer has the stacks.")] : []),
  ];
}

/** @param {string} text */
function wholeAnswer(text) {
  const open = () => {
    byId("answer-text").textContent = text;
    typedById("answer", HTMLDialogElement).showModal();
  };
  return button("link", open, "In full");
}

async function showWhy() {
  const [signal, span] = [asking.restart(), state.selected];
  const show = (/** @type {Node[]} */ parts) =>
    byId("why").replaceChildren(element("h3", "", "Where the time went"), ...parts);
  if (span?.lane !== "spans" || span.unfinished) {
    byId("why").replaceChildren();
    return;
  }
  show([hint("Asking the scheduler's events…")]);
  try {
    const { why, text = "" } = await ask(
      "why",
      { name: span.name, begin: span.begin, duration: span.duration, track: span.track },
      signal,
    );
    show(
      why ? [wholeAnswer(text), ...describe(why)] : [hint("weft why has no answer for this span.")],
    );
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    if (!signal.aborted) show([hint(error.message)]);
  }
}

export function startWhy() {
  on(["selection"], showWhy);
}
