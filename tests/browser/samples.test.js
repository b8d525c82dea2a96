// Other tools' traces: LTTng's of a kernel, and trace-cmd's of a host and its guest.

import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { checkStay, wokenStays } from "./scheduler.js";
import { Viewer } from "./viewer.js";
import { longest, report, stats } from "./weft.js";

const LTTNG = `${process.env.WEFT_SAMPLES}/ctf1/bt-lttng-tracefile-rotation/kernel`;
const PAIR = ["host", "guest"].map(
  (name) => `${process.env.WEFT_SAMPLES}/recorded/pair-kvm/${name}.dat`,
);

describe("other tools' traces", () => {
  const viewer = Viewer.of(LTTNG);

  it("counts an LTTng kernel trace's events as stats does", async () => {
    await viewer.open();
    assert.ok(
      (await viewer.page.textContent("#facts")).startsWith(
        `${stats(LTTNG).events.toLocaleString("en-US")} events`,
      ),
    );
  });

  it("draws what ran in it, the thread's states, and who woke it", async () => {
    const waitedLong = ({ ts, wakeup, duration }) =>
      Number(ts - wakeup.ts) * 10 > duration && Number(ts - wakeup.ts) < duration;
    await checkStay(viewer, longest(wokenStays(report(LTTNG)).filter(waitedLong)));
  });

  it("finds a trace-cmd guest's event at the time that report gives it", async () => {
    await viewer.serve(...PAIR);
    await viewer.open();
    assert.equal(await viewer.label("guest.dat", "guest").getAttribute("aria-level"), "2");
    // Only the guest runs this program.
    const event = report(...PAIR).find(({ fields }) => fields.next_comm === "tick");
    await viewer.search('sched_switch: next_comm == "tick"');
    const { fields } = await viewer.selected(event.ts, String); // a count: the TSC has no known rate
    assert.equal(fields.next_pid, String(event.fields.next_pid));
    await viewer.settle();
    assert.equal(await viewer.page.getAttribute(".label.selected", "aria-level"), "3");
  });
});
