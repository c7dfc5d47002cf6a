package poolproof.record;

import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.Semaphore;
import java.util.concurrent.SynchronousQueue;
import poolproof.record.LogEntry.Flag;

/** Records the use of semaphores, latches, barriers, promises and queues. */
final class Synchronizers {
    private Synchronizers() {}

    /** Watched code has constructed a synchronizer. */
    static void made(ThreadState state, Object object, HookSite site) {
        if (state.run != null && state.run.suppressions > 0) return;
        long size = size(object);
        Resource resource = resource(state, object, site.subject, site.frame, state.run().kind, size);
        TaskRun run = state.runBefore(resource);
        run.created(resource);
        resource.countInstance();
        state.recording.instances.put(object, new ResourceInstance(object, resource, run.token(), size));
    }

    private static Resource resource(ThreadState state, Object object, String name, String frame, TaskKind maker, long size) {
        if (object instanceof Semaphore) return state.recording.resource("semaphore", name, frame, maker, size);
        if (object instanceof BlockingQueue) return state.recording.resource("queue", name, frame, maker, size);
        String type = object instanceof CountDownLatch ? "latch" : object instanceof CyclicBarrier ? "barrier" : "promise";
        return state.recording.resource(type, name, frame, maker, 0);
    }

    private static long size(Object object) {
        if (object instanceof Semaphore || object instanceof CountDownLatch) return FieldPaths.number(object, "sync.state", 0);
        if (object instanceof BlockingQueue) return capacity(object);
        return object instanceof CyclicBarrier ? FieldPaths.number(object, "parties", 1) : 1;
    }

    /** A queue with no field that bounds it counts as unbounded. {@code _maxCapacity} is Jetty's. */
    static long capacity(Object queue) {
        if (queue instanceof SynchronousQueue) return 0;
        if (queue instanceof ArrayBlockingQueue) return FieldPaths.number(queue, "items", 0);
        return FieldPaths.number(queue, "capacity", FieldPaths.number(queue, "_maxCapacity", Integer.MAX_VALUE));
    }

    /** Stops watching a queue that belongs to an executor. */
    static void ignore(Recording recording, Object queue) {
        ResourceInstance known = recording.instances.get(queue);
        if (known != null && known.resource == null) return;
        recording.instances.remove(queue);
        recording.instances.put(queue, new ResourceInstance(queue, null, null, 0));
    }

    /**
     * Returns what is known of an object, or null if the object is not watched or the run's steps are suppressed. If the
     * object's construction was not seen, its first caller decides whether it is watched.
     */
    private static ResourceInstance watched(ThreadState state, Object object) {
        if (state.run != null && state.run.suppressions > 0) return null;
        if (state.ignores(object)) return null;
        ResourceInstance instance = state.recording.instances.get(object);
        if (instance == null && !(object instanceof CompletableFuture)) instance = register(state, object);
        if (instance == null || instance.resource != null) return instance;
        state.ignore(instance);
        return null;
    }

    /**
     * Like {@link #watched}, for a call that may block. The step that the caller records stands for any wait inside the
     * call.
     */
    private static ResourceInstance awaited(ThreadState state, Object object) {
        ResourceInstance instance = watched(state, object);
        if (instance != null && state.call != null) state.call.isRecorded = true;
        return instance;
    }

    private static ResourceInstance register(ThreadState state, Object object) {
        String caller = Stacks.caller(state.recording);
        if (caller == null && state.run != null && state.run.kind.isWatchedCode) caller = "";
        long size = caller == null ? 0 : size(object);
        Resource resource = caller == null ? null : resource(state, object, null, caller, null, object instanceof Semaphore ? 0 : size);
        synchronized (state.recording.instances) {
            ResourceInstance instance = state.recording.instances.get(object);
            if (instance != null) return instance;
            instance = new ResourceInstance(object, resource, null, size);
            if (resource != null) resource.countInstance();
            state.recording.instances.put(object, instance);
            return instance;
        }
    }

    private static Resource use(TaskRun run, ResourceInstance instance) {
        if (!instance.resource.is(Flag.FOREIGN) && !run.descendsFrom(instance.owner)) instance.resource.mark(Flag.FOREIGN);
        return instance.resource;
    }

    private static long permits(Object argument) {
        return argument instanceof Integer ? (Integer) argument : 1;
    }

