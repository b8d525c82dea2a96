// What the timeline's marks mean.

import { element, swatch } from "./dom.js";
import { stateColour } from "./draw_lanes.js";

const HATCH = "repeating-linear-gradient(135deg, var(--loss) 0 1px, var(--loss-wash) 1px 4px)";

export function legendItems() {
  return [
    [stateColour("running"), "Running"],
    [stateColour("runnable"), "Waiting for a CPU"],
    [stateColour("sleeping"), "Sleeping"],
    [stateColour("blocked"), "Blocked, uninterruptibly"],
    ["var(--on-cpu)", "A sampled stack, on the CPU"],
    ["var(--off-cpu)", "A sampled stack, off the CPU"],
    [HATCH, "Data is missing"],
  ].map(([background, text]) => element("li", "", swatch(background), text));
}
