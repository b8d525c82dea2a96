// Starts the Chromium that is on PATH.

import { existsSync } from "node:fs";
import path from "node:path";
import { chromium } from "playwright-core";

export function launchChromium() {
  const candidates = (process.env.PATH ?? "")
    .split(path.delimiter)
    .map((one) => path.join(one, "chromium"));
  const executablePath = candidates.find((candidate) => existsSync(candidate));
  if (!executablePath) throw new Error("chromium is not on PATH");
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}
