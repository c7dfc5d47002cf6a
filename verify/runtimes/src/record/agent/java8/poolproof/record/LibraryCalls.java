package poolproof.record;

import poolproof.record.Libraries.Row;

/** Handles calls to the methods that the table of libraries names. What a library does inside such a call is not recorded. */
final class LibraryCalls {
    private LibraryCalls() {}

    /**
     * Takes one of a pool's permits. The permit is held until it is returned or, with {@code forTheCall}, until the call
     * ends.
     */
    static void borrow(ThreadState state, Object self, Object argument, HookSite site, boolean forTheCall) {
        Row row = site.row;
        Object pool = FieldPaths.follow(self, row.objectPath);
        if (state.run().suppressions > 0 || pool == null || !row.argumentClass.isEmpty() && !isA(argument, row.argumentClass)) return;
        ResourceInstance instance = state.recording.instances.get(pool);
        Resource permits = (instance != null ? instance : register(state.recording, pool, row)).resource;
        if (permits != null && permits.isUnfollowedWait) {
            state.run.step(Verb.BLOCK, permits, 1);
        } else if (permits != null) {
            state.runBefore(permits).acquire(row.timesOut ? Verb.ACQUIRE_TIMED : Verb.ACQUIRE, permits, 1);
            state.call.isRecorded = true;
            if (forTheCall) state.call.permit = permits;
        }
        state.call.suppress(state.run);
    }

    /** A borrowing call has thrown, so it took no permit. A call that is nested in another borrowing call never took one. */
    static void failToBorrow(ThreadState state) {
        if (state.call != null && state.call.isRecorded && state.run != null) state.run.acquired(false);
    }

    private static boolean isA(Object object, String className) {
        for (Class<?> type = object == null ? null : object.getClass(); type != null; type = type.getSuperclass()) {
            if (type.getName().equals(className)) return true;
        }
        return false;
    }

    private static ResourceInstance register(Recording recording, Object pool, Row row) {
        long size = row.size(pool);
        Object name = row.namePath.isEmpty() ? null : FieldPaths.follow(pool, row.namePath);
        synchronized (recording.instances) {
            ResourceInstance instance = recording.instances.get(pool);
            if (instance != null) return instance;
            Resource resource = null;
            if (size < 0) {
                resource = recording.resource("block", row.name + ", whose size could not be read", "", null, 0);
            } else if (size < Integer.MAX_VALUE) {
                resource = recording.resource("connections", name instanceof String ? (String) name : row.name, "", null, size);
                resource.note("library", row.name);
                resource.countInstance();
            }
            recording.instances.put(pool, instance = new ResourceInstance(pool, resource, null, size));
            return instance;
        }
    }

    static void giveBack(ThreadState state, Object self, Row row) {
        Object pool = FieldPaths.follow(self, row.objectPath);
        ResourceInstance instance = pool == null ? null : state.recording.instances.get(pool);
        if (state.run().suppressions == 0 && instance != null && instance.resource != null) Synchronizers.release(state, instance, 1);
        state.call.suppress(state.run);
    }

    /** The call runs the application's code while it holds a library's lock, as a cache does while it loads an entry. */
    static void holdLock(ThreadState state, Object self, HookSite site) {
        Object lock = FieldPaths.follow(self, site.row.objectPath);
        if (lock != null) Locks.holdForCall(state, lock, site);
    }

    static void submit(ThreadState state, Object self, Object task, Row row) {
        if (task == null) return;
        boolean isHandedOver = state.run().suppressions > 0;
        if (isHandedOver && submission(state) == null) return;
        Pool pool = poolOf(state, self, row);
        if (pool.isUnlimited) return;
        if (isHandedOver) handOver(state, pool);
        else Tasks.submitToLibrary(state, pool, task);
        state.call.submitsTo = pool;
    }

    /** Returns the innermost call in which the current task submits to a library's executor, or null. */
    static HookedCall submission(ThreadState state) {
        for (HookedCall call = state.call; call != null && call.task == state.task(); call = call.outer) if (call.submitsTo != null) return call;
        return null;
    }

    /** If a library's executor is taking a task, logs that the executor passes its work on to {@code base}. */
    static void handOver(ThreadState state, Pool base) {
        HookedCall call = submission(state);
        if (call != null && call.submitsTo != base) call.submitsTo.runsOn(base);
    }

    /** A library's worker loop begins a task. Over a direct executor, that loop runs inside the submitter's call. */
    static void beginTask(ThreadState state, Object task) {
        HookedCall call = enclosingSubmission(state);
        if (call == null) {
            Tasks.work(state, null, task);
            return;
        }
        call.endTask(state);
        call.submitsTo.runsOn(call.submitsTo);
        call.runsTask = true;
        Tasks.runLibraryTask(state, task);
    }

    /** A worker loop is between tasks. */
    static void endTask(ThreadState state) {
        HookedCall call = enclosingSubmission(state);
        if (call == null) state.becomeIdle();
        else call.endTask(state);
    }

    private static HookedCall enclosingSubmission(ThreadState state) {
        HookedCall call = state.call;
        while (call != null && call.submitsTo == null) call = call.outer;
        return call;
    }

    /** The executors that are made inside this call are the workers of one pool. */
    static void makeWorkers(ThreadState state, Object self, Row row) {
        state.call.workersPool = poolOf(state, self, row);
    }

    /** An event loop that belongs to no group is a pool of its own. */
    private static Pool poolOf(ThreadState state, Object self, Row row) {
        Object group = FieldPaths.follow(self, row.objectPath);
        return state.recording.pools.ofLibrary(state, group == null ? self : group, row, group == null);
    }
}
