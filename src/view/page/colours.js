// The theme's colours for the canvas, and the colour of a name.

import { announce } from "./state.js";

// Paul Tol's light scheme without its grey, and two of Okabe and Ito's colours. Both schemes are
// made for colour-blind eyes, and all ten carry dark text.
const PALETTE = [
  "#77aadd",
  "#ee8866",
  "#eedd88",
  "#ffaabb",
  "#99ddff",
  "#44bb99",
  "#bbcc33",
  "#aaaa00",
  "#e69f00",
  "#cc79a7",
];

/** For text on a colour of the palette. */
export const INK = "#10141c";

/** @type {Map<string, string>} */
const themeValues = new Map();

/**
 * Depends on nothing but the name, so it is the same in every trace and theme.
 * @param {string} name
 */
export function colourOf(name) {
  let hash = 0x811c9dc5; // FNV-1a
  for (let index = 0; index < name.length; ++index) {
    hash = Math.imul(hash ^ name.charCodeAt(index), 0x01000193);
  }
  return PALETTE[(hash >>> 8) % PALETTE.length];
}

/**
 * A custom property of theme.css.
 * @param {string} name
 */
export function theme(name) {
  let value = themeValues.get(name);
  if (value === undefined) {
    value = getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
    themeValues.set(name, value);
  }
  return value;
}

/** @param {boolean} dark */
function setTheme(dark) {
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  themeValues.clear();
  announce("theme");
}

export function toggleTheme() {
  const dark = document.documentElement.dataset.theme !== "dark";
  setTheme(dark);
  sessionStorage.setItem("theme", dark ? "dark" : "light");
}

/** Follows the system's choice until the user makes one. */
export function startTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const follow = () => {
    const chosen = sessionStorage.getItem("theme");
    setTheme(chosen ? chosen === "dark" : system.matches);
  };
  system.addEventListener("change", follow);
  follow();
}
