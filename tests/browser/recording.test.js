// A real recording of the example server: what is drawn and clicked is what `report` says.

import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { assertShows, Viewer } from "./viewer.js";
import { longest, report, spansOf, stats } from "./weft.js";

describe("a recording", () => {
  const events = report("trace.weft");
  const counts = stats("trace.weft");
  const requests = spansOf(events).filter(({ name }) => name === "kv:request");
  const viewer = Viewer.of("trace.weft");

  it("has the counts and percentiles of stats", async () => {
    await viewer.open({ left: "spans" });
    assert.ok(
      (await viewer.page.textContent("#facts")).startsWith(
        `${counts.events.toLocaleString("en-US")} events`,
      ),
    );
    const rows = await viewer.table("#spans");
    assert.deepEqual(rows.map(([name]) => name).sort(), Object.keys(counts.spans).sort());
    for (const [name, count, , p50, , p99, max] of rows) {
      const expected = counts.spans[name];
      assert.equal(count, expected.count.toLocaleString("en-US"));
      assertShows(p50, expected.p50_ns);
      assertShows(p99, expected.p99_ns);
      assertShows(max, expected.max_ns);
    }
  });

  it("has a track for every thread, also those that write only spans with ids", async () => {
    const tids = new Set(
      events.filter(({ kind }) => kind === "begin").map(({ tid }) => String(tid)),
    );
    for (const tid of tids) {
      await viewer.page.fill("#track-filter", tid);
      await viewer.page.locator(".label .note").getByText(tid, { exact: true }).waitFor();
    }
  });

  it("goes from the histogram's tail to the slowest span", async () => {
    await viewer.open({ left: "spans" });
    await viewer.page.click('#spans tr[data-name="kv:request"] .name');
    await viewer.page.locator(".bar").first().waitFor();
    await viewer.settle();
    const titles = await viewer.page
      .locator(".bar")
      .evaluateAll((bars) => bars.map((bar) => bar.title));
    assert.equal(
      titles.reduce((sum, title) => sum + parseInt(title.replaceAll(",", "")), 0),
      requests.length,
    );

    await viewer.page.locator(".bar").last().click();
    const slowest = longest(requests);
    await viewer.assertSelected(slowest);
    await viewer.assertDrawn(
      viewer.label(slowest.comm, slowest.tid),
      slowest,
      "spans",
      slowest.depth,
    );
    await viewer.page.locator("#why .sentence").waitFor();
  });

  it("draws each request where it was, and a click gives its fields", async () => {
    for (const share of [0.25, 0.5, 0.75]) {
      const span = requests[Math.floor(requests.length * share)];
      const margin = BigInt(Math.min(span.duration, 100_000));
      await viewer.open({ from: span.ts - margin, to: span.end + margin, tracks: span.tid });
      await viewer.click(
        await viewer.assertDrawn(viewer.label(span.comm, span.tid), span, "spans", span.depth),
      );
      await viewer.assertSelected(span);
    }
  });

  it("finds what report -F finds, in its order", async () => {
    const filter = 'kv:request: method == "PUT"';
    const matches = events.filter(({ fields }) => fields.method === "PUT");
    await viewer.open();
    await viewer.search(filter);
    await viewer.assertSelected(matches[0]);
    await viewer.page.click("#next");
    await viewer.assertSelected(matches[1]);
    await viewer.page.click("#previous");
    await viewer.assertSelected(matches[0]);
    await viewer.page.click("#previous");
    await viewer.assertSelected(matches.at(-1));
  });
});
