// Keeps the timeline's size, scroll bar and pictures in step with the state, a frame at a time.

import { byId } from "./dom.js";
import { drawOverlay } from "./draw_overlay.js";
import { drawTracks } from "./draw_tracks.js";
import { placeLabels } from "./labels.js";
import { arrange, layout, scrollTo, scrollTop } from "./layout.js";
import { drawOverview } from "./overview.js";
import { drawRuler } from "./ruler.js";
import { on, state } from "./state.js";
import { showTooltip } from "./tooltip.js";
import { isCurrent } from "./windows.js";

let isFrameDue = false;
let areTracksStale = true;
/** Where the scroll bar was last put, to tell the user's scrolling from the page's own. */
let barPosition = 0;

function drawFrame() {
  isFrameDue = false;
  if (areTracksStale) {
    areTracksStale = false;
    byId("extent").style.height = `${Math.max(0, layout.height - state.height)}px`;
    if (Math.abs(byId("scroller").scrollTop - scrollTop()) >= 1)
      byId("scroller").scrollTop = scrollTop();
    barPosition = byId("scroller").scrollTop;
    placeLabels();
    drawOverview();
    drawTracks();
  }
  drawRuler();
  drawOverlay();
  showTooltip();
  byId("timeline").ariaBusy = String(!state.status.done || !isCurrent());
}

function requestFrame() {
  if (!isFrameDue) requestAnimationFrame(drawFrame);
  isFrameDue = true;
}

function measure() {
  const stage = byId("stage");
  state.width = Math.max(1, stage.clientWidth - byId("labels").offsetWidth);
  state.height = Math.max(1, stage.clientHeight);
  arrange();
}

export function startTimeline() {
  on(["tracks"], arrange);
  on(["status", "view", "layout", "data", "theme", "selection", "highlight"], () => {
    areTracksStale = true;
    byId("timeline").ariaBusy = "true";
    requestFrame();
  });
  on(["pointer", "range", "wakeups", "answer"], requestFrame);

  const scroller = byId("scroller");
  scroller.addEventListener("scroll", () => {
    if (scroller.scrollTop !== barPosition) scrollTo(scroller.scrollTop);
  });
  new ResizeObserver(measure).observe(byId("stage"));
  measure();
}
