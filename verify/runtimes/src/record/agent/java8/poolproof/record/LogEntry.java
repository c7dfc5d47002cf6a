package poolproof.record;

/** An object that has an id in the log. Its constructor writes the entry's first line. */
class LogEntry {
    /** A fact that is logged once, when it first holds. {@code Flag} in {@code events.rs} says what each flag means. */
    enum Flag {
        AWAITED, BEGAN, ENDED, FOREIGN, HANDED, INEXACT, INTERLEAVED, INVERTED, PRIVATE, RECYCLED, REPEATED, RESOLVED, SEVERAL, SHARED,
        STATIC, WORKER, WRITTEN
    }

    final Recording recording;
    final int id;
    private volatile int flags;

    LogEntry(Recording recording, String type, Object... facts) {
        recording.countItem();
        this.recording = recording;
        id = recording.log.declare(type, facts);
    }

    final boolean is(Flag flag) {
        return (flags & 1 << flag.ordinal()) != 0;
    }

    final void mark(Flag flag) {
        if (is(flag)) return;
        synchronized (this) {
            if (!is(flag)) note("flag", flag);
            flags |= 1 << flag.ordinal();
        }
    }

    final void note(Object... facts) {
        recording.log.add(id, facts);
    }

    @Override
    public final int hashCode() {
        return id;
    }

    @Override
    public final boolean equals(Object other) {
        return this == other;
    }

    @Override
    public final String toString() {
        return Integer.toString(id);
    }
}
