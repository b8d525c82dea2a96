// Keeps the view in the address, after the #, and restores it from there.

import { ask } from "./api.js";
import { choosing, select, setRange } from "./selection.js";
import { announce, on, state } from "./state.js";

/** @import {Interval, Topic} from "./state.js" */

/** A change of address is much work for a browser, so it waits until the view rests. */
const REST_MS = 300;
/** @type {Topic[]} */
const KEPT_TOPICS = ["tracks", "view", "search", "span", "region", "groups", "flame", "tabs"];

let writeTimer = 0;
let isFrozen = false;
/** The address's selection, until the part of the trace that holds it has been read. */
let awaitedSelection = "";

/** @param {Interval} interval */
function intervalText({ from, to }) {
  return `${Math.round(from)}_${Math.round(to)}`;
}

/** @param {string | null} text */
function parseInterval(text) {
  const [from, to] = (text ?? "").split("_").map(Number);
  return Math.abs(from) < 2 ** 63 && to < 2 ** 63 && from < to ? { from, to } : null;
}

function selectionText() {
  if (!state.selected) return awaitedSelection;
  const { track, lane, row, begin, duration } = state.selected;
  // Its ends may be its neighbours' too. A span that has no row is found by the mark of its begin.
  const time = lane === "marks" || lane === "losses" ? begin : begin + Math.floor(duration / 2);
  return [lane, row, time, state.tracks.get(track)?.key].join("_");
}

function usualFlame() {
  return state.range ? "range" : "region";
}

function fragment() {
  const { zoom, anchor, range, region } = state;
  const entries = [
    ["view", zoom ? intervalText(zoom) : ""],
    ["top", anchor ? `${anchor.offset}_${anchor.key}` : ""],
    ["select", selectionText()],
    ["range", range ? intervalText(range) : ""],
    ["search", state.filter],
    ["tracks", state.trackFilter],
    ["stacks", state.wholeStacks ? "whole" : ""],
    ["span", state.spanName],
    ["begins", region ? intervalText(region) : ""],
    ["durations", region ? intervalText({ from: region.least, to: region.most }) : ""],
    ["flame", state.flameOf === usualFlame() ? "" : String(state.flameOf)],
    ["by", state.groupBy],
    ["left", state.tabs.left],
    ["right", state.tabs.right],
    ...[...state.pinned].map((key) => ["pin", key]),
    ...[...state.collapsed].map((key) => ["collapse", key]),
  ];
  return `#${new URLSearchParams(entries.filter(([, value]) => value))}`;
}

export function saveAddress() {
  clearTimeout(writeTimer);
  if (!isFrozen) history.replaceState(null, "", fragment());
}

/**
 * While it is frozen, nothing of the view is written to the address.
 * @param {boolean} frozen
 */
export function freezeAddress(frozen) {
  isFrozen = frozen;
}

async function restoreSelection() {
  const [, lane, row, time, key] = /^([a-z]+)_(\d+)_(\d+)_(.*)$/s.exec(awaitedSelection) ?? [];
  if (!key || !(state.status.done || state.status.built > Number(time))) return;
  const track = [...state.tracks.values()].find((one) => one.key === key);
  const isThere =
    lane === "losses" || track?.lanes.some((one) => one.kind === lane && one.row === Number(row));
  if (!track || !isThere) return;
  const { item } = await ask(
    "item",
    { track: track.id, lane, row, time, tolerance: 0 },
    choosing.restart(),
  );
  if (state.status.done || item?.unfinished === false) select(item, true);
}

function read() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  const [, offset, key] = /^(\d+)_(.*)$/s.exec(parameters.get("top") ?? "") ?? [];
  state.zoom = parseInterval(parameters.get("view"));
  state.anchor = key ? { key, offset: Number(offset) } : null;
  state.filter = parameters.get("search") ?? "";
  state.trackFilter = parameters.get("tracks") ?? "";
  state.spanName = parameters.get("span") ?? "";
  const [begins, durations] = ["begins", "durations"].map((one) =>
    parseInterval(parameters.get(one)),
  );
  state.region = begins && durations && { ...begins, least: durations.from, most: durations.to };
  state.wholeStacks = parameters.has("stacks");
  state.groupBy = parameters.get("by") ?? "";
  state.tabs = { left: parameters.get("left") ?? "", right: parameters.get("right") ?? "" };
  state.pinned = new Set(parameters.getAll("pin"));
  state.collapsed = new Set(parameters.getAll("collapse"));
  select(null);
  setRange(parseInterval(parameters.get("range")));
  for (const topic of KEPT_TOPICS) announce(topic);
  // Those topics have each made a choice of their own.
  const flameOf = parameters.get("flame") ?? usualFlame();
  state.flameOf = /^\d+$/.test(flameOf) ? Number(flameOf) : flameOf;
  announce("flame");
  awaitedSelection = parameters.get("select") ?? "";
  restoreSelection();
}

/** Needs the first status, which tells how times are written. */
export function startAddress() {
  on(["selection"], () => (awaitedSelection = ""));
  on(["status"], restoreSelection);
  on([...KEPT_TOPICS, "selection", "range"], () => {
    clearTimeout(writeTimer);
    writeTimer = setTimeout(saveAddress, REST_MS);
  });
  on(["jump"], () => {
    saveAddress();
    history.pushState(null, "", fragment());
  });
  window.addEventListener("hashchange", read);
  read();
}
