// A host with the scheduler's events, and its guest.

import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { checkStay, wokenStays } from "./scheduler.js";
import { assertShows, Viewer } from "./viewer.js";
import { longest, report, spansOf, why } from "./weft.js";

describe("a host and its guest", () => {
  const events = report("pair.weft");
  const viewer = Viewer.of("pair.weft");

  it("has the guest under its host, with its clock's error and samples", async () => {
    await viewer.open({ from: 1_000_000n, to: 45_000_000n });
    assert.equal(await viewer.label("db1").getAttribute("aria-level"), "1");
    const guest = viewer.label("vm", "guest");
    assert.equal(await guest.getAttribute("aria-level"), "2");
    assert.match(await guest.locator(".clock").textContent(), /± 250 ns/);
    assert.equal(
      await viewer.label("adrift").locator(".clock").textContent(),
      "clock not synchronised",
    );

    const sample = await viewer.point(guest, 20_000_000n);
    assert.ok(
      (await viewer.pixels({ ...sample, y: sample.y - 22 }, 1, 44)).includes(
        await viewer.theme("accent"),
      ),
    );
    await viewer.hover(sample, "Sync sample", "Offset from the first: 600 ns ± 250 ns");
  });

  it("draws the guest's span at the host's time", async () => {
    const span = spansOf(events).find(({ host }) => host === "vm");
    await viewer.open({ from: span.ts - 1_000_000n, to: span.end + 1_000_000n });
    await viewer.click(await viewer.assertDrawn(viewer.label(span.comm, span.tid), span, "spans"));
    const { facts } = await viewer.assertSelected(span);
    assert.equal(facts["Clock error"], `± ${span.error_ns} ns`);
    assert.equal(facts.CPU, "0 of vm");
  });

  it("draws what ran, the thread's states, and who woke it", () =>
    checkStay(viewer, longest(wokenStays(events))));

  it("selects a state and reaches its waker by keys alone", async () => {
    await viewer.open({ from: 1_000_000n, to: 45_000_000n, tracks: "server-7" });
    for (const [key, title, ms] of [
      ["j", "running", 23],
      [",", "runnable", 20],
      ["g", "running", 12],
    ]) {
      await viewer.page.keyboard.press(key);
      assert.equal((await viewer.selected(BigInt(ms * 1e6))).title, title);
    }
    assert.equal((await viewer.details("facts")).Thread, "holder 8");
  });

  it("shows why's answer beside the slowest span", async () => {
    const [expected] = why("--span", "app:request", "--top", "1", "pair.weft");
    await viewer.open({ span: "app:request", left: "histogram" });
    await viewer.page.locator(".bar").last().click();
    await viewer.selected(expected.ts);
    const parts = Object.fromEntries(await viewer.table("#why .parts"));
    assertShows(parts.Running, expected.running_ns);
    assertShows(parts.Blocked, expected.blocked_ns);
    assertShows(parts["Waiting for a CPU"], expected.runnable_ns);
    const causes = await viewer.table("#why .causes");
    assert.equal(causes.length, expected.causes.length);
    expected.causes.forEach(({ kind, comm, tid, ns }, index) => {
      assert.ok(kind === "running" || causes[index][0].includes(`${comm}-${tid}`));
      assertShows(causes[index][1], ns);
    });
    await viewer.page.getByRole("button", { name: "In full" }).click();
    assert.match(await viewer.page.getByRole("dialog").textContent(), /holder/);
  });
});
