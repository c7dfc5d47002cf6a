package poolproof.record;

import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.Semaphore;
import java.util.concurrent.SynchronousQueue;
import poolproof.record.Item.Flag;

/** Semaphores, connection pools, latches, barriers, promises and queues. */
final class Counters {
    private Counters() {}

    static void made(Actor actor, Object object, Site site) {
        long size = size(object);
        Thing thing = thing(actor, object, site.subject, site.frame, actor.run().kind, size);
        Run run = actor.opening(thing);
        run.make(thing);
        thing.countInstance();
        actor.recording.instances.put(object, new Instance(object, thing, run.token(), size));
    }

    private static Thing thing(Actor actor, Object object, String name, String frame, Kind maker, long size) {
        if (object instanceof Semaphore) return actor.recording.thing("semaphore", name, frame, maker, size);
        if (object instanceof BlockingQueue) return actor.recording.thing("queue", name, frame, maker, size);
        String type = object instanceof CountDownLatch ? "latch" : object instanceof CyclicBarrier ? "barrier" : "promise";
        return actor.recording.thing(type, name, frame, maker, 0);
    }

    private static long size(Object object) {
        if (object instanceof Semaphore || object instanceof CountDownLatch) return Fields.number(object, "sync.state", 0);
        if (object instanceof BlockingQueue) return capacity(object);
        return object instanceof CyclicBarrier ? Fields.number(object, "parties", 1) : 1;
    }

    /** A queue with no field that bounds it counts as unbounded. {@code _maxCapacity} is Jetty's. */
    static long capacity(Object queue) {
        if (queue instanceof SynchronousQueue) return 0;
        if (queue instanceof ArrayBlockingQueue) return Fields.number(queue, "items", 0);
        return Fields.number(queue, "capacity", Fields.number(queue, "_maxCapacity", Integer.MAX_VALUE));
    }

    /** For an executor's own queue. */
    static void ignore(Recording recording, Object queue) {
        Instance known = recording.instances.get(queue);
        if (known != null && known.thing == null) return;
        recording.instances.remove(queue);
        recording.instances.put(queue, new Instance(queue, null, null, 0));
    }

    /** Null for an object that is not watched. One whose making was not seen is judged by its first caller. */
    private static Instance watched(Actor actor, Object object) {
        Instance instance = actor.recording.instances.get(object);
        if (instance == null && !(object instanceof CompletableFuture)) instance = meet(actor, object);
        return instance == null || instance.thing == null ? null : instance;
    }

    private static Instance meet(Actor actor, Object object) {
        Thing thing = null;
        long size = 0;
        String caller = Stacks.untrustedCaller(actor.recording);
        if (object.getClass().getName().equals("com.zaxxer.hikari.pool.HikariPool")) {
            Object config = Fields.get(object, "config");
            size = (Integer) Fields.get(config, "maxPoolSize");
            thing = actor.recording.thing("connections", (String) Fields.get(config, "poolName"), "", null, size);
        } else if (caller != null) {
            size = size(object);
            thing = thing(actor, object, null, caller, null, object instanceof Semaphore ? 0 : size);
        }
        synchronized (actor.recording.instances) {
            Instance instance = actor.recording.instances.get(object);
            if (instance != null) return instance;
            instance = new Instance(object, thing, null, size);
            if (thing != null) thing.countInstance();
            actor.recording.instances.put(object, instance);
            return instance;
        }
    }

    private static Thing use(Run run, Instance instance) {
        if (!instance.thing.is(Flag.FOREIGN) && !run.descendsFrom(instance.owner)) instance.thing.mark(Flag.FOREIGN);
        return instance.thing;
    }

    private static long permits(Object argument) {
        return argument instanceof Integer ? (Integer) argument : 1;
    }

    static void acquire(Actor actor, Object semaphore, Object argument, Verb verb) {
        Instance instance = watched(actor, semaphore);
        long permits = permits(argument);
        if (instance == null || permits <= 0) return;
        Run run = actor.opening(instance.thing);
        Thing thing = use(run, instance);
        if (instance.owner == null && semaphore instanceof Semaphore) thing.hasAtLeast(size(semaphore));
        if (thing.is(Flag.HANDED)) run.step(verb == Verb.ACQUIRE ? Verb.TAKE : Verb.TAKE_TIMED, thing, permits);
        else run.acquire(verb, thing, permits);
    }

    static void release(Actor actor, Object semaphore, Object argument) {
        Instance instance = watched(actor, semaphore);
        if (instance == null) return;
        Run run = actor.run();
        // Hikari's housekeeping, and a task that borrowed before the recording began, return what they never took.
        if (run.release(instance.thing) || instance.owner == null && !actor.isInTask()) return;
        use(run, instance).mark(Flag.HANDED);
        run.step(Verb.PUT, instance.thing, permits(argument));
    }

    static void put(Actor actor, Object queue, Verb verb, boolean mayBlock) {
        Instance instance = watched(actor, queue);
        if (instance == null) return;
        Run run = actor.run();
        Thing thing = use(run, instance);
        if (run.release(thing)) {
            thing.mark(Flag.RECYCLED);
            return;
        }
        if (!instance.isUsed && instance.owner == run.token() && run.open.isEmpty()) {
            thing.hasStock(++instance.stock);
        } else {
            thing.mark(Flag.HANDED);
            if (!mayBlock && instance.size < Integer.MAX_VALUE) thing.mark(Flag.INEXACT);
        }
        run.step(mayBlock ? verb : Verb.OFFER, thing, 1);
    }

    /** A queue that its maker filled may be a pool of resources, so what is taken from it counts as held. */
    static void take(Actor actor, Object queue, boolean timed) {
        Instance instance = watched(actor, queue);
        if (instance == null) return;
        Run run = actor.opening(instance.thing);
        Thing thing = use(run, instance);
        if (!instance.isUsed) instance.isUsed = true;
        if (instance.stock > 0 && !thing.is(Flag.HANDED)) run.acquire(timed ? Verb.ACQUIRE_TIMED : Verb.ACQUIRE, thing, 1);
        else run.step(timed ? Verb.TAKE_TIMED : Verb.TAKE, thing, 1);
    }

    /** How much a call that never blocks takes depends on timing. */
    static void poll(Actor actor, Object queue) {
        Instance instance = watched(actor, queue);
        if (instance != null) instance.thing.mark(Flag.INEXACT);
    }

    static void signal(Actor actor, Object object) {
        Instance instance = watched(actor, object);
        if (instance != null) actor.run().step(Verb.PUT, use(actor.run(), instance), 1);
    }

    static void await(Actor actor, Object object, boolean timed) {
        Instance instance = watched(actor, object);
        if (instance != null) await(actor.run(), instance, timed);
    }

    static void await(Run run, Instance instance, boolean timed) {
        if (instance.size > 0 || instance.owner == null) run.step(timed ? Verb.AWAIT_TIMED : Verb.AWAIT, use(run, instance), Math.max(1, instance.size));
    }
}
