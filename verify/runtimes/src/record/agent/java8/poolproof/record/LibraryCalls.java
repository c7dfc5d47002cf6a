package poolproof.record;

import poolproof.record.Libraries.Row;

/** Handles the calls that the table of libraries names. Whatever a library does inside such a call is left out. */
final class LibraryCalls {
    private LibraryCalls() {}

    /** Takes one of a pool's permits, until it is returned or, if {@code forTheCall}, until the call ends. */
    static void borrow(Actor actor, Object self, Object argument, Site site, boolean forTheCall) {
        Row row = site.row;
        Object pool = FieldPaths.follow(self, row.objectPath);
        if (actor.run().hushed > 0 || pool == null || !row.argumentClass.isEmpty() && !isA(argument, row.argumentClass)) return;
        Instance instance = actor.recording.instances.get(pool);
        Resource permits = (instance != null ? instance : meet(actor.recording, pool, row)).resource;
        if (permits != null && permits.isUnfollowedWait) {
            actor.run.step(Verb.BLOCK, permits, 1);
        } else if (permits != null) {
            actor.opening(permits).acquire(row.timesOut ? Verb.ACQUIRE_TIMED : Verb.ACQUIRE, permits, 1);
            actor.call.isRecorded = true;
            if (forTheCall) actor.call.permit = permits;
        }
        actor.call.hush(actor.run);
    }

    /** A borrowing call has thrown. One that is nested in another took nothing. */
    static void failToBorrow(Actor actor) {
        if (actor.call != null && actor.call.isRecorded && actor.run != null) actor.run.acquired(false);
    }

    private static boolean isA(Object object, String className) {
        for (Class<?> type = object == null ? null : object.getClass(); type != null; type = type.getSuperclass()) {
            if (type.getName().equals(className)) return true;
        }
        return false;
    }

    private static Instance meet(Recording recording, Object pool, Row row) {
        long size = row.size(pool);
        Object name = row.namePath.isEmpty() ? null : FieldPaths.follow(pool, row.namePath);
        synchronized (recording.instances) {
            Instance instance = recording.instances.get(pool);
            if (instance != null) return instance;
            Resource resource = null;
            if (size < 0) {
                resource = recording.resource("block", row.name + ", whose size could not be read", "", null, 0);
            } else if (size < Integer.MAX_VALUE) {
                resource = recording.resource("connections", name instanceof String ? (String) name : row.name, "", null, size);
                resource.note("library", row.name);
                resource.countInstance();
            }
            recording.instances.put(pool, instance = new Instance(pool, resource, null, size));
            return instance;
        }
    }

    static void giveBack(Actor actor, Object self, Row row) {
        Object pool = FieldPaths.follow(self, row.objectPath);
        Instance instance = pool == null ? null : actor.recording.instances.get(pool);
        if (actor.run().hushed == 0 && instance != null && instance.resource != null) Counters.release(actor, instance, 1);
        actor.call.hush(actor.run);
    }

    /** The call runs the application's code under a lock of the library's, as a cache does while it loads an entry. */
    static void holdLock(Actor actor, Object self, Site site) {
        Object lock = FieldPaths.follow(self, site.row.objectPath);
        if (lock != null) Locks.holdForCall(actor, lock, site);
    }

    static void submit(Actor actor, Object self, Object task, Row row) {
        if (task == null) return;
        boolean isHandedOver = actor.run().hushed > 0;
        if (isHandedOver && submission(actor) == null) return;
        Pool pool = poolOf(actor, self, row);
        if (pool.isUnlimited) return;
        if (isHandedOver) handOver(actor, pool);
        else Tasks.place(actor, pool, task);
        actor.call.submitsTo = pool;
    }

    /** The innermost call in which the current task submits to a library's executor, or null. */
    static Call submission(Actor actor) {
        for (Call call = actor.call; call != null && call.task == actor.task(); call = call.outer) if (call.submitsTo != null) return call;
        return null;
    }

    /** If a library's executor is taking a task, logs that the executor passes its work on to {@code base}. */
    static void handOver(Actor actor, Pool base) {
        Call call = submission(actor);
        if (call != null && call.submitsTo != base) call.submitsTo.runsOn(base);
    }

    /** A library's worker loop begins a task. Over a direct executor, that loop runs inside the submitter's call. */
    static void beginTask(Actor actor, Object task) {
        Call call = enclosingSubmission(actor);
        if (call == null) {
            Tasks.work(actor, null, task);
            return;
        }
        call.endTask(actor);
        call.submitsTo.runsOn(call.submitsTo);
        call.runsTask = true;
        Tasks.runPlaced(actor, task);
    }

    /** A worker loop is between tasks. */
    static void endTask(Actor actor) {
        Call call = enclosingSubmission(actor);
        if (call == null) actor.rest();
        else call.endTask(actor);
    }

    private static Call enclosingSubmission(Actor actor) {
        Call call = actor.call;
        while (call != null && call.submitsTo == null) call = call.outer;
        return call;
    }

    /** The executors that are made inside this call are the workers of one pool. */
    static void makeWorkers(Actor actor, Object self, Row row) {
        actor.call.owner = poolOf(actor, self, row);
    }

    /** An event loop that belongs to no group stands for itself. */
    private static Pool poolOf(Actor actor, Object self, Row row) {
        Object group = FieldPaths.follow(self, row.objectPath);
        return actor.recording.pools.ofLibrary(actor, group == null ? self : group, row, group == null);
    }
}
