/* The protocol of ring.h, writer.h and reader.h, for the spin model checker.
 *
 * Two writers share one ring, as two threads on one CPU do. A restartable sequence excludes the
 * other writer but not the reader, and may be aborted, or its writer killed, before any store. The
 * recorder may be killed at any step too. Memory is sequentially consistent here; the code gets
 * that for these words from its acquires and releases.
 *
 * tests/test_ring_model.py checks it with each MODE, and that each planted BUG is found. */

#define DISCARD 0
#define BLOCK 1
#define OVERWRITE 2

#define COMMITS_BEFORE_COPYING 1
#define FORGETS_TO_CHECK_CURSOR 2
#define OPENS_ONE_TOO_MANY 3
#define TRUSTS_OVERTAKEN_COPY 4
#define SLEEPS_WITHOUT_LOOKING 5
#define IGNORES_DEAD_RECORDER 6
#ifndef BUG
#define BUG 0
#endif

#define SUBBUFFERS 2
#define ROOM 2 /* events in a sub-buffer */
#define CELL(sequence, event) ((sequence) % SUBBUFFERS * ROOM + (event))
#define BOUNDARY(sequence) ((sequence) % (2 * SUBBUFFERS))

/* The cursor. Its three parts are always loaded and stored in one step. */
byte sequence, events;
bool sealed;

byte cells[SUBBUFFERS * ROOM]; /* a whole event is its number in the ring, from 1 */
byte events_before[2 * SUBBUFFERS], end_count[2 * SUBBUFFERS];
byte lost, consumed, awaited;
bool recorder_dead;

/* What only the checker sees. */
bool in_sequence;
byte committed, finished, deaths, writers_left = 2;

#define UNMOVED (sequence == seen_sequence && events == seen_events && sealed == seen_sealed)
#define IS_FULL(next) ((next) - consumed >= SUBBUFFERS + (BUG == OPENS_ONE_TOO_MANY))

inline may_be_cut_short() {
  if
  :: skip
  :: atomic { in_sequence = false; goto again }
  :: atomic { deaths == 0 -> deaths++; in_sequence = false; goto gone }
  fi
}

inline begin_sequence() {
  atomic {
    !in_sequence;
    if
    :: UNMOVED || BUG == FORGETS_TO_CHECK_CURSOR -> in_sequence = true
    :: else -> goto again
    fi
  }
}

proctype writer(byte to_write) {
  byte seen_sequence, seen_events, before, round;
  bool seen_sealed;
again:
  atomic {
    if
    :: to_write == 0 -> goto gone
    :: else -> seen_sequence = sequence; seen_events = events; seen_sealed = sealed; before = 0; round = 0
    fi
  }
  if
  :: !seen_sealed && seen_events < ROOM -> /* append */
    begin_sequence();
#if BUG == COMMITS_BEFORE_COPYING
    events = seen_events + 1;
#endif
    cells[CELL(seen_sequence, seen_events)] = 0; /* half written */
    may_be_cut_short();
    cells[CELL(seen_sequence, seen_events)] = committed + 1;
    may_be_cut_short();
    atomic {
      sequence = seen_sequence; events = seen_events + 1; sealed = false;
      committed++; finished++; to_write--; in_sequence = false
    }
  :: !seen_sealed && seen_events > 0 -> /* seal: the next event may be too long to fit */
    begin_sequence();
    end_count[BOUNDARY(seen_sequence)] = seen_events;
    may_be_cut_short();
    atomic { sealed = true; in_sequence = false }
  :: seen_sealed ->
    if
    :: MODE != OVERWRITE && IS_FULL(seen_sequence + 1) ->
      if
      :: MODE == BLOCK && (!recorder_dead || BUG == IGNORES_DEAD_RECORDER) ->
        atomic { awaited = awaited | 1; round = awaited }
        if
        /* The futex's timeout serves only to notice the death: no wake-up may depend on it. */
        :: IS_FULL(seen_sequence + 1) || BUG == SLEEPS_WITHOUT_LOOKING ->
          awaited != round || recorder_dead && BUG != IGNORES_DEAD_RECORDER
        :: else
        fi
      :: else -> atomic { lost++; finished++; to_write-- }
      fi
    :: else -> /* open */
      before = events_before[BOUNDARY(seen_sequence)] + seen_events;
      begin_sequence();
      events_before[BOUNDARY(seen_sequence + 1)] = before;
      may_be_cut_short();
      atomic { sequence = seen_sequence + 1; events = 0; sealed = false; in_sequence = false }
    fi
  fi;
  goto again;
gone:
  writers_left--
}

proctype reader() {
  byte at_sequence, at_event, passed, delivered, overwritten;
  byte head_sequence, head_events, until, before, i;
  byte copy[ROOM];
  bool head_sealed, ends, is_last;
again:
  atomic {
    /* It wakes only when there is something to read. */
    writers_left == 0 || sequence > at_sequence ||
        sequence == at_sequence && (events > at_event || sealed);
    is_last = writers_left == 0;
    head_sequence = sequence; head_events = events; head_sealed = sealed
  }
  do
  :: at_sequence > head_sequence -> break
  :: MODE == BLOCK -> atomic { recorder_dead = true; goto gone }
  :: at_sequence <= head_sequence ->
    atomic {
      ends = at_sequence < head_sequence || head_sealed;
      until = (ends -> end_count[BOUNDARY(at_sequence)] : head_events)
    }
    atomic { before = events_before[BOUNDARY(at_sequence)]; i = at_event }
    do
    :: atomic { i < until -> copy[i] = cells[CELL(at_sequence, i)]; i++ }
    :: else -> break
    od;
    atomic {
      if
      :: MODE == OVERWRITE && BUG != TRUSTS_OVERTAKEN_COPY && sequence >= at_sequence + SUBBUFFERS ->
        at_sequence = sequence - SUBBUFFERS + 1; at_event = 0; ends = true
      :: else ->
        if
        :: at_event == 0 ->
          assert(before == passed || MODE == OVERWRITE && before > passed);
          overwritten = overwritten + before - passed; passed = before
        :: else
        fi;
        do
        :: at_event < until ->
          assert(copy[at_event] == passed + 1); /* whole, in order, and once */
          passed++; delivered++; at_event++
        :: else -> break
        od;
        if
        :: ends -> at_sequence++; at_event = 0
        :: else
        fi
      fi;
      copy[0] = 0; copy[1] = 0; i = 0; until = 0; before = 0
    }
    if
    :: MODE != OVERWRITE && ends -> consumed = at_sequence; awaited = awaited + awaited % 2
    :: !ends -> break
    :: else
    fi
  od;
  if
  :: !is_last -> goto again
  :: else
  fi;
  assert(delivered + overwritten + lost == finished);
  assert(MODE == DISCARD || lost == 0);
gone:
  skip
}

init {
  atomic { run writer(3); run writer(2); run reader() }
}
