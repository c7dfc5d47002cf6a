package poolproof.record;

/** The executors that one place makes with one set of settings, or one pool of a library. */
final class Pool extends LogEntry {
    final String family;
    /** Whether each task gets a thread of its own. */
    boolean isUnlimited;
    /** Whether what its workers do between tasks also occupies them, as an event loop's I/O handlers do. */
    boolean workersServe;
    private volatile boolean isNamed;
    /** For a library's executor: the pool whose threads run its tasks, or null. */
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

    /** Called by its workers. */
    void nameAfterThisThread() {
        if (base != null && !base.isNamed) base.nameAfterThisThread();
        if (!isNamed) name(Recording.withoutNumbers(Thread.currentThread().getName()));
    }

    void name(String name) {
        isNamed = true;
        note("name", name);
    }
}
