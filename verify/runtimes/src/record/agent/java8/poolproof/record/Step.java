package poolproof.record;

import java.util.Arrays;

/** A node in the tree of the paths that one kind of task has taken. The kind itself is the root. */
class Step extends LogEntry {
    private static final Step[] NONE = {};
    private static final int MOST_STEPS = 400;

    final Step previous;
    final Verb verb;
    final LogEntry object;
    /** What was open before the step. */
    final Open open;
    final int depth;

    private volatile Step[] next = NONE;
    /** The locks that were taken after this step. Their order is left out, as it would multiply the paths. */
    private volatile Step[] locks = NONE;
    private volatile long least = Long.MAX_VALUE, most = 1;

    /** A root. */
    Step(Recording recording, String type, Object... facts) {
        super(recording, type, facts);
        previous = null;
        verb = null;
        object = null;
        open = null;
        depth = -1;
    }

    private Step(String type, Step previous, Verb verb, LogEntry object, Open open, String stack) {
        super(previous.recording, type, "after", previous, "verb", verb, "object", object, "open", open, "stack", stack);
        this.previous = previous;
        this.verb = verb;
        this.object = object;
        this.open = open;
        depth = previous.depth + 1;
    }

    boolean is(Verb verb, LogEntry object, Open open) {
        return this.object == object && this.verb == verb && this.open == open;
    }

    private static Step find(Step[] steps, Verb verb, LogEntry object, Open open) {
        for (Step step : steps) if (step.is(verb, object, open)) return step;
        return null;
    }

    private static Step[] append(Step[] steps, Step step) {
        Step[] longer = Arrays.copyOf(steps, steps.length + 1);
        longer[steps.length] = step;
        return longer;
    }

    Step then(Verb verb, LogEntry object, Open open) {
        Step known = find(next, verb, object, open);
        if (known != null) return known;
        if (depth == MOST_STEPS) throw new Recording.TooMuch("a task with more than " + MOST_STEPS + " different steps");
        synchronized (this) {
            known = find(next, verb, object, open);
            if (known == null) next = append(next, known = new Step("step", this, verb, object, open, verb == Verb.END ? "" : Stacks.here()));
            return known;
        }
    }

    void thenLock(Verb verb, Resource lock, Open open, StackTraceElement[] stack) {
        if (find(locks, verb, lock, open) != null) return;
        synchronized (this) {
            if (find(locks, verb, lock, open) != null) return;
            locks = append(locks, new Step("lock", this, verb, lock, open, stack == null ? Stacks.here() : Stacks.of(stack)));
        }
    }

    /** A task's count so far. Past a thousand, it is logged only as it grows by an eighth. */
    void reach(long count) {
        if (count > (most < 1000 ? most : most + most / 8)) widen(Long.MAX_VALUE, count);
    }

    /** A task's count at its end. */
    void settle(long count) {
        if (count < least || count > most) widen(count, count);
    }

    private synchronized void widen(long low, long high) {
        if (high > most) note("most", most = high);
        if (low < least) note("least", least = low);
    }
}
