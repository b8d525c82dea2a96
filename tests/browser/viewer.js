// The page, as a test sees it. Places are given as `report` gives them, by thread and `ts`, and
// turned into pixels from the address, so the page's own arithmetic is what gets checked.

import assert from "node:assert/strict";
import { after, afterEach, before } from "node:test";
import { launchChromium } from "./chromium.js";
import { serve } from "./weft.js";

const PATIENCE_MS = 120_000;

/** As the page writes a `ts`. */
export function seconds(ts) {
  return `${ts / 10n ** 9n}.${String(ts % 10n ** 9n).padStart(9, "0")} s`;
}

/** The nanoseconds of "1.50 ms (1,500,000 ns)" or "20 ns". */
export function exactNs(text) {
  return Number(/([\d,]+) ns\)?$/.exec(text)[1].replaceAll(",", ""));
}

/** Checks a duration of three digits, such as "1.50 ms". */
export function assertShows(text, ns) {
  const [value, unit] = text.split(" ");
  const shown = Number(value) * { ns: 1, µs: 1e3, ms: 1e6, s: 1e9 }[unit];
  assert.ok(Math.abs(shown - ns) <= ns * 0.005 + 0.5, `${text} is not ${ns} ns`);
}

export class Viewer {
  /** Script errors, breaches of the content policy, and requests to anywhere else. */
  complaints = [];

  /** For the tests of the enclosing suite, which also fail on any complaint. */
  static of(...traces) {
    const viewer = new Viewer();
    let browser;
    before(async () => {
      browser = await launchChromium();
      viewer.page = await browser.newPage({ viewport: { width: 1400, height: 900 } });
      viewer.#watch();
      await viewer.serve(...traces);
    });
    afterEach(async () => {
      assert.deepEqual(viewer.complaints.splice(0), []);
      assert.deepEqual(await viewer.page.locator("#failure:visible").allTextContents(), []);
    });
    after(() => Promise.all([browser?.close(), viewer.server?.stop()]));
    return viewer;
  }

