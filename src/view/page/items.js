// The items of a lane are a flat array of numbers, sorted by their begins.

export const STRIDE = 6;
export const BEGIN = 0;
export const DURATION = 1;
/** More than 1 where several things are merged into about a pixel. */
export const COUNT = 2;
/** A key of the window's `names`, or of its `threads` in a `running` lane. */
export const NAME = 3;
/** Of a merged item, the share that is covered; in a `state` lane, the share that is running. */
export const BUSY = 4;
export const UNFINISHED = 5;
/** Of a counter. */
export const MIN = 4;
export const MAX = 5;
/** Of a stack: 1 on the CPU, and 0 off it. */
export const ON_CPU = 4;
/** Of losses, whose COUNT is that of their gaps: how many events, and how many gaps do not say. */
export const LOST = 4;
export const UNCOUNTED = 5;

/**
 * The item at a time, or the nearest within a tolerance.
 * @param {number[]} items
 * @param {number} time
 * @param {number} tolerance
 */
export function itemNear(items, time, tolerance) {
  let [best, bestDistance] = [-1, tolerance];
  for (let at = 0; at < items.length && items[at + BEGIN] <= time + tolerance; at += STRIDE) {
    const begin = items[at + BEGIN];
    const distance = Math.max(0, begin - time, time - begin - items[at + DURATION]);
    if (distance <= bestDistance) [best, bestDistance] = [at, distance];
  }
  return best < 0 ? undefined : items.slice(best, best + STRIDE);
}
