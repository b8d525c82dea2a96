// Building elements. A string given to these functions is always text, never markup.

/** @typedef {Node | string} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} [className]
 * @param {Child[]} children
 */
export function element(tag, className = "", ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/**
 * @param {string} className
 * @param {() => void} action
 * @param {Child[]} children
 */
export function button(className, action, ...children) {
  const made = element("button", className, ...children);
  made.addEventListener("click", (event) => {
    event.stopPropagation();
    action();
  });
  return made;
}

/** @param {string} text */
export function hint(text) {
  return element("p", "hint", text);
}

/** @param {string} background */
export function swatch(background) {
  const made = element("span", "swatch");
  made.style.background = background;
  return made;
}

/** @param {Child[]} cells */
export function tableRow(...cells) {
  return element("tr", "", ...cells.map((cell) => element("td", "", cell)));
}

/**
 * @param {string} className
 * @param {Child[]} headings None for a table without a head.
 * @param {Node[]} rows
 */
export function table(className, headings, rows) {
  const head = element("tr", "", ...headings.map((text) => element("th", "", text)));
  const body = element("tbody", "", ...rows);
  return element("table", className, headings.length > 0 ? element("thead", "", head) : "", body);
}

/**
 * Gives an element the text that it shows on hover, and a name by which it keeps the focus when it
 * is made anew.
 * @template {HTMLElement} Type
 * @param {Type} made
 * @param {string} title
 * @param {string} [key]
 */
export function titled(made, title, key = title) {
  made.title = title;
  made.dataset.focus = key;
  return made;
}

/**
 * @param {HTMLElement} container
 * @param {Child[]} children
 */
export function replaceKeepingFocus(container, children) {
  const key = container.querySelector(":focus")?.getAttribute("data-focus");
  container.replaceChildren(...children);
  const successor = key && container.querySelector(`[data-focus="${CSS.escape(key)}"]`);
  if (successor instanceof HTMLElement) successor.focus({ preventScroll: true });
}

/**
 * Buttons of which one is pressed.
 * @template Value
 * @param {[Value, string][]} choices
 * @param {Value} chosen
 * @param {(value: Value) => void} choose
 */
export function choice(choices, chosen, choose) {
  const buttons = choices.map(([value, text]) => {
    const made = titled(
      button("", () => choose(value), text),
      text,
    );
    made.ariaPressed = String(value === chosen);
    return made;
  });
  return element("span", "choice", ...buttons);
}

/** @param {string} id */
export function byId(id) {
  return typedById(id, HTMLElement);
}

/**
 * @template {HTMLElement} Type
 * @param {string} id
 * @param {new () => Type} type
 */
export function typedById(id, type) {
  const found = document.getElementById(id);
  if (!(found instanceof type)) throw new Error(`The page has no ${type.name} #${id}.`);
  return found;
}

/**
 * Sizes and clears a canvas, and gives a context that counts in CSS pixels.
 * @param {string} id
 * @param {number} width
 * @param {number} height
 */
export function blankCanvas(id, width, height) {
  const canvas = typedById(id, HTMLCanvasElement);
  const ratio = window.devicePixelRatio;
  const [columns, lines] = [Math.round(width * ratio), Math.round(height * ratio)];
  if (canvas.width !== columns || canvas.height !== lines) {
    [canvas.width, canvas.height] = [columns, lines];
  }
  canvas.style.width = `${width}px`;
  canvas.style.height = `${height}px`;
  const context = canvas.getContext("2d");
  if (!context) throw new Error("This browser cannot draw on a canvas.");
  context.setTransform(ratio, 0, 0, ratio, 0, 0);
  context.clearRect(0, 0, width, height);
  context.textBaseline = "middle";
  return context;
}

/**
 * Follows drags of the main button. `start` gives what to do as the pointer moves and lets go.
 * @param {HTMLElement} target
 * @param {(press: PointerEvent) => {move: (event: PointerEvent) => void, release?: () => void}} start
 */
export function onDrag(target, start) {
  target.addEventListener("pointerdown", (press) => {
    if (press.button !== 0) return;
    const { move, release } = start(press);
    const ended = new AbortController();
    const options = { signal: ended.signal };
    target.setPointerCapture(press.pointerId);
    target.addEventListener("pointermove", move, options);
    for (const ending of ["pointerup", "pointercancel"]) {
      target.addEventListener(
        ending,
        () => {
          ended.abort();
          release?.();
        },
        options,
      );
    }
  });
}
