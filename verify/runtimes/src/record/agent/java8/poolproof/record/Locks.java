package poolproof.record;

import java.util.Arrays;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;
import poolproof.record.LogEntry.Flag;
import poolproof.shared.Fields;

/** Monitors and locks. */
final class Locks {
    private Locks() {}

    /** How many locks of its own kind are remembered as held while one was taken. */
    private static final int MOST_ORDERS = 16;

    /** One entry in the list of what a run holds, newest first. */
    static final class Held {
        final Object object;
        final boolean isMonitor;
        final Site site;
        /** Null where the run held it already. */
        Resource resource;
        /** Null also where the object's identity is not tracked. */
        Instance instance;
        /** Whether no thread had locked the object before. */
        boolean isFirst;
        /** Whether it has been held across a step. If so, every outer lock has been too. */
        boolean isAcrossStep;
        Held outer;

        Held(Object object, boolean isMonitor, Site site, Held outer) {
            this.site = site;
            this.object = object;
            this.isMonitor = isMonitor;
            this.outer = outer;
        }
    }

    /** What is known of the locks of one class that are taken at one site. Threads race to update the count. */
    static final class Usage {
        /** A site is busy once it has met this many more new objects than known ones. */
        private static final int BUSY = 256;

        final Class<?> type;
        final Resource resource;
        private int newObjects;

        Usage(Class<?> type, Resource resource) {
            this.type = type;
            this.resource = resource;
        }

        boolean isBusy() {
            return newObjects >= BUSY;
        }

        void count(boolean isNew) {
            newObjects = isNew ? Math.min(2 * BUSY, newObjects + 1) : Math.max(0, newObjects - 1);
        }
    }

    /** Takes a monitor or a lock, given the code of its hook. */
    static void acquire(Actor actor, Object object, int code) {
        Site site = Hook.siteOf(code);
        if (Hook.entersMonitor(code)) enter(actor, object, site);
        else lock(actor, object, site, true);
        Usage usage = site.usage;
        if (usage == null || !usage.isBusy()) {
            actor.movesOn();
            return;
        }
        if (actor.deferred == null) actor.deferred = new DeferredLocks();
        actor.deferred.allow(code);
    }

    /** A static synchronized method gives no object, and its site stands for the class. */
    private static void enter(Actor actor, Object monitor, Site site) {
        Object object = monitor instanceof Class ? ((Class<?>) monitor).getName().intern() : monitor;
        if (monitor == null && site.isStatic) object = site.subject.intern();
        if (object != null) take(actor, object, object != monitor, true, site, true);
    }

    static void exit(Actor actor) {
        if (actor.run != null) drop(actor, null);
    }

    static void lock(Actor actor, Object lock, Site site, boolean mayBlock) {
        if (!(lock instanceof Lock)) return;
        Resource resource = take(actor, identity(lock), false, false, site, mayBlock);
        if (resource != null && !(lock instanceof ReentrantReadWriteLock.ReadLock)) resource.mark(Flag.WRITTEN);
    }

    static void unlock(Actor actor, Object lock) {
        if (actor.run != null && lock instanceof Lock) drop(actor, identity(lock));
    }

    /** Takes a lock that a library holds until the current call ends. */
    static void holdForCall(Actor actor, Object lock, Site site) {
        Resource resource = take(actor, actor.call.lock = lock, false, false, site, true);
        if (resource != null) resource.mark(Flag.WRITTEN);
    }

    /** The resource of a monitor that the run holds, or with null of its innermost lock; null if it holds none. */
    static Resource heldResource(Run run, Object monitor) {
        Object object = monitor instanceof Class ? ((Class<?>) monitor).getName().intern() : monitor;
        for (Held held = run.locks; held != null; held = held.outer) {
            if (held.resource != null && (monitor == null ? !held.isMonitor : held.object == object)) return held.resource;
        }
        return null;
    }

    /** The two halves of a read-write lock are one. */
    private static Object identity(Object lock) {
        if (lock instanceof ReentrantLock) return lock;
        boolean isHalf = lock instanceof ReentrantReadWriteLock.ReadLock || lock instanceof ReentrantReadWriteLock.WriteLock;
        return isHalf ? Fields.get(lock, "sync") : lock.getClass().getName().contains("StampedLock$") ? Fields.get(lock, "this$0") : lock;
    }

