package poolproof.record;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicIntegerArray;
import java.util.concurrent.locks.AbstractOwnableSynchronizer;

/**
 * Learns what a wait is for from the task that ends it, with no knowledge of the library that waits.
 *
 * <p>Every blocking wait in a JVM is a {@code LockSupport.park} or an {@code Object.wait}. If the thread that wakes it
 * runs a descendant of the waiting task, the wait was for that descendant. Any other waker is logged too, and the wait
 * then stays unexplained.
 */
final class Wakeups {
    /** A time-out longer than this many nanoseconds, a year, stands for none. */
    private static final long NEVER = 365L * 24 * 60 * 60 * 1_000_000_000;
    /** The most links between a waiter and its waker that are followed. */
    private static final int LONGEST_CHAIN = 256;
    private static final int SLOTS = 256;

    /** A thread's wait, for as long as it is blocked. It is found by the thread, or by the monitor. */
    static final class Blocked extends WeakTable.Entry {
        final Run run;
        final Resource waitsOn;
        /** The lock that the wait has given up, or null. */
        final Resource released;
        final boolean isTimed;

        Blocked(Object key, Run run, Resource waitsOn, Resource released, boolean isTimed) {
            super(key);
            this.run = run;
            this.waitsOn = waitsOn;
            this.released = released;
            this.isTimed = isTimed;
        }
    }

    private final Recording recording;
    private final WeakTable<Blocked> parked = new WeakTable<>(), waiting = new WeakTable<>();
    private final Set<List<?>> logged = ConcurrentHashMap.newKeySet();
    /** How many threads are blocked, by some bits of their key's identity hash, and in the last slot in all. */
    private final AtomicIntegerArray blockedCounts = new AtomicIntegerArray(SLOTS + 1);

    Wakeups(Recording recording) {
        this.recording = recording;
    }

    /** A quick test that takes no lock. If it says no, no wait is registered under this thread or monitor. */
    boolean mayBeBlockedOn(Object key) {
        return blockedCounts.get(SLOTS) > 0 && blockedCounts.get(System.identityHashCode(key) & SLOTS - 1) > 0;
    }

    private void count(Blocked blocked, int change) {
        blockedCounts.addAndGet(blocked.hash & SLOTS - 1, change);
        blockedCounts.addAndGet(SLOTS, change);
    }

    /** The arguments are those of any of LockSupport's ways to park: perhaps a blocker, and perhaps a time. */
    void park(Actor actor, Object[] arguments) {
        if (actor.run == null) return;
        Object blocker = arguments.length > 0 && !(arguments[0] instanceof Long) ? arguments[0] : null;
        // A lock passes between any two tasks, so its hand-over explains nothing. Locks have hooks of their own.
        if (blocker instanceof AbstractOwnableSynchronizer && blocker.getClass().getName().startsWith("java.util.concurrent.locks.Reentrant")) {
            actor.parksOnLock = true;
            return;
        }
        Object time = arguments.length > 0 ? arguments[arguments.length - 1] : null;
        block(actor, parked, actor.thread, null, time instanceof Long && (Long) time < NEVER);
    }

    void monitorWait(Actor actor, Object monitor, Object millis) {
        if (monitor != null) block(actor, waiting, monitor, monitor, millis instanceof Long && (Long) millis > 0 && (Long) millis < NEVER / 1_000_000);
    }

    private void block(Actor actor, WeakTable<Blocked> table, Object key, Object monitor, boolean isTimed) {
        resume(actor);
        Run run = actor.run;
        if (run == null || run.hushed > 0) return;
        actor.isWaiting = true;
        Call call = actor.call;
        while (call != null && call.task == actor.task() && call.waitsOn == null && !call.isRecorded) call = call.outer;
        boolean isHooked = call != null && call.task == actor.task();
        Resource waitsOn = isHooked ? call.waitsOn : Waits.unhooked(actor);
        if (waitsOn == null) return;
        if (waitsOn.isUnfollowedWait) run.step(Verb.BLOCK, waitsOn, 1);
        boolean isCondition = monitor != null || waitsOn.releasesLock;
        actor.blocked = new Blocked(key, run, waitsOn, isCondition ? Locks.heldResource(run, monitor) : null, isTimed);
        table.put(key, actor.blocked);
        count(actor.blocked, 1);
    }

