package poolproof.record;

/** The locks, semaphores, latches, queues or unfollowed waits of one place in the code. */
final class Thing extends Item {
    private volatile long size, stock;
    private volatile boolean hasInstance;

    Thing(Recording recording, String type, String name, String frame, Kind maker, long size) {
        super(recording, "thing", "type", type, "name", name, "stack", frame, "parent", maker, "size", size);
        this.size = size;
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
