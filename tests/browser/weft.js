// Runs the binary that $WEFT names: the server under test, and the commands that it must agree with.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";

function output(...words) {
  const options = { encoding: "utf8", maxBuffer: 2 ** 29, stdio: ["ignore", "pipe", "ignore"] };
  return execFileSync(process.env.WEFT, words, options);
}

/** With `ts` as a BigInt: an LTTng trace's does not fit a double. */
function jsonLines(text) {
  const lines = text.split("\n").filter(Boolean);
  const objects = lines.map((line) => JSON.parse(line.replace(/"ts":(-?\d+)/, '"ts":"$1"')));
  return objects.map((object) => ({ ...object, ts: BigInt(object.ts) }));
}

export const report = (...words) => jsonLines(output("report", "--format", "json", ...words));
export const why = (...words) => jsonLines(output("why", "--format", "json", ...words));
export const whyText = (...words) => output("why", ...words);
export const stats = (...words) => JSON.parse(output("stats", "--format", "json", ...words));

/** The scoped spans of a report that has no losses, each with its begin's keys. */
export function spansOf(events) {
  const [stacks, spans] = [new Map(), []];
  for (const event of events.filter((one) => one.span_id === undefined)) {
    const thread = `${event.host} ${event.tid}`;
    if (!stacks.has(thread)) stacks.set(thread, []);
    const stack = stacks.get(thread);
    if (event.kind === "begin") stack.push(event);
    if (event.kind !== "end") continue;
    const begin = stack.pop();
    spans.push({
      ...begin,
      end: event.ts,
      duration: Number(event.ts - begin.ts),
      depth: stack.length,
    });
  }
  return spans;
}

export function longest(items) {
  return items.reduce((best, item) => (item.duration > best.duration ? item : best));
}

export async function serve(...traces) {
  const server = spawn(process.env.WEFT, ["view", ...traces], {
    stdio: ["ignore", "pipe", "inherit"],
  });
  const exited = once(server, "exit");
  process.on("exit", () => server.kill());
  const stop = async () => {
    server.kill();
    await exited;
  };
  for await (const url of createInterface({ input: server.stdout }))
    return { url, stop, pid: server.pid };
  throw new Error("weft view printed no address");
}
