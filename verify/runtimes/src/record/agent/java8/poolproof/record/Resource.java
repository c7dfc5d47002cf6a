package poolproof.record;

/** All the locks, semaphores, latches or queues that come from one place in the code, or one wait that no hook follows. */
final class Resource extends LogEntry {
    /** Whether the resource stands for a wait that no hook follows, and whether that wait releases a lock while it blocks. */
    final boolean isUnfollowedWait, releasesLock;
    private volatile long size, prefilled;
    private volatile boolean hasInstance;

    Resource(Recording recording, String type, String name, String frame, TaskKind maker, long size) {
        super(recording, "thing", "type", type, "name", name, "stack", frame, "parent", maker, "size", size);
        this.size = size;
        isUnfollowedWait = type.equals("block");
        releasesLock = isUnfollowedWait && name.startsWith("Condition");
    }

    void countInstance() {
        if (hasInstance) mark(Flag.SEVERAL);
        hasInstance = true;
    }

    /** Records that the resource has at least this many permits. */
    void hasAtLeast(long permits) {
        if (permits > size) note("size", size = permits);
    }

    /** Records how many elements a queue was given before its first use. */
    void hasPrefilled(long elements) {
        if (elements > (prefilled < 1000 ? prefilled : 2 * prefilled)) note("stock", prefilled = elements);
    }
}
