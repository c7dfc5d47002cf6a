package poolproof.record;

import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.Semaphore;
import java.util.concurrent.SynchronousQueue;
import poolproof.record.LogEntry.Flag;

/** Semaphores, latches, barriers, promises and queues. */
final class Counters {
    private Counters() {}

    static void made(Actor actor, Object object, Site site) {
        if (actor.run != null && actor.run.hushed > 0) return;
        long size = size(object);
        Resource resource = resource(actor, object, site.subject, site.frame, actor.run().kind, size);
        Run run = actor.opening(resource);
        run.make(resource);
        resource.countInstance();
        actor.recording.instances.put(object, new Instance(object, resource, run.token(), size));
    }

    private static Resource resource(Actor actor, Object object, String name, String frame, Kind maker, long size) {
        if (object instanceof Semaphore) return actor.recording.resource("semaphore", name, frame, maker, size);
        if (object instanceof BlockingQueue) return actor.recording.resource("queue", name, frame, maker, size);
        String type = object instanceof CountDownLatch ? "latch" : object instanceof CyclicBarrier ? "barrier" : "promise";
        return actor.recording.resource(type, name, frame, maker, 0);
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

    /** For an executor's own queue. */
    static void ignore(Recording recording, Object queue) {
        Instance known = recording.instances.get(queue);
        if (known != null && known.resource == null) return;
        recording.instances.remove(queue);
        recording.instances.put(queue, new Instance(queue, null, null, 0));
    }

    /** Null for an object that is not watched, and inside a library's own business. One whose making was not seen is judged by its first caller. */
    private static Instance watched(Actor actor, Object object) {
        if (actor.run != null && actor.run.hushed > 0) return null;
        Instance instance = actor.recording.instances.get(object);
        if (instance == null && !(object instanceof CompletableFuture)) instance = meet(actor, object);
        return instance == null || instance.resource == null ? null : instance;
    }

    /** The same for a call that may block, which a step then stands for. */
    private static Instance awaited(Actor actor, Object object) {
        Instance instance = watched(actor, object);
        if (instance != null && actor.call != null) actor.call.isRecorded = true;
        return instance;
    }

    private static Instance meet(Actor actor, Object object) {
        String caller = Stacks.caller(actor.recording);
        if (caller == null && actor.run != null && actor.run.kind.isWatchedCode) caller = "";
        long size = caller == null ? 0 : size(object);
        Resource resource = caller == null ? null : resource(actor, object, null, caller, null, object instanceof Semaphore ? 0 : size);
        synchronized (actor.recording.instances) {
            Instance instance = actor.recording.instances.get(object);
            if (instance != null) return instance;
            instance = new Instance(object, resource, null, size);
            if (resource != null) resource.countInstance();
            actor.recording.instances.put(object, instance);
            return instance;
        }
    }

    private static Resource use(Run run, Instance instance) {
        if (!instance.resource.is(Flag.FOREIGN) && !run.descendsFrom(instance.owner)) instance.resource.mark(Flag.FOREIGN);
        return instance.resource;
    }

    private static long permits(Object argument) {
        return argument instanceof Integer ? (Integer) argument : 1;
    }

    static void acquire(Actor actor, Object semaphore, Object argument, Verb verb) {
        Instance instance = awaited(actor, semaphore);
        long permits = permits(argument);
        if (instance == null || permits <= 0) return;
        Run run = actor.opening(instance.resource);
        Resource resource = use(run, instance);
        if (instance.owner == null && semaphore instanceof Semaphore) resource.hasAtLeast(size(semaphore));
        if (resource.is(Flag.HANDED)) run.step(verb == Verb.ACQUIRE ? Verb.TAKE : Verb.TAKE_TIMED, resource, permits);
        else run.acquire(verb, resource, permits);
    }

    static void release(Actor actor, Object semaphore, Object argument) {
        Instance instance = watched(actor, semaphore);
        if (instance != null) release(actor, instance, permits(argument));
    }

    static void release(Actor actor, Instance instance, long permits) {
        Run run = actor.run();
        // A pool's housekeeping, and a task that borrowed before the recording began, return what they never took.
        if (run.release(instance.resource) || instance.owner == null && !actor.isInTask()) return;
        use(run, instance).mark(Flag.HANDED);
        run.step(Verb.PUT, instance.resource, permits);
    }

    static void put(Actor actor, Object queue, Verb verb, boolean mayBlock) {
        Instance instance = mayBlock ? awaited(actor, queue) : watched(actor, queue);
        if (instance == null) return;
        Run run = actor.run();
        Resource resource = use(run, instance);
        if (run.release(resource)) {
            resource.mark(Flag.RECYCLED);
            return;
        }
        if (!instance.isUsed && instance.owner == run.token() && run.open.isEmpty()) {
            resource.hasStock(++instance.stock);
        } else {
            resource.mark(Flag.HANDED);
            if (!mayBlock && instance.size < Integer.MAX_VALUE) resource.mark(Flag.INEXACT);
        }
        run.step(mayBlock ? verb : Verb.OFFER, resource, 1);
    }

    /** A queue that its maker filled may be a pool of resources, so what is taken from it counts as held. */
    static void take(Actor actor, Object queue, boolean timed) {
        Instance instance = awaited(actor, queue);
        if (instance == null) return;
        Run run = actor.opening(instance.resource);
        Resource resource = use(run, instance);
        if (!instance.isUsed) instance.isUsed = true;
        if (instance.stock > 0 && !resource.is(Flag.HANDED)) run.acquire(timed ? Verb.ACQUIRE_TIMED : Verb.ACQUIRE, resource, 1);
        else run.step(timed ? Verb.TAKE_TIMED : Verb.TAKE, resource, 1);
    }

    /** How much a call that never blocks takes depends on timing. */
    static void poll(Actor actor, Object queue) {
        Instance instance = watched(actor, queue);
        if (instance != null) instance.resource.mark(Flag.INEXACT);
    }

    /** A signal for an object that is not known yet matters to nobody: whoever waits later meets the object. */
    static void signal(Actor actor, Object object) {
        Instance instance = actor.recording.instances.get(object);
        if (instance == null || instance.resource == null) return;
        actor.run().step(Verb.PUT, use(actor.run(), instance), 1);
        if (!(object instanceof CyclicBarrier)) actor.recording.wakeups.signal(actor.run, instance);
    }

    static void await(Actor actor, Object object, boolean timed) {
        Instance instance = awaited(actor, object);
        if (instance == null) return;
        await(actor.run(), instance, timed);
        if (object instanceof CountDownLatch) actor.call.waitsOn = instance.resource;
    }

    /** A method that waits for a latch has asked for its count, so as to skip the wait if it is zero. */
    static void awaitIfLatch(Actor actor, Object object, boolean timed) {
        if (object instanceof CountDownLatch) await(actor, object, timed);
    }

    static void await(Run run, Instance instance, boolean timed) {
        if (instance.size > 0 || instance.owner == null) run.step(timed ? Verb.AWAIT_TIMED : Verb.AWAIT, use(run, instance), Math.max(1, instance.size));
    }
}
