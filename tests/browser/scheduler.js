// Checks of the scheduler's tracks, for any trace whose report has switches and wake-ups.

import assert from "node:assert/strict";
import { exactNs } from "./viewer.js";

/** The stays on a CPU that followed a wake-up by a thread, as a report tells them. */
export function wokenStays(events) {
  const [running, wakeups, stays] = [new Map(), new Map(), []];
  for (const event of events) {
    const { fields, ts, cpu, host } = event;
    const place = `${host} ${cpu}`;
    if (/sched_wak(ing|eup)$/.test(event.name)) {
      const tid = fields.pid ?? fields.tid;
      if (!wakeups.has(tid)) wakeups.set(tid, { ts, waker: running.get(place) });
    }
    if (!event.name.endsWith("sched_switch")) continue;
    const last = running.get(place);
    wakeups.delete(last?.tid);
    if (last?.wakeup?.waker?.tid > 0)
      stays.push({ ...last, end: ts, duration: Number(ts - last.ts) });
    const tid = fields.next_pid ?? fields.next_tid;
    running.set(place, { name: fields.next_comm, tid, cpu, ts, wakeup: wakeups.get(tid) });
  }
  return stays;
}

/** The stay is on its CPU's track and its thread's, and selecting it draws the wake-up. */
export async function checkStay(viewer, stay) {
  const margin = (stay.end - stay.wakeup.ts) / 4n;
  const view = { from: stay.wakeup.ts - margin, to: stay.end + margin };
  await viewer.open(view);
  await viewer.click(
    await viewer.assertDrawn(viewer.label(`CPU ${stay.cpu}`).first(), stay, "running"),
  );
  const { facts, fields } = await viewer.selected(stay.ts);
  assert.equal(exactNs(facts.Duration), stay.duration);
  assert.equal(fields.next_comm, stay.name);

  // The details are made anew when the wake-ups come.
  await viewer.eventually(async () => assert.ok((await viewer.details("facts"))["Woken by"]));
  await viewer.page
    .locator("#details .facts")
    .getByRole("button", { name: String(stay.tid) })
    .first()
    .click();
  const thread = viewer.label(stay.name, stay.tid);
  const colourAt = async (from, to) =>
    viewer.pixel(await viewer.point(thread, (from + to) / 2n, "state"));
  await viewer.eventually(async () => {
    assert.equal(await colourAt(stay.ts, stay.end), await viewer.theme("running"));
    assert.equal(await colourAt(stay.wakeup.ts, stay.ts), await viewer.theme("runnable"));
    assert.match(
      (await viewer.details("facts"))["Woken by"],
      new RegExp(` ${stay.wakeup.waker.tid}$`),
    );
    const tip = await viewer.point(thread, stay.ts, "state");
    const around = await viewer.pixels({ x: tip.x - 10, y: tip.y - 20 }, 12, 32, "#overlay");
    assert.ok(
      around.includes(await viewer.theme("text")),
      "no arrow ends where the thread starts to run",
    );
  });
}
