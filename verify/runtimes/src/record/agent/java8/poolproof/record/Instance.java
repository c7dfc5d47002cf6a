package poolproof.record;

/** One object of a {@link Resource}. */
final class Instance extends WeakTable.Entry {
    /** Null for an object that only trusted code uses. */
    final Resource resource;
    /** The token of the run that made it, or for a lock first took it. Null if that was not seen. */
    final Object owner;
    /** What a latch, barrier or promise waits for, or a queue's capacity. */
    final long size;
    /** For a queue: how many elements it had before its first use. */
    volatile int stock;
    volatile boolean isUsed;
    /** For a lock: some of its own kind that were held while it was taken. */
    Instance[] takenUnder;

    Instance(Object object, Resource resource, Object owner, long size) {
        super(object);
        this.resource = resource;
        this.owner = owner;
        this.size = size;
    }
}
