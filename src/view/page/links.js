// Makes links of the threads, spans and functions that an answer names.

import { ask, Newest } from "./api.js";
import { button, element } from "./dom.js";
import { sourceOf, visible } from "./format.js";
import { revealTrack } from "./layout.js";
import { announce, state } from "./state.js";
import { frame, view } from "./viewport.js";

/** @import {Child} from "./dom.js" */
/** @import {Highlight} from "./state.js" */
/** @import {Answer, Frame, Mention} from "./types.js" */

const MOST_FRAMES = 10;
const following = new Newest();

/**
 * Brings something into view and marks it. The selection and its answer stay.
 * @param {Highlight} wanted
 */
export function highlight(wanted) {
  following.restart();
  announce("jump");
  const { from, to } = view();
  const length = wanted.to - wanted.from;
  const isSeen =
    wanted.from >= from && wanted.to <= to && (length === 0 || length > (to - from) / 100);
  if (!isSeen) frame(wanted);
  if (wanted.name !== undefined) state.wholeStacks = true;
  state.highlight = wanted;
  revealTrack(wanted.track, wanted);
  announce("highlight");
}

/**
 * @param {Mention} mention
 * @param {Answer} answer
 */
export async function follow(mention, { place }) {
  const { track } = mention;
  const during = { track, from: place.begin, to: place.begin + place.duration };
  if (mention.kind === "thread") return highlight(during);
  if (mention.kind === "function") return highlight({ ...during, name: mention.name });
  const { name, from, to } = mention;
  const signal = following.restart();
  const exact = { name, track, begin: from, duration: to - from };
  const item =
    (mention.whole && (await ask("span", exact, signal)).item) ||
    (await ask("span_around", { name, track, time: Math.max(from, to - 1) }, signal)).item;
  const { lane, row, begin = from, duration = to - from } = item ?? {};
  highlight({ track: item?.track ?? track, lane, row, from: begin, to: begin + duration });
}

/**
 * @param {Mention} mention
 * @param {Answer} answer
 */
function link(mention, answer) {
  const made = button(`link ${mention.kind}`, () => follow(mention, answer), mention.text);
  made.title = `Show this ${mention.kind} on the timeline`;
  return made;
}

/**
 * Words of an answer, with their links. Where threads share a span or a function, it is that of the
 * thread which the words have named last.
 * @param {string} text
 * @param {Answer} answer
 * @param {number} [thread] The track of the one that they begin with.
 * @returns {Child[]}
 */
export function linked(text, answer, thread = answer.mentions.at(0)?.track) {
  const spellings = [...new Set(answer.mentions.map((one) => one.text))];
  if (spellings.length === 0) return [text];
  const anyOf = spellings
    .sort((a, b) => b.length - a.length)
    .map((one) => one.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  const pattern = new RegExp(`(?<![\\w:-])(${anyOf.join("|")})(?![\\w-]|[:.]\\w)`);
  const parts = text.split(pattern);
  return parts.map((part, index) => {
    const named = index % 2 === 1 ? answer.mentions.filter((one) => one.text === part) : [];
    const mention = named.find(({ track }) => track === thread) ?? named.at(0);
    // A function that is named like a plain word is meant only after "in", "at" or "from".
    const isPlainWord =
      /^[a-z]+$/.test(part) && !/(in|at|from|>|^|\n) *$/.test(parts[index - 1] ?? "");
    if (!mention || isPlainWord) return part;
    if (mention.kind === "thread") thread = mention.track;
    return link(mention, answer);
  });
}

/**
 * @param {Frame[]} stack
 * @param {(name: string) => Child[]} [show] For a function's name.
 */
export function stackList(stack, show = (name) => [name]) {
  const lines = stack
    .slice(0, MOST_FRAMES)
    .map((one) =>
      element("li", "", ...show(visible(one.function)), element("span", "source", sourceOf(one))),
    );
  const more =
    stack.length > MOST_FRAMES
      ? element("li", "source", `and ${stack.length - MOST_FRAMES} more`)
      : "";
  return element("ol", "stack", ...lines, more);
}
