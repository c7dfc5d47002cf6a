package poolproof.record;

/** What a step does. {@code log.rs} says what each means. */
enum Verb {
    SUBMIT, STAGE, WAIT, WAIT_TIMED, WAIT_SOME, WAIT_SOME_TIMED, FOLLOW, ACQUIRE, ACQUIRE_TIMED, ACQUIRE_FIRST,
    PUT, PUT_TIMED, OFFER, TAKE, TAKE_TIMED, AWAIT, AWAIT_TIMED, BLOCK, END;

    /** Whether the counts of its repeats add up. Of the others, the greatest is kept. */
    boolean adds() {
        return compareTo(PUT) >= 0 && compareTo(TAKE_TIMED) <= 0;
    }
}