    /** The thread is no longer blocked. */
    void resume(Actor actor) {
        Blocked blocked = actor.blocked;
        if (actor.isWaiting || actor.parksOnLock) actor.isWaiting = actor.parksOnLock = false;
        if (blocked == null) return;
        actor.blocked = null;
        count(blocked, -1);
        (blocked.get() == actor.thread && parked.get(actor.thread) == blocked ? parked : waiting).removeEntry(blocked);
        if (actor.run == blocked.run) settle(actor.run, blocked.waitsOn);
    }

    void unpark(Actor waker, Object thread) {
        Blocked blocked = thread == null ? null : parked.get(thread);
        if (blocked != null) wake(waker, blocked);
    }

    /** Of several threads that wait on one monitor, it is for those whose descendant this is, if there are any. */
    void notify(Actor waker, Object monitor) {
        if (monitor == null || waiting.get(monitor) == null) return;
        List<Blocked> all = waiting.getAll(monitor), ancestors = new ArrayList<>();
        for (Blocked blocked : all) if (chain(waker.run, blocked.run, null) != null) ancestors.add(blocked);
        for (Blocked blocked : ancestors.isEmpty() ? all : ancestors) wake(waker, blocked);
    }

    private void wake(Actor waker, Blocked blocked) {
        List<Run> chain = chain(waker.run, blocked.run, null);
        if (chain == null) {
            log(blocked.run.kind, blocked.waitsOn, null, waker.run().kind, blocked);
            return;
        }
        learn(chain, blocked.waitsOn, blocked);
        // The wait may also have needed the children that ran meanwhile. Only the last of them wakes the parent.
        Run first = chain.get(0);
        for (Ticket sibling : blocked.run.delayed()) {
            boolean ranMeanwhile = sibling.releasedBy == blocked && (sibling.hasEnded || sibling.kind.pool == first.kind.pool);
            if (!ranMeanwhile || sibling.kind == first.kind) continue;
            blocked.run.kind.learn(blocked.waitsOn, sibling.kind);
            log(blocked.run.kind, blocked.waitsOn, sibling.kind.toString(), sibling.kind, blocked);
        }
    }

    /** A latch or a promise tells who ends its wait even if nobody has blocked yet. */
    void signal(Run signaller, Instance instance) {
        List<Run> chain = instance.owner == null ? null : chain(signaller, null, instance.owner);
        if (chain != null) learn(chain, instance.resource, null);
    }

    /** The runs from a child of the ancestor, which is given by itself or by its token, down to the descendant; or null. */
    private static List<Run> chain(Run descendant, Run ancestor, Object token) {
        List<Run> chain = new ArrayList<>();
        for (Run run = descendant; run != null && run.parent != null && chain.size() < LONGEST_CHAIN; run = run.parent) {
            chain.add(0, run);
            if (run.parent == ancestor || run.parent.hasToken(token)) return chain;
        }
        return null;
    }

    private void learn(List<Run> chain, Resource waitsOn, Blocked blocked) {
        Kind waiter = chain.get(0).parent.kind;
        if (chain.get(0).ticket != null) for (Kind child : chain.get(0).ticket.children()) waiter.learn(waitsOn, child);
        StringBuilder kinds = new StringBuilder();
        for (Run run : chain) kinds.append(run.kind.id).append(' ');
        log(waiter, waitsOn, kinds.toString(), chain.get(chain.size() - 1).kind, blocked);
    }

    private void log(Kind waiter, Resource waitsOn, String chain, Kind waker, Blocked blocked) {
        Resource released = blocked == null ? null : blocked.released;
        boolean isTimed = blocked != null && blocked.isTimed;
        if (!logged.add(Arrays.asList(waiter, waitsOn, chain, waker, released, isTimed))) return;
        recording.grow();
        recording.log.declare("wakeup", "parent", waiter, "object", waitsOn, "chain", chain, "by", waker, "open", released, "timed", isTimed);
    }

    /** After a wait, the children that such a wait is known to be for no longer count as running. */
    static void settle(Run run, Resource waitsOn) {
        for (Kind child : run.kind.learned(waitsOn)) run.forget(child);
    }
}