    private static Resource take(Actor actor, Object object, boolean isClass, boolean isMonitor, Site site, boolean mayBlock) {
        Run run = actor.opening(null);
        Held held = run.locks = new Held(object, isMonitor, site, run.locks);
        for (Held outer = held.outer; outer != null; outer = outer.outer) {
            if (outer.object == object && outer.isMonitor == isMonitor) return null;
        }
        Usage usage = site.usage;
        boolean isSkipped = usage != null && usage.isBusy() && usage.type == object.getClass() && usage.resource.recording == actor.recording
                && actor.deferred != null && !actor.deferred.tracksIdentity();
        Resource resource = held.resource = isSkipped ? usage.resource : track(run, held, isClass, site, mayBlock);
        if (mayBlock && run.hushed == 0) run.lock(resource, null, held.isFirst);
        run.open = run.open.with(resource);
        return resource;
    }

    private static Resource track(Run run, Held held, boolean isClass, Site site, boolean mayBlock) {
        Instance known = run.kind.recording.locks.get(held.object);
        Instance instance = held.instance = known != null ? known : meet(run, held.object, isClass, held.isMonitor, site);
        Resource resource = instance.resource;
        held.isFirst = known == null;
        Usage usage = site.usage;
        if (known == null && (usage == null || usage.resource.recording != resource.recording)) site.usage = usage = new Usage(held.object.getClass(), resource);
        if (usage != null) usage.count(known == null);
        if (!resource.is(Flag.SHARED) && instance.owner != run.token()) resource.mark(Flag.SHARED);
        for (Held outer = held.outer; outer != null && mayBlock; outer = outer.outer) {
            if (outer.instance != null && outer.resource == resource) order(outer.instance, instance);
        }
        return resource;
    }

    /** A lock that is held across another step may be on a cycle, so one that is not tracked must count as shared. */
    static void holdAcrossStep(Held innermost) {
        for (Held held = innermost; held != null && !held.isAcrossStep; held = held.outer) {
            held.isAcrossStep = true;
            if (held.resource != null && held.instance == null) held.resource.mark(Flag.SHARED);
        }
    }

    private static Instance meet(Run run, Object object, boolean isClass, boolean isMonitor, Site site) {
        Recording recording = run.kind.recording;
        String type = object.getClass().getName();
        boolean isPlain = type.startsWith("java.") || type.startsWith("[");
        String name = isClass ? (String) object + ".class" : isPlain || site.isStatic || site.row != null ? site.subject : type;
        Resource resource = recording.resource(isMonitor ? "monitor" : "lock", name, site.frame, null, 1);
        if (isMonitor) resource.mark(Flag.WRITTEN);
        if (isClass || site.isStatic) resource.mark(Flag.STATIC);
        synchronized (resource) {
            Instance instance = recording.locks.get(object);
            if (instance != null) return instance;
            resource.countInstance();
            recording.locks.put(object, instance = new Instance(object, resource, run.token(), 1));
            return instance;
        }
    }

    /** Notes when two locks of one kind have been taken in both orders. */
    private static void order(Instance first, Instance second) {
        if (first.resource.is(Flag.INVERTED)) return;
        synchronized (first.resource) {
            if (first.takenUnder != null && Arrays.asList(first.takenUnder).contains(second)) first.resource.mark(Flag.INVERTED);
            if (second.takenUnder == null) second.takenUnder = new Instance[MOST_ORDERS];
            second.takenUnder[first.hash & MOST_ORDERS - 1] = first;
        }
    }

    /** Drops the latest hold of a lock, or with null of any monitor. */
    static void drop(Actor actor, Object lock) {
        Run run = actor.run;
        for (Held held = run.locks, inner = null; held != null; inner = held, held = held.outer) {
            if (lock == null ? !held.isMonitor : held.isMonitor || held.object != lock) continue;
            if (inner == null) run.locks = held.outer;
            else inner.outer = held.outer;
            if (held.resource != null) run.release(held.resource);
            if (held.site.usage == null || !held.site.usage.isBusy()) actor.movesOn();
            return;
        }
    }
}
