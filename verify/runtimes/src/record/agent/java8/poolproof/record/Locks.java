package poolproof.record;

import java.util.Arrays;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;
import poolproof.record.Item.Flag;

/** Monitors and locks. */
final class Locks {
    private Locks() {}

    /** How many locks of its own kind are remembered as held while one was taken. */
    private static final int MOST_ORDERS = 16;

    /** One entry in the list of what a run holds, newest first. */
    static final class Held {
        final Object object;
        final boolean isMonitor;
        /** Null where the run held it already. */
        Instance instance;
        Held outer;

        Held(Object object, boolean isMonitor, Held outer) {
            this.object = object;
            this.isMonitor = isMonitor;
            this.outer = outer;
        }
    }

    /** A static synchronized method gives no object, and its site stands for the class. */
    static void enter(Actor actor, Object monitor, Site site) {
        Object object = monitor instanceof Class ? ((Class<?>) monitor).getName().intern() : monitor;
        if (monitor == null && site.isStatic) object = site.subject.intern();
        if (object != null) take(actor, object, object != monitor, true, site, true);
    }

    static void exit(Run run) {
        if (run != null) drop(run, null);
    }

    static void lock(Actor actor, Object lock, Site site, boolean mayBlock) {
        if (!(lock instanceof Lock)) return;
        Instance instance = take(actor, identity(lock), false, false, site, mayBlock);
        if (instance != null && !(lock instanceof ReentrantReadWriteLock.ReadLock)) instance.thing.mark(Flag.WRITTEN);
    }

    static void unlock(Run run, Object lock) {
        if (run != null && lock instanceof Lock) drop(run, identity(lock));
    }

    /** The two halves of a read-write lock are one. */
    private static Object identity(Object lock) {
        if (lock instanceof ReentrantLock) return lock;
        boolean isHalf = lock instanceof ReentrantReadWriteLock.ReadLock || lock instanceof ReentrantReadWriteLock.WriteLock;
        return isHalf ? Fields.get(lock, "sync") : lock.getClass().getName().contains("StampedLock$") ? Fields.get(lock, "this$0") : lock;
    }

    private static Instance take(Actor actor, Object object, boolean isClass, boolean isMonitor, Site site, boolean mayBlock) {
        Run run = actor.opening(null);
        Held held = run.locks = new Held(object, isMonitor, run.locks);
        for (Held outer = held.outer; outer != null; outer = outer.outer) {
            if (outer.object == object && outer.isMonitor == isMonitor) return null;
        }
        Instance instance = actor.recording.locks.get(object);
        if (instance == null) instance = meet(run, object, isClass, isMonitor, site);
        Thing thing = instance.thing;
        if (!thing.is(Flag.SHARED) && instance.owner != run.token()) thing.mark(Flag.SHARED);
        for (Held outer = held.outer; outer != null && mayBlock; outer = outer.outer) {
            if (outer.instance != null && outer.instance.thing == thing) order(outer.instance, instance);
        }
        if (mayBlock) run.lock(thing, null);
        run.open = run.open.with(thing);
        return held.instance = instance;
    }

    private static Instance meet(Run run, Object object, boolean isClass, boolean isMonitor, Site site) {
        Recording recording = run.kind.recording;
        String type = object.getClass().getName();
        boolean isPlain = type.startsWith("java.") || type.startsWith("[");
        String name = isClass ? object + ".class" : isPlain || site.isStatic ? site.subject : type;
        Thing thing = recording.thing(isMonitor ? "monitor" : "lock", name, site.frame, null, 1);
        if (isMonitor) thing.mark(Flag.WRITTEN);
        if (isClass || site.isStatic) thing.mark(Flag.STATIC);
        synchronized (thing) {
            Instance instance = recording.locks.get(object);
            if (instance != null) return instance;
            thing.countInstance();
            recording.locks.put(object, instance = new Instance(object, thing, run.token(), 1));
            return instance;
        }
    }

    /** Notes when two locks of one kind have been taken in both orders. */
    private static void order(Instance first, Instance second) {
        if (first.thing.is(Flag.INVERTED)) return;
        synchronized (first.thing) {
            if (first.takenUnder != null && Arrays.asList(first.takenUnder).contains(second)) first.thing.mark(Flag.INVERTED);
            if (second.takenUnder == null) second.takenUnder = new Instance[MOST_ORDERS];
            second.takenUnder[first.hash & MOST_ORDERS - 1] = first;
        }
    }

    /** Drops the latest hold of a lock, or with null of any monitor. */
    private static void drop(Run run, Object lock) {
        for (Held held = run.locks, inner = null; held != null; inner = held, held = held.outer) {
            if (lock == null ? !held.isMonitor : held.isMonitor || held.object != lock) continue;
            if (inner == null) run.locks = held.outer;
            else inner.outer = held.outer;
            if (held.instance != null) run.release(held.instance.thing);
            return;
        }
    }
}
