package poolproof.record;

/** One object of a {@link Resource}. */
final class ResourceInstance extends WeakTable.Entry {
    /** The resource, or null for an object that only trusted code uses. */
    final Resource resource;
    /** The token of the run that created the object or, for a lock, first took it. It is null if the creation was not seen. */
    final Object owner;
    /** The number of signals that a latch, barrier or promise waits for, or the capacity of a queue. */
    final long size;
    /** For a queue, the number of elements that it was given before its first use. */
    volatile int prefilled;
    volatile boolean isUsed;
    /** For a lock, some of the locks of the same resource that were held while it was taken, indexed by their hash. */
    ResourceInstance[] takenUnder;

    ResourceInstance(Object object, Resource resource, Object owner, long size) {
        super(object);
        this.resource = resource;
        this.owner = owner;
        this.size = size;
    }
}
