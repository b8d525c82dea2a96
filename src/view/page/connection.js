// Follows the server as it reads the trace, and says when it has gone or has a newer trace.

import { freezeAddress, saveAddress, startAddress } from "./address.js";
import { ask, Failure, Outdated, Unreachable, wasCancelled } from "./api.js";
import { byId } from "./dom.js";
import { visible } from "./format.js";
import { loadOverview } from "./overview.js";
import { announce, state } from "./state.js";

const FIRST_POLL_MS = 50;
const READING_POLL_MS = 1000;
const RESTING_POLL_MS = 2000;

let isUnreachable = false;
let hasStarted = false;
let isLeaving = false;
/** Ends the pause between two polls. */
let wake = () => {};

/** @param {unknown} error */
function showFailure(error) {
  if (wasCancelled(error)) return;
  if (error instanceof Outdated) return wake();
  isUnreachable = error instanceof Unreachable;
  byId("failure-text").textContent = error instanceof Error ? error.message : String(error);
  byId("failure").hidden = false;
}

function recover() {
  isUnreachable = false;
  byId("failure").hidden = true;
  announce("retry");
}

function showOffer() {
  const { files, title } = state.status;
  byId("offer").hidden = files === "same";
  byId("offer-text").textContent =
    files === "overwritten"
      ? `${visible(title)} was overwritten, so no more of the old trace can be shown.`
      : `There is a new recording at ${visible(title)}. You are still looking at the old one.`;
}

async function openNewer() {
  freezeAddress((isLeaving = true));
  await ask("reopen").catch((error) => {
    freezeAddress((isLeaving = false));
    throw error;
  });
  // Times and threads of the old trace mean nothing in the new one.
  history.replaceState(null, "", location.pathname);
  location.reload();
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
  const [earlier, status] = [state.status, await ask("status")];
  if (isLeaving) return;
  if (earlier.edition && status.edition !== earlier.edition) {
    // Before the start, the address still has a bookmark's view and the state does not.
    if (hasStarted) saveAddress();
    isLeaving = true;
    location.reload();
    return;
  }
  if (isUnreachable) recover();
  if (hasStarted && JSON.stringify(status) === JSON.stringify(earlier)) return;
  earlier.edition = status.edition;
  if (status.files === "overwritten") {
    earlier.files = status.files;
    earlier.title = status.title;
    return showOffer();
  }
  const hasNewTracks = status.tracks_version !== earlier.tracks_version;
  const hasGrown = !earlier.done;
  const [spans] = await Promise.all([hasGrown && ask("spans"), hasNewTracks && loadTracks()]);
  if (spans) state.spans = spans.spans;
  state.status = status;
  if (hasNewTracks) announce("tracks");
  announce("status");
  if (!hasStarted) startAddress();
  hasStarted = true;
  showOffer();
  if (hasGrown) announce("spans");
  if (hasGrown) await loadOverview();
  byId("panels").ariaBusy = String(!status.done);
  if (status.error) throw new Failure(status.error);
}

async function follow() {
  for (let pause = FIRST_POLL_MS; ; pause *= 2) {
    await refresh().catch((error) => error instanceof Outdated || showFailure(error));
    pause = Math.min(pause, state.status.done ? RESTING_POLL_MS : READING_POLL_MS);
    await new Promise((resolve) => {
      wake = () => resolve(undefined);
      setTimeout(resolve, pause);
    });
  }
}

export function startConnection() {
  // No part catches a request that fails: all such end here.
  window.addEventListener("unhandledrejection", (event) => {
    if (wasCancelled(event.reason) || event.reason instanceof Failure) event.preventDefault();
    showFailure(event.reason);
  });
  window.addEventListener("error", (event) => showFailure(event.error ?? event.message));
  window.addEventListener("focus", () => wake());
  byId("retry").addEventListener("click", () => (isUnreachable ? wake() : recover()));
  byId("open-newer").addEventListener("click", openNewer);
  follow();
}
