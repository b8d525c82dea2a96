// Every control and state of the page, on traces with chosen times from test_view_page.py.

import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { exactNs, seconds, Viewer } from "./viewer.js";
import { report, serve, spansOf } from "./weft.js";

const MS = 1_000_000n;
const MARKUP = "<img src=x onerror=alert(1)>";

describe("the page", () => {
  const events = report("chosen.weft");
  const [outer, inner] = ["app:outer", "app:inner"].map((name) =>
    spansOf(events).find((span) => span.name === name),
  );
  const viewer = Viewer.of("chosen.weft");
  const start = { from: 5n * MS, to: 45n * MS };
  const worker = () => viewer.label("worker", 7);
  const press = (key) => viewer.page.keyboard.press(key);

  it("nests spans, and tells of them on hover and click", async () => {
    await viewer.open(start);
    await viewer.hover(
      await viewer.assertDrawn(worker(), outer, "spans", 0),
      "app:outer",
      "20.0 ms",
    );
    await viewer.click(await viewer.assertDrawn(worker(), inner, "spans", 1));
    await viewer.assertSelected(inner);
    const outline = await viewer.pixels(
      await viewer.point(worker(), inner.ts, "spans", 1),
      1,
      1,
      "#overlay",
    );
    assert.deepEqual(outline, [await viewer.theme("text")]);
  });

  it("draws instants, spans with ids, and counters", async () => {
    await viewer.open(start);
    const instant = events.find(({ name }) => name === "app:note");
    const mark = await viewer.point(worker(), instant.ts, "marks");
    assert.equal(await viewer.pixel(mark), await viewer.colourOf("app:note"));
    await viewer.click(mark);
    assert.equal((await viewer.selected(instant.ts)).fields.big, "9007199254740993");

    const [begin, end] = events.filter(({ name }) => name === "app:job");
    await viewer.assertDrawn(viewer.label("app:job"), { ...begin, end: end.ts }, "spans");

    const colour = await viewer.colourOf("app:depth");
    const heightAt = async (ts, value) => {
      const point = await viewer.point(viewer.label("app:depth"), ts, "counter");
      await viewer.hover(point, "app:depth", value);
      return (await viewer.pixels({ ...point, y: point.y - 32 }, 1, 33)).reverse().indexOf(colour);
    };
    const [half, whole] = [await heightAt(20n * MS, "50"), await heightAt(30n * MS, "100")];
    assert.ok(half > 10 && Math.abs(whole - 2 * half) <= 2, `${half}, ${whole}`);
  });

  it("draws a loss unlike idle time, and says how much is lost", async () => {
    await viewer.open({ from: 45n * MS, to: 85n * MS });
    const loss = events.find(({ kind }) => kind === "lost");
    const [wash, idle] = [await viewer.theme("loss-wash"), await viewer.theme("page")];
    const [inside, outside] = [
      await viewer.point(worker(), 65n * MS),
      await viewer.point(worker(), 55n * MS),
    ];
    const hatched = new Set(await viewer.pixels(inside, 40));
    assert.ok(hatched.has(wash) && hatched.size > 1 && !hatched.has(idle));
    const quiet = await viewer.pixels(outside, 40);
    assert.ok(quiet.includes(idle) && !quiet.includes(wash));

    await viewer.hover(inside, "42 events lost", "Reason: full");
    await viewer.click(inside);
    assert.deepEqual((await viewer.selected(loss.ts)).fields, { count: "42", reason: "full" });

    await viewer.open(start);
    await viewer.page.getByRole("button", { name: "42 events lost" }).click();
    await viewer.selected(loss.ts);
    await viewer.eventually(async () => assert.ok((await viewer.view()).to > 70n * MS));
  });

  it("zooms at the pointer and pans, by wheel, drag and keys", async () => {
    await viewer.open(start);
    const point = await viewer.point(worker(), 15n * MS);
    await viewer.page.mouse.move(point.x, point.y);
    const after = async (action, check) => {
      const before = await viewer.view();
      await action();
      await viewer.eventually(async () => check(before, await viewer.view()));
    };
    const zoomsIn = (before, now) => assert.ok(now.length < before.length);
    const pans = (sign) => (before, now) => {
      assert.ok(Math.abs(now.length - before.length) <= 1);
      assert.equal(Math.sign(Number(now.from - before.from)), sign);
    };

    await after(() => viewer.page.mouse.wheel(0, -300), zoomsIn);
    await after(() => viewer.page.mouse.wheel(0, -300), zoomsIn);
    assert.ok(Math.abs((await viewer.point(worker(), 15n * MS)).x - point.x) <= 8);
    await after(() => viewer.page.mouse.wheel(100, 0), pans(1));

    const held = await viewer.point(worker(), 15n * MS);
    await viewer.drag(held, { ...held, x: held.x + 200 });
    await viewer.eventually(async () =>
      assert.ok(Math.abs((await viewer.point(worker(), 15n * MS)).x - held.x - 200) <= 1),
    );

    // How far a key goes depends on how long it is down, so each starts from one deep view.
    const zoomsOut = (before, now) => assert.ok(now.length > before.length);
    for (const [key, check] of Object.entries({
      w: zoomsIn,
      s: zoomsOut,
      a: pans(-1),
      d: pans(1),
    })) {
      await viewer.open({ from: 15n * MS, to: 15n * MS + 1000n });
      await after(() => press(key), check);
    }
    await press("0");
    await viewer.eventually(() => assert.equal(viewer.address().get("view"), null));
  });

  it("measures a range, exactly where it snaps to a span's ends", async () => {
    await viewer.open(start);
    const ends = [
      await viewer.point(worker(), inner.ts, "spans", 1),
      await viewer.point(worker(), inner.end, "spans", 1),
    ];
    await viewer.page.keyboard.down("Shift");
    await viewer.drag(...ends);
    await viewer.page.keyboard.up("Shift");
    await viewer.eventually(async () => {
      const range = await viewer.details("range");
      assert.deepEqual(
        [range.From, range.To, exactNs(range.Length)],
        [seconds(inner.ts), seconds(inner.end), inner.duration],
      );
    });
    await press("f");
    await viewer.eventually(async () => {
      const { from, to, length } = await viewer.view();
      assert.ok(from < inner.ts && to > inner.end && length < 2 * inner.duration);
    });
    await viewer.page.goBack();
    await viewer.eventually(async () => assert.equal((await viewer.view()).from, start.from));
  });

  it("restores the view, selection, pins and folds from its address", async () => {
    await viewer.open(start);
    await viewer.click(await viewer.point(worker(), 17n * MS, "spans", 1));
    await viewer.selected(inner.ts);
    await viewer.clickSettled(worker().getByRole("button", { name: "Pin to the top" }));
    await viewer.page.locator(".label.fixed").first().waitFor();
    await viewer.clickSettled(
      viewer.page.locator(".label.group").last().getByRole("button", { name: "Collapse" }),
    );
    await viewer.label("app:depth").waitFor({ state: "detached" });
    await viewer.page.mouse.move(0, 0);
    await viewer.eventually(() => assert.ok(viewer.address().has("collapse")));
    await viewer.settle();
    const picture = () => viewer.page.locator("#tracks").evaluate((canvas) => canvas.toDataURL());
    const before = await picture();

    await viewer.load(viewer.page.url());
    await viewer.assertSelected(inner);
    await viewer.settle();
    assert.equal(await viewer.page.locator(".label .name").first().textContent(), "worker");
    await viewer.eventually(async () => assert.ok((await picture()) === before));
  });

  it("makes the best of a mangled address", async () => {
    await viewer.open({
      view: "9e99_x",
      range: "5_1",
      top: "-",
      select: "spans_99_5_none",
      pin: "none",
    });
    await worker().waitFor();
  });

  it("shows the trace's text as text", async () => {
    await viewer.open(start);
    await viewer.search("app:text");
    const { fields, facts } = await viewer.selected(
      events.find(({ name }) => name === "app:text").ts,
    );
    assert.deepEqual(fields, { markup: MARKUP, control: "a\\x1b[2J\\u202eb" });
    assert.equal(facts.Thread, "<b>bold</b> 8");
    await viewer.label("<b>bold</b>", 8).waitFor();
    assert.equal(await viewer.page.locator("b, main img, footer img").count(), 0);
  });

  it("says what is wrong with a filter, and when nothing matches", async () => {
    await viewer.open();
    await viewer.search("app:outer: id ==");
    await viewer.page.waitForSelector('#filter[aria-invalid="true"]');
    assert.match(await viewer.page.textContent("#search-note"), /\^/);
    await viewer.search("app:outer: id == 12345");
    await viewer.page.locator("#search-note").getByText("No event matches.").waitFor();
  });

  it("has a dark theme in which names keep their colours, and help", async () => {
    await viewer.open(start);
    const idle = await viewer.point(worker(), 37n * MS + MS / 2n, "spans", 1);
    const [light, colour] = [await viewer.pixel(idle), await viewer.colourOf(outer.name)];
    await viewer.page.emulateMedia({ colorScheme: "dark" });
    await viewer.eventually(async () => assert.match(await viewer.pixel(idle), /^#1.1.1.$/));
    assert.equal(await viewer.pixel(await viewer.assertDrawn(worker(), outer, "spans")), colour);
    await press("t");
    await viewer.eventually(async () => assert.equal(await viewer.pixel(idle), light));

    await press("?");
    await viewer.page.getByRole("dialog").getByText("Zoom in and out").waitFor();
  });

  it("asks only for the visible few of thousands of tracks", async () => {
    await viewer.serve("many.weft");
    const asked = [];
    viewer.page.on("request", (request) =>
      asked.push(new URL(request.url()).searchParams.get("tracks")?.split(",").length ?? 0),
    );
    await viewer.open();
    await viewer.page
      .locator("#scroller")
      .evaluate((scroller) => scroller.scrollTo(0, scroller.scrollHeight));
    await viewer.label("t3000", 3000).waitFor();
    await viewer.eventually(() => assert.ok(viewer.address().has("top")));
    await viewer.load(viewer.page.url());
    await viewer.label("t3000", 3000).waitFor();

    await viewer.search("app:work: n == 1500");
    await viewer.assertSelected(
      spansOf(report("many.weft")).find(({ fields }) => fields.n === 1500),
    );
    await viewer.label("t1500", 1500).waitFor();
    assert.ok((await viewer.page.locator(".label").count()) < 50);
    assert.ok(Math.max(...asked) > 10 && Math.max(...asked) < 50);
  });

  it("keeps its place among them when one is pinned, or a filter is cleared", async () => {
    await viewer.open({ collapse: "0.process5" });
    await viewer.page.fill("#track-filter", "t2000-2000");
    await viewer.label("t2000", 2000).waitFor();

    await viewer.open({ tracks: "t2000" });
    await viewer.page.press("#track-filter", "Escape");
    await viewer.label("t2005", 2005).waitFor();
    assert.equal(await viewer.page.inputValue("#track-filter"), "");
    await viewer.clickSettled(
      viewer.label("t2000", 2000).getByRole("button", { name: "Pin to the top" }),
    );
    await viewer.page.locator(".label.fixed").waitFor();
    await viewer.label("t2005", 2005).waitFor();
  });

  it("steps through matches with N, counts them, and goes on from what is on the screen", async () => {
    const isAt = async (n, ordinal) => {
      await viewer.selected(BigInt(n - 10) * MS); // the first, with n = 10, is at 0
      await viewer.page.locator("#search-count").getByText(`${ordinal} of 10`).waitFor();
    };
    const entry = () => viewer.page.evaluate(() => window.navigation.currentEntry.key);
    await viewer.open({ from: 1985n * MS, to: 2010n * MS });
    await viewer.search("app:work: n >= 2000 && n < 2010");
    await isAt(2000, 1);
    const before = await entry();
    await press("n");
    await isAt(2001, 2);
    assert.equal(await entry(), before);

    await viewer.eventually(() => assert.match(viewer.address().get("select"), /thread2001$/));
    await viewer.page.reload();
    await viewer.selected(1991n * MS);
    await press("n");
    await isAt(2002, 3);

    await viewer.page.evaluate(async () =>
      (await import("./viewport.js")).show({ from: 1996.5e6, to: 2020e6 }),
    );
    await press("n");
    await isAt(2007, 8);
  });

  it("moves the divider and scrolls a panel by keys", async () => {
    const height = async () => (await viewer.page.locator("#panels").boundingBox()).height;
    const before = await height();
    for (let step = 0; step < 8; ++step) await viewer.page.press("#divider", "ArrowDown");
    assert.equal(await height(), before - 240);
    await viewer.settle();
    await press("p");
    await press("PageDown");
    await viewer.eventually(async () =>
      assert.ok(await viewer.page.locator("#selection").evaluate((body) => body.scrollTop > 0)),
    );
  });

  it("does not show time that is still unread as idle", async () => {
    await viewer.serve("chosen.weft");
    await viewer.open(start);
    const unread = await viewer.point(worker(), 37n * MS + MS / 2n, "spans", 1);
    await viewer.page.route(/api\/(status|window)/, async (route) => {
      const answer = await (await route.fetch()).json();
      await route.fulfill({ json: { ...answer, done: false, progress: 0.3, built: 30e6 } });
    });
    await viewer.page.reload();
    await viewer.page.locator("#facts").getByText("reading, 30%").waitFor();
    await viewer.eventually(async () => {
      assert.equal(await viewer.pixel({ ...unread, x: 500 }), await viewer.theme("page"));
      assert.equal(await viewer.pixel(unread), await viewer.theme("group"));
    });
    await viewer.page.unrouteAll({ behavior: "wait" });
    await viewer.eventually(async () =>
      assert.equal(await viewer.pixel(unread), await viewer.theme("page")),
    );
  });

  it("keeps the page while the server is away, and says when another has taken its place", async () => {
    const alert = viewer.page.getByRole("alert");
    await viewer.page.route(/api/, (route) => route.abort());
    await press("w");
    await alert.getByText("weft view does not answer").waitFor();
    await viewer.page.getByRole("button", { name: "Try again" }).click();
    await worker().waitFor();
    await viewer.page.unrouteAll({ behavior: "wait" });
    await alert.waitFor({ state: "hidden" });
    await viewer.settle();

    await viewer.server.stop();
    const restarted = await serve("--port", new URL(viewer.server.url).port, "chosen.weft");
    try {
      await alert.getByText("a new one each time it starts").waitFor();
      await viewer.page.reload();
      assert.match(await viewer.page.textContent("body"), /^This is not the address/);
    } finally {
      await restarted.stop();
    }
  });

  it("says so when a trace is empty, and when it is damaged", async () => {
    await viewer.serve("empty.weft");
    await viewer.open();
    await viewer.page.getByText("This trace has no events").waitFor();
    await viewer.page.getByText("This trace has no spans").waitFor();

    await viewer.serve("--from", "5s", "chosen.weft");
    await viewer.open();
    await viewer.page.getByText("No event matches the selection").waitFor();
    await viewer.serve("-F", "app:outer: id == 5", "chosen.weft");
    await viewer.open();
    await viewer.page.getByText("No event matches the selection").waitFor();

    await viewer.serve("unfinished.weft");
    await viewer.open();
    await viewer.page.getByRole("button", { name: "Damaged or unfinished" }).click();
    await viewer.page.getByRole("dialog").getByText("weft recover").waitFor();
  });
});
