// Asking the server.

import { state } from "./state.js";

/** @import {Answers} from "./types.js" */

/** A question got no answer, which is no fault of the page. */
export class Failure extends Error {}

/** No server answers at this address, or another one does. */
export class Unreachable extends Failure {}

/** The server has other traces by now than the page was told of. Its status says which. */
export class Outdated extends Failure {}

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
  if (state.status.edition) query.set("edition", String(state.status.edition));
  const response = await fetch(`api/${route}?${query}`, { signal }).catch((error) => {
    if (wasCancelled(error)) throw error;
    throw new Unreachable(
      "weft view does not answer. Is it still running, and the port still forwarded?",
    );
  });
  const body = await response.json().catch((error) => {
    if (wasCancelled(error)) throw error;
    throw new Unreachable("The answer of weft view broke off.");
  });
  signal?.throwIfAborted();
  if (response.ok) return body;
  if (response.status === 403) throw new Unreachable(body.error);
  if (response.status === 409) throw new Outdated(body.error);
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
