package poolproof.record;

import java.util.Arrays;

/** A node in the tree of all paths that one kind of task has taken. The {@link TaskKind} itself is the root. */
class Step extends LogEntry {
    private static final Step[] NONE = {};
    private static final int MOST_STEPS = 400;

    final Step previous;
    final Verb verb;
    final LogEntry object;
    /** What the task had outstanding before the step. */
    final Outstanding outstanding;
    final int depth;

    private volatile Step[] next = NONE;
    /**
     * The locks that were taken between this step and the next. Their order is left out, because it would multiply the
     * paths.
     */
    private volatile Step[] locks = NONE;
    private volatile long least = Long.MAX_VALUE, most = 1;

    /** Creates a root. */
    Step(Recording recording, String type, Object... facts) {
        super(recording, type, facts);
        previous = null;
        verb = null;
        object = null;
        outstanding = null;
        depth = -1;
    }

    private Step(String type, Step previous, Verb verb, LogEntry object, Outstanding outstanding, String stack) {
        super(previous.recording, type, "after", previous, "verb", verb, "object", object, "open", outstanding, "stack", stack);
        this.previous = previous;
        this.verb = verb;
        this.object = object;
        this.outstanding = outstanding;
        depth = previous.depth + 1;
    }

    boolean is(Verb verb, LogEntry object, Outstanding outstanding) {
        return this.object == object && this.verb == verb && this.outstanding == outstanding;
    }

    private static Step find(Step[] steps, Verb verb, LogEntry object, Outstanding outstanding) {
        for (Step step : steps) if (step.is(verb, object, outstanding)) return step;
        return null;
    }

    private static Step[] append(Step[] steps, Step step) {
        Step[] longer = Arrays.copyOf(steps, steps.length + 1);
        longer[steps.length] = step;
        return longer;
    }

    /** Returns the step that follows this step, and logs it if it is new. Only a new step needs a walk of the stack. */
    Step then(Verb verb, LogEntry object, Outstanding outstanding) {
        Step known = find(next, verb, object, outstanding);
        if (known != null) return known;
        if (depth == MOST_STEPS) throw new Recording.LimitExceeded("a task with more than " + MOST_STEPS + " different steps");
        synchronized (this) {
            known = find(next, verb, object, outstanding);
            if (known == null) next = append(next, known = new Step("step", this, verb, object, outstanding, verb == Verb.END ? "" : Stacks.here()));
            return known;
        }
    }

    void thenLock(Verb verb, Resource lock, Outstanding outstanding, StackTraceElement[] stack) {
        if (find(locks, verb, lock, outstanding) != null) return;
        synchronized (this) {
            if (find(locks, verb, lock, outstanding) != null) return;
            locks = append(locks, new Step("lock", this, verb, lock, outstanding, stack == null ? Stacks.here() : Stacks.of(stack)));
        }
    }

    /**
     * Records how often a running task has taken this step. Above a thousand, the count is logged only when it has grown by
     * an eighth.
     */
    void recordCount(long count) {
        if (count > (most < 1000 ? most : most + most / 8)) widen(Long.MAX_VALUE, count);
    }

    /** Records how often a task that has ended took this step. */
    void recordFinalCount(long count) {
        if (count < least || count > most) widen(count, count);
    }

    private synchronized void widen(long low, long high) {
        if (high > most) note("most", most = high);
        if (low < least) note("least", least = low);
    }
}