  #watch() {
    this.page.setDefaultTimeout(PATIENCE_MS);
    this.page.on("pageerror", (error) => this.complaints.push(error.stack));
    this.page.on("console", (message) => {
      const isRefusal = message.text().startsWith("Failed to load resource");
      if (message.type() === "error" && !isRefusal) this.complaints.push(message.text());
    });
    this.page.on("request", (request) => {
      if (!request.url().startsWith(this.server.url)) this.complaints.push(request.url());
    });
  }

  async serve(...traces) {
    await this.page.goto("about:blank");
    await this.server?.stop();
    this.server = await serve(...traces);
    // A page that opens on a draft reloads itself, and only a slow machine has one.
    await this.eventually(async () => {
      const { done, origin } = await (await fetch(`${this.server.url}api/status`)).json();
      assert.ok(done);
      this.origin = BigInt(origin);
    });
  }

  /** Loads the page anew, showing `from` to `to` if they are given. */
  async open({ from, to, ...others } = {}) {
    const view = from === undefined ? {} : { view: `${from - this.origin}_${to - this.origin}` };
    await this.load(`${this.server.url}#${new URLSearchParams({ ...view, ...others })}`);
  }

  async load(url) {
    await this.page.goto("about:blank");
    await this.page.goto(url);
    await this.settle();
  }

  /** Waits until the picture is that of the present view. */
  async settle() {
    await this.page.waitForSelector('body:not(:has([aria-busy="true"]))');
  }

  /** Polls until `check` passes, and else fails as it does. */
  async eventually(check) {
    for (const deadline = Date.now() + PATIENCE_MS; ; await this.page.waitForTimeout(25)) {
      try {
        return await check();
      } catch (error) {
        if (Date.now() > deadline) throw error;
      }
    }
  }

  address() {
    return new URLSearchParams(new URL(this.page.url()).hash.slice(1));
  }

  /** The `ts` at the two edges, once the address has caught up with the screen. */
  view() {
    return this.eventually(async () => {
      await this.settle();
      const zoom = await this.page.evaluate(async () => (await import("./state.js")).state.zoom);
      if (!zoom) return { length: Infinity };
      const edges = [zoom.from, zoom.to].map(Math.round);
      assert.equal(this.address().get("view"), edges.join("_"));
      const [from, to] = edges.map((time) => this.origin + BigInt(time));
      return { from, to, length: Number(to - from) };
    });
  }

  /** The label of a track, by its name and the note beside it, such as a thread's id. */
  label(name, note) {
    const part = (selector, text) => ({
      has: this.page.locator(selector).getByText(String(text), { exact: true }),
    });
    const named = this.page.locator(".label", part(".name", name));
    return note === undefined ? named : named.filter(part(".note", note));
  }

  /** The point on the page for a `ts`, in a lane of a labelled track or else in its middle. */
  async point(label, ts, kind, row = 0) {
    const { from, length } = await this.view();
    const canvas = await this.page.locator("#tracks").boundingBox();
    const box = await label.boundingBox();
    const below = await label.evaluate(
      async (element, lane) => {
        const { layout } = await import("./layout.js");
        const { bands } = layout.byKey.get(element.dataset.key);
        const band = bands.find((one) => one.kind === lane.kind && one.row === lane.row);
        // Near the bottom, which is below any text, and which every state fills.
        return lane.kind ? band.top + band.height - 1 : element.offsetHeight / 2;
      },
      { kind, row },
    );
    return {
      x: Math.floor(canvas.x + (Number(ts - from) / length) * canvas.width),
      y: box.y + below,
    };
  }

  /** The colours, as "#rrggbb", of a run of a canvas's pixels. Null where it is clear. */
  pixels({ x, y }, width, height = 1, canvas = "#tracks") {
    return this.page.locator(canvas).evaluate(
      (element, area) => {
        const corner = element.getBoundingClientRect();
        const { data } = element
          .getContext("2d")
          .getImageData(area.x - corner.x, area.y - corner.y, area.width, area.height);
        const hex = (at) =>
          [0, 1, 2].map((part) => data[at + part].toString(16).padStart(2, "0")).join("");
        return Array.from({ length: data.length / 4 }, (_, index) =>
          data[index * 4 + 3] ? `#${hex(index * 4)}` : null,
        );
      },
      { x, y, width, height },
    );
  }

  async pixel(point) {
    return (await this.pixels(point, 1))[0];
  }

  colourOf(name) {
    return this.page.evaluate(async (text) => (await import("./colours.js")).colourOf(text), name);
  }

  theme(name) {
    return this.page.evaluate(
      (key) => getComputedStyle(document.documentElement).getPropertyValue(`--${key}`),
      name,
    );
  }

  /** Checks that a lane has the colour of `name` from `ts` to `end`, to within two pixels. */
  async assertDrawn(label, { name, ts, end }, kind, row = 0) {
    const [left, right] = [
      await this.point(label, ts, kind, row),
      await this.point(label, end, kind, row),
    ];
    const colour = await this.colourOf(name);
    assert.ok(right.x - left.x > 20, "too narrow to check");
    const inside = await this.pixels({ ...left, x: left.x + 2 }, right.x - left.x - 4);
    assert.deepEqual(new Set(inside), new Set([colour]));
    const acrossEnd = await this.pixels({ ...right, x: right.x - 2 }, 4);
    assert.ok(
      acrossEnd.some((one) => one !== colour),
      "it goes on past its end",
    );
    return { x: (left.x + right.x) / 2, y: left.y };
  }

  /** The names and values of one of the selection's lists, the first of its kind. */
  details(list) {
    return this.page.evaluate((selector) => {
      const names = document.querySelector(selector)?.querySelectorAll("dt") ?? [];
      return Object.fromEntries(
        [...names].map((name) => [name.textContent, name.nextSibling.textContent]),
      );
    }, `#details .${list}`);
  }

  /** Waits until what starts at `ts` is selected, and gives its title, facts and fields. */
  selected(ts, written = seconds) {
    return this.eventually(async () => {
      const facts = await this.details("facts");
      assert.equal(facts.Start ?? facts.Time, written(ts));
      const title = await this.page.locator("#details h3").last().textContent();
      return { title, facts, fields: await this.details("fields") };
    });
  }

  /** Checks the selection against a span or an instant of `report`. */
  async assertSelected({ ts, name, duration, comm, tid, fields }) {
    const shown = await this.selected(ts);
    assert.equal(shown.title, name);
    assert.equal(shown.facts.Thread, `${comm} ${tid}`);
    if (duration !== undefined) assert.equal(exactNs(shown.facts.Duration), duration);
    assert.deepEqual(
      shown.fields,
      Object.fromEntries(Object.entries(fields).map(([key, value]) => [key, String(value)])),
    );
    return shown;
  }

  async click({ x, y }) {
    await this.page.mouse.click(x, y);
  }

  async drag(from, to) {
    await this.page.mouse.move(from.x, from.y);
    await this.page.mouse.down();
    await this.page.mouse.move(to.x, to.y, { steps: 3 });
    await this.page.mouse.up();
  }

  async hover({ x, y }, ...lines) {
    await this.page.mouse.move(x, y);
    await this.eventually(async () => {
      const shown = await this.page.locator("#tooltip:visible > *").allTextContents();
      assert.deepEqual(shown.slice(0, lines.length), lines);
    });
  }

  /** A tab shows its old content until the new has come. */
  async tab(name) {
    await this.page.getByRole("tab", { name }).click();
    await this.settle();
  }

  /** A click is lost if its target is made anew between the press and the release. */
  async clickSettled(target) {
    await target.waitFor();
    await this.settle();
    await target.click();
  }

  /** Checks that nothing has to be scrolled for all of an element to be seen. */
  assertInSight(selector) {
    return this.eventually(async () => {
      const [box, body] = await this.page
        .locator(selector)
        .evaluate((element) =>
          [element, element.closest(".body")].map((one) => one.getBoundingClientRect().toJSON()),
        );
      assert.ok(box.width > 0 && box.right <= body.right && box.bottom <= body.bottom, selector);
    });
  }

  async search(filter) {
    await this.page.fill("#filter", filter);
    await this.page.press("#filter", "Enter");
  }

  /** The cells of a table's rows. */
  table(selector) {
    return this.eventually(async () => {
      await this.settle();
      const rows = await this.page
        .locator(`${selector} tr:has(td)`)
        .evaluateAll((all) => all.map((row) => [...row.cells].map((cell) => cell.textContent)));
      assert.ok(rows.length > 0, selector);
      return rows;
    });
  }
}
