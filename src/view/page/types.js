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
 * @property {number} uncounted_gaps Those of the gaps whose size is not known.
 * @property {number} edition Ids mean something only within one.
 * @property {boolean} draft Another edition will follow, with the turns.
 * @property {"same" | "replaced" | "overwritten"} files What has become of the inputs.
 * @property {string} [before] The name of a trace to compare with.
 * @property {boolean} [has_selection] The command asked for only some events.
 * @property {boolean} in_nanoseconds
 * @property {number} tracks_version
 * @property {{text: string}[]} problems
 * @property {boolean} damaged
 * @property {string} [error]
 */

/** @typedef {"running" | "irq" | "marks" | "state" | "stalls" | "spans" | "stack" | "counter" | "losses"} LaneKind */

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
 * @property {"whole" | "open"} [span] Then `duration` is its duration, or its age.
 * @property {number} [thread]
 * @property {number} [end_thread] Of a span that another thread ended.
 * @property {number} [gap] Of a loss: its place among all.
 * @property {number} [gaps]
 * @property {Frame[]} [stack] The innermost frame first.
 * @property {string} [state] Of a stack.
 * @property {TraceEvent[]} events
 */

/** @typedef {{time: number, from: number, to: number, runs_at?: number}} Wakeup */

/** @typedef {{time: number, cursor: string, event: TraceEvent, item: Item | null}} Match */

/** @typedef {{function: string, file: string, line: number, module: string}} Frame */

/** @typedef {{name: string, begin: number, duration: number}} Place Enough to find a span. */

/**
 * The times mean nothing if the count is 0.
 * @typedef {object} Durations
 * @property {number} count
 * @property {number} total_ns
 * @property {number} p50_ns
 * @property {number} p90_ns
 * @property {number} p99_ns
 * @property {number} max_ns
 */

/**
 * @typedef {object} Unmatched
 * @property {number} unmatched
 * @property {number} open Those of the unmatched that never ended.
 * @property {Place} [oldest]
 */

/** @typedef {{name: string} & Durations & Unmatched} SpanStats */

/** @typedef {{name: string, others: number, groups: (Durations & {label: string})[]}} Grouped */

/** @typedef {{place: Place, open: boolean, count: number, median_ns?: number}} Suspect */

/**
 * @typedef {object} Bucket
 * @property {number} from_ns
 * @property {number} to_ns
 * @property {number} count
 * @property {number[]} columns How many began in each `column_ns`.
 * @property {{begin: number, duration: number}} slowest
 */

/** @typedef {{buckets: Bucket[], column_ns: number}} Histogram */

/**
 * A line of `weft why --format json`, as far as the page needs it.
 * @typedef {{duration_ns: number, open: boolean, median?: Shares} & Shares & Chain} Why
 */
/** @typedef {Record<`${"unknown" | "stolen" | "interrupted" | "running" | "runnable" | "blocked"}_ns`, number>} Shares */
/**
 * @typedef {object} Chain
 * @property {{ns: number, evidence: string, stack?: Frame[], waited_at?: Frame[]}[]} causes
 * @property {Step[]} path
 */
/**
 * @typedef {object} Step
 * @property {"work" | "queued" | "network" | "served" | "unrecorded"} kind
 * @property {number} depth
 * @property {string} host
 * @property {string | null} span
 * @property {string} evidence
 * @property {number} [error_ns]
 * @property {string} [target]
 */

/**
 * Something that an answer's words may name.
 * @typedef {{text: string, track: number} & ({kind: "thread"} | {kind: "function", name: string}
 *   | {kind: "span", name: string, whole: boolean, ns: number, from: number, to: number})} Mention
 */

/**
 * Its words are those of `weft why`, and are escaped already.
 * @typedef {object} Words
 * @property {Why} why
 * @property {string} text All that the command prints.
 * @property {string} answer
 * @property {string} notes
 * @property {{count: number, p99_ns: number, median: Place}} [usual]
 * @property {{words: string, track?: number}[]} causes As many as in `why`.
 * @property {{words: string, track?: number, from: number, to: number}[]} path Likewise.
 * @property {Mention[]} mentions
 */

/** @typedef {Words & {place: Place}} Answer */

/** @typedef {{before_ns: string, after_ns: string}} BothTimes */

/**
 * A line of `weft compare --format json`, with every number as a string.
 * @typedef {object} Findings
 * @property {string} name
 * @property {Record<keyof Durations, string>} before
 * @property {Record<keyof Durations, string>} after
 * @property {string} verdict
 * @property {string} [reason]
 * @property {boolean} [newly_hangs]
 * @property {{of: string, change: string, low: string, high: string}[]} [changes]
 * @property {(BothTimes & {span?: string, state?: string, function?: string, on_cpu?: boolean})[]} parts
 * @property {BothTimes[]} causes
 * @property {(BothTimes & {values: Record<string, unknown>, before_share: string, after_share: string})[]} fields
 * @property {{field: string, before_p50: string, after_p50: string}[]} [grows]
 */

/** @typedef {{found: Findings, causes: string[], example?: Place, text?: string}} Comparison */

/** @typedef {{name: string, depth: number, on_cpu: number[], off_cpu: number[]}} FlameFrame By side. */
/** @typedef {{has_samples: boolean, frames: FlameFrame[]}} Flame The frames are in preorder. */

/**
 * @typedef {object} Answers
 * @property {Status} status
 * @property {Status} reopen
 * @property {{version: number, tracks: Track[]}} tracks
 * @property {TraceWindow} window
 * @property {{step: number, counts: number[]}} density
 * @property {{item: Item | null}} item
 * @property {{item: Item | null}} neighbour
 * @property {{item: Item | null}} loss
 * @property {{item: Item | null}} span
 * @property {{item: Item | null}} span_around
 * @property {{wakeups: Wakeup[], truncated: boolean}} wakeups
 * @property {{hit: Match | null, warnings: string[]}} search
 * @property {{count: number, ordinal?: number}} matches
 * @property {{spans: SpanStats[]}} spans
 * @property {{worst: Suspect[]}} worst
 * @property {Histogram} histogram
 * @property {{fields: string[]}} fields
 * @property {{grouped: Grouped[]}} groups
 * @property {Place} group_slowest
 * @property {Words | {why: null}} why
 * @property {{least: number}} tail
 * @property {Comparison & {exact: boolean}} region
 * @property {{changes: Comparison[]}} changes
 * @property {Flame} flame
 * @property {Flame & {sides: {count: number, mean_ns: number}[]}} region_flame
 * @property {{samples: SyncSample[]}} sync
 */

export {};
