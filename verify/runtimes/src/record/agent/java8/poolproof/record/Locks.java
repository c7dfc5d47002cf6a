package poolproof.record;

import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;
import poolproof.record.HeldLocks.Hold;
import poolproof.record.LogEntry.Flag;
import poolproof.shared.Fields;

/** Records monitors and locks. {@link DeferredLocks} keeps repeated acquisitions away from this class. */
final class Locks {
    private Locks() {}

    /** Each lock remembers this many locks of the same resource that were held while it was taken. */
    private static final int MOST_ORDERS = 16;
    /** A task that holds more locks than this is assumed to take the locks of one resource in any order. */
    private static final int MOST_ORDERED = 64;

    /** What is known of the objects that are locked at one site. Threads race to update the count, which is only a guide. */
    static final class SiteUsage {
        /** A site's locks count as short-lived once it has seen this many more new objects than known objects. */
        private static final int SHORT_LIVED = 256;

        /** The class and the resource of the first new object. */
        final Class<?> type;
        final Resource resource;
        private int newObjects;

        SiteUsage(Class<?> type, Resource resource) {
            this.type = type;
            this.resource = resource;
        }

        boolean seesShortLivedLocks() {
            return newObjects >= SHORT_LIVED;
        }

        void count(boolean isNew) {
            if (isNew ? newObjects < 2 * SHORT_LIVED : newObjects > 0) newObjects += isNew ? 1 : -1;
        }
    }

    /** Records the acquisition of a monitor or a lock, given the code of its hook. */
    static void acquire(ThreadState state, Object object, int code) {
        HookSite site = Hook.siteOf(code);
        Hold hold = Hook.entersMonitor(code) ? enterMonitor(state, object, site) : lock(state, object, site, true);
        if (hold == null || state.deferred == null && ++state.locksTaken < DeferredLocks.WARM_UP) return;
        if (state.deferred == null) state.deferred = new DeferredLocks();
        SiteUsage usage = site.usage;
        state.deferred.acquired(object, code, hold, hold.count == 1 && usage != null && usage.seesShortLivedLocks());
    }

    /** The hook of a static synchronized method is given no object, and its site names the class. */
    private static Hold enterMonitor(ThreadState state, Object monitor, HookSite site) {
        Object object = monitor == null && site.isStatic ? site.subject.intern() : monitorIdentity(monitor);
        return object == null ? null : take(state, object, object != monitor, true, site, true);
    }

    static void exitMonitor(ThreadState state) {
        release(state, null);
    }

    /** Returns null if the object is not a {@code Lock}, but only has a method of the same name. */
    static Hold lock(ThreadState state, Object lock, HookSite site, boolean mayBlock) {
        if (!(lock instanceof Lock)) return null;
        Hold hold = take(state, lockIdentity(lock), false, false, site, mayBlock);
        if (hold.count == 1 && !(lock instanceof ReentrantReadWriteLock.ReadLock)) hold.resource.mark(Flag.WRITTEN);
        return hold;
    }

    static void unlock(ThreadState state, Object lock) {
        if (lock instanceof Lock) release(state, lockIdentity(lock));
    }

    /** Takes a lock that a library holds until the current call ends. */
    static void holdForCall(ThreadState state, Object lock, HookSite site) {
        take(state, state.call.lock = lock, false, false, site, true).resource.mark(Flag.WRITTEN);
    }

    /** Returns the resource of a monitor that the task holds, or null. A null monitor stands for the innermost {@code Lock}. */
    static Resource heldResource(TaskRun run, Object monitor) {
        if (!run.holdsLocks()) return null;
        Hold hold = monitor != null ? run.locks.find(monitorIdentity(monitor), true) : run.locks.innermost;
        while (monitor == null && hold != null && hold.isMonitor) hold = hold.outer;
        return hold == null ? null : hold.resource;
    }

    /** A class is identified by its name, which is all that the site of a static synchronized method knows. */
    private static Object monitorIdentity(Object monitor) {
        return monitor instanceof Class ? ((Class<?>) monitor).getName().intern() : monitor;
    }

    /** The read lock and the write lock of a pair are identified by the object that they share. */
    private static Object lockIdentity(Object lock) {
        if (lock instanceof ReentrantLock) return lock;
        if (lock instanceof ReentrantReadWriteLock.ReadLock || lock instanceof ReentrantReadWriteLock.WriteLock) return Fields.get(lock, "sync");
        return lock.getClass().getName().contains("StampedLock$") ? Fields.get(lock, "this$0") : lock;
    }

