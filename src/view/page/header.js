// What the page says about the trace as a whole: its facts, progress and problems, or that it is empty.

import { toggleTheme } from "./colours.js";
import { byId, element, typedById } from "./dom.js";
import { counted, duration, lostEvents, percent, visible } from "./format.js";
import { layout } from "./layout.js";
import { legendItems } from "./legend.js";
import { goToLoss } from "./selection.js";
import { on, state } from "./state.js";

function showStatus() {
  const {
    title,
    events,
    end,
    done,
    progress,
    lost,
    gaps,
    uncounted_gaps,
    problems,
    damaged,
    draft,
  } = state.status;
  document.title = `${visible(title)} – weft`;
  byId("title").textContent = visible(title);
  const facts = [
    counted(events, "event"),
    duration(end),
    ...(done ? [] : [draft ? "looking for turns" : `reading, ${percent(progress)}`]),
  ];
  byId("facts").textContent = facts.join(" · ");
  Object.assign(typedById("progress", HTMLProgressElement), { hidden: done, value: progress });
  Object.assign(byId("lost"), {
    hidden: gaps === 0,
    textContent: lostEvents(lost, gaps, uncounted_gaps),
    title: `${lostEvents(lost, gaps, uncounted_gaps)}. Go to the next (L)`,
  });
  Object.assign(byId("problems"), {
    hidden: problems.length === 0,
    textContent: damaged ? "Damaged or unfinished" : counted(problems.length, "warning"),
  });
  byId("problem-items").replaceChildren(...problems.map(({ text }) => element("li", "", text)));
}

/** What stands in place of the tracks while there are none. */
function noticeText() {
  if (state.status.error) return ["The trace could not be read", state.status.error];
  if (state.tracks.size > 0 && state.trackFilter)
    return ["No track has this name", "Clear the box above to see them all."];
  if (!state.status.done) return ["Opening the trace…", "The timeline fills in as it is read."];
  if (state.status.has_selection)
    return ["No event matches the selection", "Run weft view without -F, --cpu, --from and --to."];
  return [
    "This trace has no events",
    "weft list PROGRAM shows a program's tracepoints, and weft record --kernel adds the kernel's.",
  ];
}

function showNotice() {
  const { done, events, gaps, has_selection } = state.status;
  const [title, text] = noticeText();
  // Turns and samples are no events.
  const isEmpty = done && events === 0 && (gaps === 0 || has_selection) && state.spans.length === 0;
  const hasStacks = layout.rows.some(({ bands }) => bands.some(({ kind }) => kind === "stack"));
  byId("notice").hidden = layout.rows.length > 0 && (!isEmpty || (hasStacks && !has_selection));
  byId("notice-title").textContent = title;
  byId("notice-text").textContent = text;
}

export function startHeader() {
  on(["status"], showStatus);
  on(["status", "layout"], showNotice);
  byId("theme").addEventListener("click", toggleTheme);
  byId("lost").addEventListener("click", () => goToLoss(1));
  byId("problems").addEventListener("click", () =>
    typedById("problem-list", HTMLDialogElement).showModal(),
  );
  byId("help-marks").append(...legendItems());
}
