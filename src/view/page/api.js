// Asking the server.

/** @import {Answers} from "./types.js" */

/** A question got no answer, which is no fault of the page. */
export class Failure extends Error {}

/** The server understood, and said no. */
export class Refusal extends Failure {}

/**
 * @template {keyof Answers} Route
 * @param {Route} route
 * @param {Record<string, string | number>} [parameters]
 * @param {AbortSignal} [signal]
 * @returns {Promise<Answers[Route]>}
 */
export async function ask(route, parameters = {}, signal = undefined) {
  const query = new URLSearchParams(
    Object.entries(parameters).map(([key, value]) => [key, String(value)]),
  );
  const response = await fetch(`api/${route}?${query}`, { signal }).catch((error) => {
    if (wasCancelled(error)) throw error;
    throw new Failure(
      "weft view does not answer. Is it still running, and the port still forwarded?",
    );
  });
  if (response.ok) return response.json();
  const body = await response.json().catch(() => ({}));
  throw new Refusal(body.error ?? `weft view answered with status ${response.status}.`);
}

/** @param {unknown} error */
export function wasCancelled(error) {
  return error instanceof DOMException && error.name === "AbortError";
}

/** A line of questions of which only the newest matters. */
export class Newest {
  #controller = new AbortController();

  /** Cancels the earlier question, and gives the signal for the next. */
  restart() {
    this.#controller.abort();
    this.#controller = new AbortController();
    return this.#controller.signal;
  }
}
