// What the page says is wrong, and how it shows missing data, on traces from viewing_traces.py.

import assert from "node:assert/strict";
import { cpSync, rmSync } from "node:fs";
import { describe, it } from "node:test";
import { assertShows, exactNs, Viewer } from "./viewer.js";
import { stats, why, whyText } from "./weft.js";

const MS = 1_000_000n;

describe("answers", () => {
  const viewer = Viewer.of("shop.weft");
  const find = (selector) => viewer.page.locator(selector);
  const entry = (name) =>
    find(".worst li").filter({ has: find(".name").getByText(name, { exact: true }) });
  const link = (text) =>
    find("#why .sentence").getByRole("button", { name: text, exact: true }).first();
  const isHighlighted = (label) =>
    viewer.eventually(async () => {
      assert.match(await label.getAttribute("class"), /highlighted/);
      const box = await label.boundingBox();
      const { x, width } = await find("#overlay").boundingBox();
      const column = await viewer.pixels({ x: x + width / 2, y: box.y }, 1, box.height, "#overlay");
      assert.ok(column.includes(await viewer.theme("highlight")));
    });
  const frames = (figure = 0) =>
    find("#flame figure")
      .nth(figure)
      .locator(".flame button")
      .evaluateAll((all) => all.map((one) => one.ariaLabel));
  const isHatched = async (label, ts) =>
    (await viewer.pixels(await viewer.point(label, ts), 20)).includes(
      await viewer.theme("loss-wash"),
    );

  it("opens on the hung and the slowest spans, each a click from its place and its answer", async () => {
    await viewer.page.setViewportSize({ width: 960, height: 700 });
    await viewer.open();
    assert.deepEqual(await find(".worst .name").allTextContents(), [
      "shop:vacuum",
      "shop:request",
      "shop:handle",
    ]);
    await entry("shop:vacuum").getByText("never ended").waitFor();
    await entry("shop:vacuum").getByText("in fsync").waitFor();

    const [expected] = why("--span", "shop:handle", "shop.weft");
    await entry("shop:handle").locator(".name").click();
    await viewer.selected(expected.ts);
    const sentence = await find("#why .sentence").textContent();
    assert.ok(
      whyText("--span", "shop:handle", "shop.weft")
        .replace(/\s+/g, " ")
        .includes(sentence.slice(1)),
    );
    assertShows(
      /median took (\S+ \S+)/.exec(await find("#why .usual").textContent())[1],
      expected.median.duration_ns,
    );
    await viewer.assertInSight("#why .sentence");
    await viewer.tab("Table");
    await viewer.assertInSight('#spans tr[data-name="shop:handle"] td:nth-child(7)');
  });

  it("makes links of an answer's functions, spans and threads", async () => {
    await viewer.page.setViewportSize({ width: 1400, height: 900 });
    await viewer.tab("Slowest");
    await entry("shop:request").locator(".name").click();
    await viewer.selected(5501n * MS);
    await link("shop:handle").click();
    await isHighlighted(viewer.label("worker", 8));
    await link("render_pdf").click();
    await find('#whole-stacks[aria-pressed="true"]').waitFor();
    await isHighlighted(viewer.label("worker", 8));
    const { facts } = await viewer.selected(5501n * MS);
    assert.deepEqual([facts.Thread, facts["Ended by"]], ["front 7", "worker 8"]);
    await find("#details").getByRole("button", { name: "front 7" }).click();
    await isHighlighted(viewer.label("front", 7));
  });

  it("draws the request's way, with its arrow on the timeline", async () => {
    await viewer.tab("Waterfall");
    const [{ path }] = why("--span", "shop:request", "shop.weft");
    const rows = await viewer.table("#waterfall table:first-child");
    assert.equal(rows.length, path.length);
    path.forEach(({ comm, tid, ns }, index) => {
      assert.equal(rows[index][0], `${comm} ${tid}`);
      assertShows(rows[index][2], ns);
    });
    const tip = await viewer.point(viewer.label("worker", 8), 5502n * MS, "spans");
    const around = await viewer.pixels({ x: tip.x - 10, y: tip.y - 16 }, 12, 16, "#overlay");
    assert.ok(around.includes(await viewer.theme("accent")));
  });

  it("has flame graphs of a span, a range, a bar, and the slow against the typical", async () => {
    const shows = (expected, figure) =>
      viewer.eventually(async () =>
        assert.deepEqual((await frames(figure)).slice(-expected.length), expected),
      );
    const choose = (name) =>
      viewer.clickSettled(find("#flame").getByRole("button", { name, exact: true }));
    await viewer.tab("Flame graph");
    await choose("This span");
    await shows(["handle", "render_pdf", "send_all", "[blocked in write]"]);
    await choose("On CPU");
    await shows(["handle", "render_pdf"]);
    await choose("Slow against typical");
    // The slowest two are set against the rest, which has the other exports.
    await shows(["handle", "look_up", "render_pdf"], 1);
    await shows(["handle", "render_pdf"], 0);

    await viewer.tab("Histogram");
    await find(".bar").first().click();
    await shows(["handle", "look_up"], 0);

    await viewer.open({ range: `${5200n * MS}_${5250n * MS}`, right: "flame" });
    await shows([
      "cleaner",
      "main",
      "vacuum",
      "[blocked in fsync]",
      "worker",
      "main",
      "handle",
      "look_up",
    ]);
  });

  it("shows a stack on its thread's track", async () => {
    await viewer.open({ from: 495n * MS, to: 550n * MS });
    const [ran, waited] = [
      await viewer.point(viewer.label("worker", 8), 520n * MS, "stack"),
      await viewer.point(viewer.label("worker", 8), 540n * MS, "stack"),
    ];
    assert.deepEqual(
      [await viewer.pixel(ran), await viewer.pixel(waited)],
      [await viewer.theme("on-cpu"), await viewer.theme("off-cpu")],
    );
    await viewer.click(waited);
    await viewer.selected(532n * MS);
    assert.match(await find("#details .stack").textContent(), /^send_all.*handle.*main/);
  });

  it("says what sets a region of the heat map apart", async () => {
    await viewer.open({ span: "shop:handle", left: "heat" });
    const { x, y, width, height } = await find("#heat-canvas").boundingBox();
    await viewer.drag({ x: x + 20, y: y + 2 }, { x: x + width - 2, y: y + height / 2 });
    await find("#compare").getByText("6 spans, against the other 54.").waitFor();
    assert.deepEqual((await viewer.table("#compare .fields"))[0], [
      "path=/export",
      "0%",
      "100%, mean 40.0 ms",
    ]);
    assert.ok(
      (await viewer.table("#compare .times")).some(([name]) => name === "Running in render_pdf"),
    );
    await viewer.eventually(() => assert.ok(viewer.address().has("durations")));
    await viewer.page.keyboard.press("Escape");
    await viewer.eventually(() => assert.ok(!viewer.address().has("durations")));
  });

  it("restores a selection without changing what the panels show", async () => {
    await viewer.open({ span: "shop:handle", left: "histogram", right: "compare" });
    await viewer.clickSettled(find(".bar").first());
    await find("#compare").getByText("54 spans, against the other 6.").waitFor();
    await viewer.eventually(() => assert.ok(viewer.address().has("durations")));
    await viewer.load(viewer.page.url());
    await viewer.selected(5902n * MS);
    await find("#compare").getByText("54 spans, against the other 6.").waitFor();
    await viewer.tab("Flame graph");
    await find('#flame [aria-pressed="true"]').getByText("Chosen spans").waitFor();
  });

  it("groups the table by a field, and keeps the focus when it sorts", async () => {
    await viewer.tab("Table");
    await viewer.page.selectOption("#group-by", "path");
    await find("#spans .group").first().waitFor();
    const groups = stats("--by", "path", "shop.weft").groups;
    const rows = await viewer.table("#spans");
    for (const { span, by, count, max_ns } of groups) {
      const row = rows
        .slice(rows.findIndex(([name]) => name === span))
        .find(([name]) => name === `path=${by.path}`);
      assert.equal(row[1], String(count));
      assertShows(row[6], max_ns);
    }
    await find("#spans").getByRole("button", { name: "Name" }).press("Enter");
    await find('#spans th[aria-sort="ascending"] :focus').waitFor();
    await viewer.clickSettled(
      find("#spans .group").filter({ hasText: "path=/item" }).first().getByRole("button"),
    );
    await viewer.selected(5902n * MS);
  });

  it("keeps a recording that is replaced, offers the new one, and compares the two", async () => {
    cpSync("shop.weft", "again.weft", { recursive: true });
    await viewer.serve("again.weft");
    await viewer.open({ from: 0n, to: 10n * MS });
    rmSync("again.weft", { recursive: true });
    cpSync("slower.weft", "again.weft", { recursive: true });
    await find("#offer").waitFor();
    await viewer.click(await viewer.point(viewer.label("worker", 8), 3n * MS, "spans", 1));
    assert.equal(exactNs((await viewer.selected(2n * MS)).facts.Duration), 2e6);

    await viewer.page.getByRole("button", { name: "Open the new one" }).click();
    await viewer.clickSettled(find("#changes").getByRole("button", { name: "shop:handle" }));
    await find("#compare h3").getByText("shop:handle: slower").waitFor();
    assert.ok(
      (await viewer.table("#compare .times")).some(([name]) => name === "Running in look_up"),
    );
  });

  it("goes from Max to a span that has no row", async () => {
    await viewer.serve("crowd.weft");
    await viewer.open({ left: "spans" });
    await viewer.page.getByTitle("Go to the slowest").click();
    const { facts } = await viewer.selected(90_000n);
    assert.deepEqual([exactNs(facts.Duration), facts.Thread], [49_910_000, "client 10"]);
    await find("#why .sentence").waitFor();
  });

  it("names the host's thread that stole a guest's time", async () => {
    await viewer.serve("robbed.weft");
    await viewer.open();
    await find(".worst .name").click();
    assert.equal((await viewer.selected(10n * MS)).facts.Machine, "vm");
    assertShows(
      Object.fromEntries(await viewer.table("#why .parts"))["Stolen by the host"],
      why("robbed.weft")[0].stolen_ns,
    );
    await link("backup-66").click();
    await isHighlighted(viewer.label("backup", 66));
  });

  it("hatches a peer from when it died", async () => {
    await viewer.serve("dead.weft");
    await viewer.open({ from: 0n, to: 100n * MS });
    const [sql, web] = [viewer.label("sql", 40), viewer.label("web", 7)];
    assert.deepEqual(
      [await isHatched(sql, MS), await isHatched(sql, 90n * MS), await isHatched(web, 90n * MS)],
      [false, true, false],
    );
  });

  it("hatches a file from where it is cut, and counts and visits every gap", async () => {
    await viewer.serve("cut.weft");
    await viewer.open({ from: 0n, to: 100n * MS });
    const cpu = (number) => viewer.label(`CPU ${number}`);
    assert.deepEqual(
      [await isHatched(cpu(0), 90n * MS), await isHatched(cpu(1), 90n * MS)],
      [true, false],
    );
    assert.equal(
      await find("#lost").textContent(),
      "12 events lost in 2 gaps, and 1 gap of unknown size",
    );
    for (const gap of [1, 2, 3, 1]) {
      await viewer.page.keyboard.press("l");
      await find("#details h3").getByText(`gap ${gap} of 3`).waitFor();
    }
    await viewer.open({ from: 50n * MS, to: 100n * MS });
    await viewer.page.keyboard.press("Shift+L");
    await find("#details h3").getByText("gap 3 of 3").waitFor();
    assert.deepEqual(await viewer.details("fields"), { count: "unknown", reason: "damaged" });
  });
});
