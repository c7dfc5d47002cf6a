package poolproof.record;

/** What a step does. {@code Verb} in {@code events.rs} says what each verb means. */
enum Verb {
    SUBMIT, STAGE, WAIT, WAIT_TIMED, WAIT_SOME, WAIT_SOME_TIMED, FOLLOW, ACQUIRE, ACQUIRE_TIMED, ACQUIRE_FIRST,
    PUT, PUT_TIMED, OFFER, TAKE, TAKE_TIMED, AWAIT, AWAIT_TIMED, BLOCK, END;

    /** Whether the counts of a repeated step add up. For the other verbs, the greatest count is kept. */
    boolean adds() {
        return compareTo(PUT) >= 0 && compareTo(TAKE_TIMED) <= 0;
    }
}
