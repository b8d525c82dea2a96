// The browser's side of view.py: node view_page.js TRACE, with the binary in $WEFT. Prints JSON.

import { readFileSync } from "node:fs";
import { launchChromium } from "../tests/browser/chromium.js";
import { serve } from "../tests/browser/weft.js";

const MOVES = 60;
const SCREEN = { width: 1920, height: 1080 };

/** Runs in the page, and ends with the frame after the first that had an item to draw. */
async function firstPicture() {
  while (document.readyState !== "complete") await new Promise(requestAnimationFrame);
  const { shown } = await import("./windows.js");
  while (!shown.window.lanes.some(({ items }) => items.length > 0))
    await new Promise(requestAnimationFrame);
  await new Promise(requestAnimationFrame);
}

/** Runs in the page, and ends once the summary is built and drawn. */
async function wholePicture() {
  while (document.getElementById("timeline").ariaBusy !== "false")
    await new Promise((resolve) => setTimeout(resolve, 50));
}

/** Runs in the page, and ends once the slowest spans have their causes. */
async function allCauses() {
  while (
    document.querySelector('[aria-busy="true"]') ||
    document.body.textContent.includes("Asking why")
  )
    await new Promise((resolve) => setTimeout(resolve, 50));
}

/**
 * Runs in the page. Each move goes to another width, time and scroll position, and takes until the
 * frame with the server's answer has been painted.
 */
async function timeMoves(count) {
  const { state } = await import("./state.js");
  const { layout, scrollTo } = await import("./layout.js");
  const { show } = await import("./viewport.js");
  const timeline = document.getElementById("timeline");
  const seconds = [];
  for (let move = 1; move <= count; ++move) {
    // Multiples of irrational numbers spread evenly, and are the same in every run.
    const [depth, along, down] = [2, 3, 5].map((prime) => (move * Math.sqrt(prime)) % 1);
    const width = state.status.end * 10 ** (-5 * depth);
    const from = along * (state.status.end - width);
    const start = performance.now();
    scrollTo(down * layout.height);
    show({ from, to: from + width });
    await new Promise((resolve) => {
      const observer = new MutationObserver(() => {
        if (timeline.ariaBusy === "true") return;
        observer.disconnect();
        setTimeout(resolve);
      });
      observer.observe(timeline, { attributes: true });
    });
    seconds.push((performance.now() - start) / 1000);
  }
  return seconds;
}

function bytesOf(pid, key) {
  const status = readFileSync(`/proc/${pid}/status`, "utf8");
  return Number(new RegExp(`${key}:\\s*(\\d+)`).exec(status)[1]) * 1024;
}

/** Of the largest renderer: its peak resident bytes, and how many are the browser's mapped files. */
async function memory(session) {
  const { processInfo } = await session.send("SystemInfo.getProcessInfo");
  const renderers = processInfo
    .filter(({ type }) => type === "renderer")
    .map(({ id }) => ({ peak_bytes: bytesOf(id, "VmHWM"), file_bytes: bytesOf(id, "RssFile") }));
  return renderers.sort((a, b) => b.peak_bytes - a.peak_bytes)[0];
}

/**
 * Opens a tab that Playwright leaves alone: in its own tabs it has the renderer keep every answer
 * for inspection. Returns a function that calls another in the page.
 */
async function openTab(session, url) {
  const { browserContextId } = await session.send("Target.createBrowserContext");
  const place = { url: "about:blank", browserContextId };
  const { targetId } = await session.send("Target.createTarget", place);
  const { sessionId } = await session.send("Target.attachToTarget", { targetId });
  const waiting = [];
  session.on("Target.receivedMessageFromTarget", ({ message }) => {
    const { id, result, error } = JSON.parse(message);
    waiting[id]?.(error ? Promise.reject(new Error(error.message)) : result);
  });
  const send = (method, params) =>
    new Promise((resolve) => {
      const message = JSON.stringify({ id: waiting.push(resolve) - 1, method, params });
      session.send("Target.sendMessageToTarget", { sessionId, message });
    });
  const screen = { ...SCREEN, deviceScaleFactor: 1, mobile: false };
  await send("Emulation.setDeviceMetricsOverride", screen);
  await send("Page.navigate", { url });
  return async (work, argument) => {
    const call = { expression: `(${work})(${argument})`, awaitPromise: true, returnByValue: true };
    const { result, exceptionDetails } = await send("Runtime.evaluate", call);
    if (exceptionDetails) throw new Error(result.description);
    return result.value;
  };
}

const browser = await launchChromium();
const session = await browser.newBrowserCDPSession();
const start = performance.now();
const server = await serve(process.argv[2]);
const inPage = await openTab(session, server.url);
await inPage(firstPicture);
const first_picture = (performance.now() - start) / 1000;
await inPage(wholePicture);
const whole_picture = (performance.now() - start) / 1000;
await inPage(allCauses);
const moves = await inPage(timeMoves, MOVES);
const sizes = { server_bytes: bytesOf(server.pid, "VmHWM"), ...(await memory(session)) };
console.log(JSON.stringify({ first_picture, whole_picture, moves, ...sizes }));
await Promise.all([browser.close(), server.stop()]);
