package poolproof.record;

import java.util.concurrent.ScheduledFuture;
import java.util.concurrent.atomic.AtomicReference;

/**
 * The tasks that have been submitted and have not begun, by the object that a worker will receive.
 *
 * <p>On a lightly loaded service there is rarely more than one such task. One task therefore has a slot of its own, which
 * saves computing an identity hash and reading a table that is no longer in the processor's cache.
 */
final class PendingTasks {
    private final AtomicReference<FutureNode> slot = new AtomicReference<>();
    private final WeakTable<FutureNode> others = new WeakTable<>();

    /** Adds a submission, which hides any earlier submission of the same object. */
    void put(Object key, FutureNode node) {
        FutureNode occupant = slot.get();
        Object occupantKey = occupant == null ? null : occupant.get();
        // A delayed task would keep the slot for too long.
        boolean takesSlot = occupantKey == key || occupantKey == null && !(key instanceof ScheduledFuture);
        if (!takesSlot || !slot.compareAndSet(occupant, node)) others.put(key, node);
        else if (occupantKey != null) others.put(key, occupant);
    }

    /** Returns the latest submission of an object, or null. */
    FutureNode get(Object key) {
        FutureNode occupant = slot.get();
        return occupant != null && occupant.get() == key ? occupant : others.get(key);
    }

    /** Removes and returns the latest submission of an object, or returns null. */
    FutureNode remove(Object key) {
        for (FutureNode occupant; (occupant = slot.get()) != null && occupant.get() == key; ) {
            if (slot.compareAndSet(occupant, null)) return occupant;
        }
        return others.remove(key);
    }

    void removeEntry(FutureNode node) {
        if (!slot.compareAndSet(node, null)) others.removeEntry(node);
    }
}