    private static Hold take(ThreadState state, Object object, boolean isClass, boolean isMonitor, HookSite site, boolean mayBlock) {
        TaskRun run = state.runBefore(null);
        if (run.locks == null) run.locks = new HeldLocks();
        Hold hold = run.locks.take(object, isMonitor);
        if (hold.count > 1) return hold;
        SiteUsage usage = site.usage;
        boolean isOutsideSample = usage != null && usage.seesShortLivedLocks() && usage.type == object.getClass()
                && usage.resource.recording == state.recording && state.deferred != null && !state.deferred.isSampling();
        hold.resource = isOutsideSample ? usage.resource : identify(run, hold, isClass, site);
        if (mayBlock && !isOutsideSample) recordOrder(run, hold);
        Outstanding before = run.outstanding;
        run.outstanding = before.with(hold.resource);
        if (run.outstanding == before) run.locks.addExcess(hold.resource);
        if (mayBlock && run.suppressions == 0) run.lock(hold.resource, before, null, hold.isFirst);
        return hold;
    }

    /** Looks up the object of a new hold, notes whether tasks share the object, and returns its resource. */
    private static Resource identify(TaskRun run, Hold hold, boolean isClass, HookSite site) {
        ResourceInstance known = run.kind.recording.locks.get(hold.object);
        hold.isFirst = known == null;
        hold.instance = hold.isFirst ? register(run, hold, isClass, site) : known;
        Resource resource = hold.instance.resource;
        SiteUsage usage = site.usage;
        if (hold.isFirst && (usage == null || usage.resource.recording != resource.recording)) {
            site.usage = usage = new SiteUsage(hold.object.getClass(), resource);
        }
        if (usage != null) usage.count(hold.isFirst);
        if (!resource.is(Flag.SHARED) && hold.instance.owner != run.token()) resource.mark(Flag.SHARED);
        return resource;
    }

    /** A lock that is held across a step may be part of a cycle, so a lock outside the sample must count as shared. */
    static void holdAcrossStep(HeldLocks locks) {
        for (Hold hold = locks.innermost; hold != null && !hold.isAcrossStep; hold = hold.outer) {
            hold.isAcrossStep = true;
            if (hold.resource != null && hold.instance == null) hold.resource.mark(Flag.SHARED);
        }
    }

    private static ResourceInstance register(TaskRun run, Hold hold, boolean isClass, HookSite site) {
        Recording recording = run.kind.recording;
        String type = hold.object.getClass().getName();
        boolean isPlain = type.startsWith("java.") || type.startsWith("[");
        String name = isClass ? (String) hold.object + ".class" : isPlain || site.isStatic || site.row != null ? site.subject : type;
        Resource resource = recording.resource(hold.isMonitor ? "monitor" : "lock", name, site.frame, null, 1);
        if (hold.isMonitor) resource.mark(Flag.WRITTEN);
        if (isClass || site.isStatic) resource.mark(Flag.STATIC);
        synchronized (resource) {
            ResourceInstance instance = recording.locks.get(hold.object);
            if (instance != null) return instance;
            resource.countInstance();
            recording.locks.put(hold.object, instance = new ResourceInstance(hold.object, resource, run.token(), 1));
            return instance;
        }
    }

    /** Marks a resource as inverted once two of its locks have been taken in both orders. */
    private static void recordOrder(TaskRun run, Hold hold) {
        Resource resource = hold.resource;
        if (resource.is(Flag.INVERTED) || !run.outstanding.contains(resource)) return;
        if (run.locks.size > MOST_ORDERED) {
            resource.mark(Flag.INVERTED);
            return;
        }
        ResourceInstance second = hold.instance;
        synchronized (resource) {
            for (Hold outer = hold.outer; outer != null; outer = outer.outer) {
                ResourceInstance first = outer.instance;
                if (first == null || outer.resource != resource) continue;
                if (first.takenUnder != null && first.takenUnder[second.hash & MOST_ORDERS - 1] == second) resource.mark(Flag.INVERTED);
                if (second.takenUnder == null) second.takenUnder = new ResourceInstance[MOST_ORDERS];
                second.takenUnder[first.hash & MOST_ORDERS - 1] = first;
            }
        }
    }

    /** Records the release of a lock, where null stands for the innermost monitor. */
    static void release(ThreadState state, Object lock) {
        TaskRun run = state.run;
        Hold hold = run != null && run.holdsLocks() ? run.locks.release(lock) : null;
        if (hold == null) return;
        if (hold.resource != null && !run.locks.removeExcess(hold.resource)) run.release(hold.resource);
        if (state.deferred != null) state.deferred.released(hold, hold.inner == null);
    }
}
