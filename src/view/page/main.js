// Starts the page's parts, follows the server as it reads the trace, and shows what fails.

import { startAddress } from "./address.js";
import { ask, Failure, wasCancelled } from "./api.js";
import { startTheme } from "./colours.js";
import { startDetails } from "./details.js";
import { byId } from "./dom.js";
import { startHeader } from "./header.js";
import { startHistogram } from "./histogram.js";
import { startKeys } from "./keys.js";
import { loadOverview, startOverview } from "./overview.js";
import { startPointer } from "./pointer.js";
import { startSearch } from "./search.js";
import { loadSpans, startSpanTable } from "./span_table.js";
import { announce, state } from "./state.js";
import { startTimeline } from "./timeline.js";
import { startWhy } from "./why.js";
import { startWindows } from "./windows.js";

const FIRST_POLL_MS = 50;
const LONGEST_POLL_MS = 1000;

/** @param {unknown} error */
function showFailure(error) {
  if (wasCancelled(error)) return;
  byId("failure-text").textContent = error instanceof Error ? error.message : String(error);
  byId("failure").hidden = false;
}

async function loadTracks() {
  const { tracks } = await ask("tracks");
  for (const { id, peer } of tracks) {
    if (peer?.samples && !state.syncSamples.has(id))
      state.syncSamples.set(id, (await ask("sync", { track: id })).samples);
  }
  state.tracks = new Map(tracks.map((track) => [track.id, track]));
}

async function refresh() {
  const status = await ask("status");
  // A counter's range grows without a new version.
  const hasNewTracks = status.done || status.tracks_version !== state.status.tracks_version;
  if (hasNewTracks) await loadTracks();
  state.status = status;
  if (hasNewTracks) announce("tracks");
  announce("status");
  if (status.error) throw new Failure(status.error);
}

async function follow() {
  await refresh();
  startAddress();
  for (let pause = FIRST_POLL_MS; ; pause = Math.min(pause * 2, LONGEST_POLL_MS)) {
    await Promise.all([loadOverview(), loadSpans()]);
    if (state.status.done) break;
    await new Promise((resolve) => setTimeout(resolve, pause));
    await refresh();
  }
  byId("panels").ariaBusy = "false";
}

// No part catches a request that fails: all such end here.
window.addEventListener("unhandledrejection", (event) => {
  if (wasCancelled(event.reason) || event.reason instanceof Failure) event.preventDefault();
  showFailure(event.reason);
});
window.addEventListener("error", (event) => showFailure(event.error ?? event.message));
// The address restores the view.
byId("retry").addEventListener("click", () => location.reload());

startTheme();
startHeader();
startWindows();
startTimeline();
startOverview();
startPointer();
startKeys();
startSearch();
startDetails();
startWhy();
startSpanTable();
startHistogram();
follow();
