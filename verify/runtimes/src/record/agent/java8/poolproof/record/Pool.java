package poolproof.record;

/** The executors that one place makes with one set of settings, or one pool of a library. */
final class Pool extends LogEntry {
    final String family;
    /** Whether each task gets a thread of its own. */
    boolean isUnlimited;
    /** Whether what its workers do between tasks also occupies them, as an event loop's I/O handlers do. */
    boolean workersServe;
    private volatile boolean isNamed;

    Pool(Recording recording, String family, String stack) {
        super(recording, "pool", "type", family, "stack", stack);
        this.family = family;
        isUnlimited = family.equals("threads") || family.equals("virtual");
    }

    /** Called by its workers. */
    void nameAfterThisThread() {
        if (!isNamed) name(Recording.withoutNumbers(Thread.currentThread().getName()));
    }

    void name(String name) {
        isNamed = true;
        note("name", name);
    }
}
