// The two panels below the timeline: their tabs, what fills those, and the divider above them.

import { Newest, Refusal } from "./api.js";
import { byId, element, hint, onDrag, replaceKeepingFocus, typedById } from "./dom.js";
import { visible } from "./format.js";
import { announce, chooseSpans, chosenSpans, on, state } from "./state.js";

/** @import {Child} from "./dom.js" */
/** @import {Topic} from "./state.js" */
/** @typedef {keyof typeof state.tabs} Side */

const SIDES = /** @type {const} */ (["left", "right"]);
/** An answer that comes sooner replaces the old one without a flicker. */
const PATIENCE_MS = 250;
const DIVIDER_STEP = 30;

/** @param {Side} side */
function tabsOf(side) {
  return [...byId(side).querySelectorAll("button[role=tab]")].filter(
    (tab) => tab instanceof HTMLButtonElement,
  );
}

/**
 * The name of the open tab, which is also the id of its body.
 * @param {Side} side
 */
export function openTab(side) {
  const usual = state.status.before
    ? { left: "changes", right: "compare" }
    : { left: "worst", right: "selection" };
  const isThere = tabsOf(side).some((tab) => !tab.hidden && tab.value === state.tabs[side]);
  return isThere ? state.tabs[side] : usual[side];
}

/**
 * @param {Side} side
 * @param {string} name
 */
export function showTab(side, name) {
  state.tabs[side] = name;
  announce("tabs");
}

/**
 * Keeps an element filled with what `make` gives, anew after each of the topics. Answers can take a
 * reading of the whole trace, so nothing is asked while its tab is closed.
 * @param {string} id
 * @param {Topic[]} topics
 * @param {(signal: AbortSignal) => Promise<Child[]> | Child[]} make
 */
export function keepFilled(id, topics, make) {
  const [body, asking] = [byId(id), new Newest()];
  let isStale = true;
  const fill = async () => {
    if (!isStale || body.closest("[hidden]") || !state.status.edition) return;
    isStale = false;
    const signal = asking.restart();
    // The placeholder would take the keyboard's focus away with the old content.
    const timer = setTimeout(() => {
      if (!signal.aborted && !body.querySelector(":focus"))
        body.replaceChildren(hint("Reading the trace…"));
    }, PATIENCE_MS);
    try {
      const children = await make(signal);
      if (!signal.aborted) replaceKeepingFocus(body, children);
    } catch (error) {
      if (signal.aborted) return;
      body.replaceChildren(hint(error instanceof Error ? error.message : String(error)));
      if (!(error instanceof Refusal)) throw error;
    } finally {
      clearTimeout(timer);
      if (!signal.aborted) body.ariaBusy = "false";
    }
  };
  // One action may announce several topics.
  const fillSoon = () => {
    if (isStale) body.ariaBusy = String(!body.closest("[hidden]"));
    queueMicrotask(fill);
  };
  on([...topics, "retry"], () => {
    asking.restart();
    isStale = true;
    fillSoon();
  });
  on(["tabs", "status"], fillSoon);
}

function showTabs() {
  byId("panels").classList.toggle(
    "spanless",
    state.status.done && state.spans.length === 0 && !state.status.before,
  );
  byId("changes-tab").hidden = !state.status.before;
  for (const side of SIDES) {
    for (const tab of tabsOf(side)) {
      const isOpen = tab.value === openTab(side);
      tab.ariaSelected = String(isOpen);
      tab.tabIndex = isOpen ? 0 : -1;
      byId(tab.value).hidden = !isOpen;
    }
  }
  byId("span-name").hidden =
    state.spans.length === 0 || !["histogram", "heat"].includes(openTab("left"));
  byId("group-by").hidden = state.spans.length === 0 || openTab("left") !== "spans";
}

function showSpanNames() {
  const menu = typedById("span-name", HTMLSelectElement);
  if (menu.length !== state.spans.length) {
    const names = state.spans.map(({ name }) => name).sort();
    menu.replaceChildren(
      ...names.map((value) => Object.assign(element("option", "", visible(value)), { value })),
    );
  }
  menu.value = chosenSpans()?.name ?? "";
}

/** @param {Side} side */
function startTabs(side) {
  for (const tab of tabsOf(side)) {
    tab.addEventListener("click", () => showTab(side, tab.value));
    tab.addEventListener("keydown", ({ key }) => {
      const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
      const tabs = tabsOf(side).filter(({ hidden }) => !hidden);
      const next = step && tabs.at((tabs.indexOf(tab) + step) % tabs.length);
      if (!next) return;
      next.click();
      next.focus();
    });
  }
}

function startDivider() {
  const [divider, panels] = [byId("divider"), byId("panels")];
  const resize = (/** @type {number} */ height) => {
    panels.style.height = `${Math.max(0, height)}px`;
    divider.ariaValueNow = String(Math.round((100 * panels.offsetHeight) / window.innerHeight));
  };
  onDrag(divider, () => ({ move: (event) => resize(window.innerHeight - event.clientY) }));
  divider.addEventListener("keydown", ({ key }) => {
    const step = { ArrowUp: DIVIDER_STEP, ArrowDown: -DIVIDER_STEP }[key];
    if (step) resize(panels.offsetHeight + step);
  });
}

export function startPanels() {
  SIDES.forEach(startTabs);
  startDivider();
  const menu = typedById("span-name", HTMLSelectElement);
  menu.addEventListener("change", () => chooseSpans(menu.value));
  on(["tabs", "status", "spans"], showTabs);
  on(["spans", "span"], showSpanNames);
  // The other tabs on the right are about spans.
  on(["selection"], () => {
    const [{ selected }, tab] = [state, openTab("right")];
    if (state.keepsPanels) return;
    if (selected && tab !== "selection" && (!selected.span || tab === "compare"))
      showTab("right", "selection");
  });
}
