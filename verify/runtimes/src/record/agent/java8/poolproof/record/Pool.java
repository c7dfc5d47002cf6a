package poolproof.record;

/** The executors that one place makes with one set of settings. */
final class Pool extends Item {
    /** Whether each task gets a thread of its own. */
    final boolean isUnlimited;
    private volatile boolean isNamed;

    Pool(Recording recording, String family, String stack) {
        super(recording, "pool", "type", family, "stack", stack);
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
