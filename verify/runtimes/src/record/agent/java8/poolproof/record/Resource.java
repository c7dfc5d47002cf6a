package poolproof.record;

/** The locks, semaphores, latches, queues or unfollowed waits of one place in the code. */
final class Resource extends LogEntry {
    /** Whether it stands for a wait that no hook follows, and whether that wait gives up a lock while it blocks. */
    final boolean isUnfollowedWait, releasesLock;
    private volatile long size, stock;
    private volatile boolean hasInstance;

    Resource(Recording recording, String type, String name, String frame, Kind maker, long size) {
        super(recording, "thing", "type", type, "name", name, "stack", frame, "parent", maker, "size", size);
        this.size = size;
        isUnfollowedWait = type.equals("block");
        releasesLock = isUnfollowedWait && name.startsWith("Condition");
    }

    void countInstance() {
        if (hasInstance) mark(Flag.SEVERAL);
        hasInstance = true;
    }

    /** It has at least this many permits. */
    void hasAtLeast(long permits) {
        if (permits > size) note("size", size = permits);
    }

    void hasStock(long elements) {
        if (elements > (stock < 1000 ? stock : 2 * stock)) note("stock", stock = elements);
    }
}
