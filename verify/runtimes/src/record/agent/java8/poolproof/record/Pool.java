package poolproof.record;

/** One pool in the recording. It stands for all the executors that one place in the code creates with the same settings. */
final class Pool extends LogEntry {
    final String family;
    /** Whether each task gets a thread of its own. */
    boolean isUnlimited;
    /** Whether the workers are also occupied by work between tasks, as an event loop is by its I/O handlers. */
    boolean workersHandleIo;
    private volatile boolean isNamed;
    /** For a library's executor, the pool whose threads run its tasks, or null. */
    private volatile Pool base;

    Pool(Recording recording, String family, String stack) {
        super(recording, "pool", "type", family, "stack", stack);
        this.family = family;
        isUnlimited = family.equals("threads") || family.equals("virtual");
    }

    /** Logs the pool to which this executor hands its tasks. An executor with no single such pool is logged as its own base. */
    void runsOn(Pool other) {
        if (base == other || base == this) return;
        synchronized (this) {
            base = base == null || base == other ? other : this;
            note("pool", base);
        }
    }

    /** Names the pool after the current thread, which is one of its workers, unless the pool has a name. */
    void nameAfterThisThread() {
        if (base != null && !base.isNamed) base.nameAfterThisThread();
        if (!isNamed) name(Recording.withoutNumbers(Thread.currentThread().getName()));
    }

    void name(String name) {
        isNamed = true;
        note("name", name);
    }
}