    static void acquire(ThreadState state, Object semaphore, Object argument, Verb verb) {
        ResourceInstance instance = awaited(state, semaphore);
        long permits = permits(argument);
        if (instance == null || permits <= 0) return;
        TaskRun run = state.runBefore(instance.resource);
        Resource resource = use(run, instance);
        if (instance.owner == null && semaphore instanceof Semaphore) resource.hasAtLeast(size(semaphore));
        if (resource.is(Flag.HANDED)) run.step(verb == Verb.ACQUIRE ? Verb.TAKE : Verb.TAKE_TIMED, resource, permits);
        else run.acquire(verb, resource, permits);
    }

    static void release(ThreadState state, Object semaphore, Object argument) {
        ResourceInstance instance = watched(state, semaphore);
        if (instance != null) release(state, instance, permits(argument));
    }

    static void release(ThreadState state, ResourceInstance instance, long permits) {
        TaskRun run = state.run();
        // A pool's housekeeping thread may return a permit that it never took. So may a task that began before the
        // recording.
        if (run.release(instance.resource) || instance.owner == null && !state.isInTask()) return;
        use(run, instance).mark(Flag.HANDED);
        run.step(Verb.PUT, instance.resource, permits);
    }

    static void put(ThreadState state, Object queue, Verb verb, boolean mayBlock) {
        ResourceInstance instance = mayBlock ? awaited(state, queue) : watched(state, queue);
        if (instance == null) return;
        TaskRun run = state.run();
        Resource resource = use(run, instance);
        if (run.release(resource)) {
            resource.mark(Flag.RECYCLED);
            return;
        }
        if (!instance.isUsed && instance.owner == run.token() && run.outstanding.isEmpty()) {
            resource.hasPrefilled(++instance.prefilled);
        } else {
            resource.mark(Flag.HANDED);
            if (!mayBlock && instance.size < Integer.MAX_VALUE) resource.mark(Flag.INEXACT);
        }
        run.step(mayBlock ? verb : Verb.OFFER, resource, 1);
    }

    /** A queue that its creator filled may be a pool of resources, so an element that is taken from it counts as held. */
    static void take(ThreadState state, Object queue, boolean timed) {
        ResourceInstance instance = awaited(state, queue);
        if (instance == null) return;
        TaskRun run = state.runBefore(instance.resource);
        Resource resource = use(run, instance);
        if (!instance.isUsed) instance.isUsed = true;
        if (instance.prefilled > 0 && !resource.is(Flag.HANDED)) run.acquire(timed ? Verb.ACQUIRE_TIMED : Verb.ACQUIRE, resource, 1);
        else run.step(timed ? Verb.TAKE_TIMED : Verb.TAKE, resource, 1);
    }

    /** How many elements a non-blocking call takes depends on timing, so the queue's count becomes inexact. */
    static void poll(ThreadState state, Object queue) {
        ResourceInstance instance = watched(state, queue);
        if (instance != null) instance.resource.mark(Flag.INEXACT);
    }

    /**
     * Records a signal, unless the object is unknown. Nobody waits for an unknown object yet, because a wait would have
     * registered it.
     */
    static void signal(ThreadState state, Object object) {
        ResourceInstance instance = state.recording.instances.get(object);
        if (instance == null || instance.resource == null) return;
        state.run().step(Verb.PUT, use(state.run(), instance), 1);
        if (!(object instanceof CyclicBarrier)) state.recording.wakeups.signal(state.run, instance);
    }

    static void await(ThreadState state, Object object, boolean timed) {
        ResourceInstance instance = awaited(state, object);
        if (instance == null) return;
        await(state.run(), instance, timed);
        if (object instanceof CountDownLatch) state.call.waitsOn = instance.resource;
    }

    /** A method that waits for a latch has asked for the latch's count, probably to skip the wait if the count is zero. */
    static void awaitIfLatch(ThreadState state, Object object, boolean timed) {
        if (object instanceof CountDownLatch) await(state, object, timed);
    }

    static void await(TaskRun run, ResourceInstance instance, boolean timed) {
        if (instance.size > 0 || instance.owner == null) run.step(timed ? Verb.AWAIT_TIMED : Verb.AWAIT, use(run, instance), Math.max(1, instance.size));
    }
}
