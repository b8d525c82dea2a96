// What the server sends. Times are nanoseconds since `Status.origin`.

/**
 * @typedef {object} Status
 * @property {string} title
 * @property {string} origin The `ts` of time 0, which may not fit a double.
 * @property {number} end
 * @property {number} built Data exists before this time.
 * @property {boolean} done
 * @property {number} progress
 * @property {number} events
 * @property {number} lost
 * @property {number} gaps
 * @property {boolean} [has_selection] The command asked for only some events.
 * @property {boolean} in_nanoseconds
 * @property {number} tracks_version
 * @property {{text: string}[]} problems
 * @property {boolean} damaged
 * @property {string} [error]
 */

/** @typedef {"running" | "irq" | "marks" | "state" | "stalls" | "spans" | "counter" | "losses"} LaneKind */

/**
 * @typedef {object} Track
 * @property {number} id
 * @property {string} key The same in every run.
 * @property {number | null} parent
 * @property {"machine" | "cpu" | "process" | "thread" | "async" | "counter"} kind
 * @property {string} name
 * @property {{kind: LaneKind, row: number}[]} lanes
 * @property {number} [machine]
 * @property {number} [cpu]
 * @property {number} [pid]
 * @property {number} [tid]
 * @property {number} [min]
 * @property {number} [max]
 * @property {Peer} [peer]
 */

/**
 * @typedef {object} Peer
 * @property {boolean} guest
 * @property {boolean} synchronised
 * @property {number} samples
 * @property {number} [error_ns]
 * @property {string} [method]
 * @property {string} [reason] Why it is not synchronised.
 * @property {string} [ended_early] Why its recording stopped before the others.
 */

/** @typedef {{time: number, offset_ns: number, error_ns?: number}} SyncSample */

/** @typedef {{machine: number, cpu?: number, source: string, items: number[]}} Losses */

/**
 * What some tracks hold between two times. items.js tells how to read `items`.
 * @typedef {object} TraceWindow
 * @property {number} from
 * @property {number} to
 * @property {number} built
 * @property {boolean} coarse
 * @property {Record<number, string>} names
 * @property {Record<number, {name: string, tid: number}>} threads
 * @property {{track: number, kind: LaneKind, row: number, items: number[]}[]} lanes
 * @property {Losses[]} losses
 */

/**
 * A line of `weft report --format json`, with every number as a string.
 * @typedef {object} TraceEvent
 * @property {string} ts
 * @property {string} name
 * @property {string} kind
 * @property {Record<string, unknown>} fields
 * @property {string} [host]
 * @property {string} [cpu]
 * @property {string} [tid]
 * @property {string} [comm]
 * @property {string} [span_id]
 * @property {string} [error_ns]
 */

/**
 * @typedef {object} Item
 * @property {number} track
 * @property {LaneKind} lane
 * @property {number} row
 * @property {number} begin
 * @property {number} duration
 * @property {string} name
 * @property {boolean} unfinished
 * @property {number} [thread]
 * @property {TraceEvent[]} events
 */

/** @typedef {{time: number, from: number, to: number, runs_at?: number}} Wakeup */

/** @typedef {{time: number, cursor: string, event: TraceEvent, item: Item | null}} Match */

/**
 * @typedef {object} SpanStats
 * @property {string} name
 * @property {number} count
 * @property {number} unmatched
 * @property {number} open Those of the unmatched that never ended.
 * @property {number} [oldest_open_ns]
 * @property {number} total_ns
 * @property {number} p50_ns
 * @property {number} p90_ns
 * @property {number} p99_ns
 * @property {number} max_ns
 */

/**
 * @typedef {object} Bucket
 * @property {number} from_ns
 * @property {number} to_ns
 * @property {number} count
 * @property {{begin: number, duration: number}} slowest
 */

/**
 * @typedef {object} Cause
 * @property {string} kind
 * @property {string} host
 * @property {string} comm
 * @property {number} tid
 * @property {number} ns
 * @property {string} evidence
 * @property {string} [span]
 * @property {object[]} [stack]
 */

/**
 * @typedef {object} Why
 * @property {number} duration_ns
 * @property {number} unknown_ns
 * @property {number} stolen_ns
 * @property {number} interrupted_ns
 * @property {number} running_ns
 * @property {number} runnable_ns
 * @property {number} blocked_ns
 * @property {Cause[]} causes
 */

/**
 * @typedef {object} Answers
 * @property {Status} status
 * @property {{version: number, tracks: Track[]}} tracks
 * @property {TraceWindow} window
 * @property {{step: number, counts: number[]}} density
 * @property {{item: Item | null}} item
 * @property {{item: Item | null}} span
 * @property {{wakeups: Wakeup[], truncated: boolean}} wakeups
 * @property {{hit: Match | null, warnings?: string[]}} search
 * @property {{spans: SpanStats[]}} spans
 * @property {{buckets: Bucket[]}} histogram
 * @property {{why: Why | null, text?: string}} why
 * @property {{samples: SyncSample[]}} sync
 */

export {};
