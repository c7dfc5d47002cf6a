package poolproof.record;

import java.util.concurrent.CountedCompleter;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.ForkJoinTask;
import java.util.concurrent.Future;
import java.util.concurrent.ScheduledFuture;
import poolproof.shared.Fields;

/** Follows a task from its submission to the thread that runs it. */
final class Tasks {
    private Tasks() {}

    static void submit(Actor actor, Object executor, Object task) {
        if (task == null) return;
        Object body = Body.innermost(task);
        if (LibraryCalls.submission(actor) != null && !Body.of(body).isInternal) LibraryCalls.handOver(actor, actor.recording.pools.of(executor));
        if (carriesPlacedTask(actor.recording, task, task)) return;
        if (body instanceof Stage) ((Stage) body).runsOn(actor, actor.recording.pools.of(executor));
        if (body instanceof Stage || Body.of(body).isInternal || actor.run != null && actor.run.hushed > 0) return;
        Pool pool = actor.recording.pools.of(executor);
        if (isPeriodic(task)) {
            actor.recording.timer.child(pool, body.getClass()).countAlive(1);
            return;
        }
        // A ForkJoinPool's entries call each other.
        Ticket last = actor.run == null ? null : actor.run.lastSubmitted;
        if (executor instanceof ForkJoinPool && last != null && last.get() == task && !last.isAwaited) return;
        submit(actor, pool, task, task, body);
    }

    /** Submits a task to a pool that hands it on to some executor or thread, and leaves out how the pool does that. */
    static void place(Actor actor, Pool pool, Object task) {
        Object body = Body.innermost(task);
        actor.recording.hasPlacedTasks = true;
        if (body instanceof Stage) ((Stage) body).runsOn(actor, pool);
        else if (!Body.of(body).isInternal) submit(actor, pool, task, task, body).isPlaced = true;
        actor.call.hush(actor.run());
    }

    /** With two processors or fewer, CompletableFuture starts a thread for each task. With more, it uses the common pool. */
    static void submitToCommonPool(Actor actor, Object task) {
        if (task != null && actor.run().hushed == 0) place(actor, actor.recording.pools.of(ForkJoinPool.commonPool()), task);
    }

    /** Whether a task is or wraps a placed one. If so, whoever begins {@code key} begins the placed task. */
    private static boolean carriesPlacedTask(Recording recording, Object key, Object task) {
        for (int depth = 0; recording.hasPlacedTasks && task != null; task = Body.of(task).inner(task, depth++)) {
            Ticket placed = recording.pending.get(task);
            if (placed == null || !placed.isPlaced) continue;
            if (task == key) return true;
            Ticket carrier = new Ticket(key, Ticket.NOTHING, false);
            carrier.original = placed;
            recording.pending.put(key, carrier);
            return true;
        }
        return false;
    }

    /** The ticket of a task or thread that begins, or null. */
    static Ticket take(Recording recording, Object key) {
        Ticket ticket = recording.pending.remove(key);
        if (ticket == null || ticket.original == null) return ticket;
        recording.pending.removeEntry(ticket.original);
        return ticket.original;
    }

    /** Like {@link #take}, for a task that a library may have wrapped. */
    private static Ticket takeWrapped(Recording recording, Object task) {
        Ticket ticket = null;
        for (int depth = 0; ticket == null && task != null; task = Body.of(task).inner(task, depth++)) ticket = take(recording, task);
        return ticket;
    }

    /** A library's worker runs a task inside a call. */
    static void runPlaced(Actor actor, Object task) {
        Ticket ticket = takeWrapped(actor.recording, task);
        if (ticket != null && ticket.kind.pool.workersServe) actor.serveFor(ticket.kind.pool);
        actor.enter();
        if (ticket != null) actor.begin(ticket);
    }

    private static boolean isPeriodic(Object task) {
        for (int depth = 0; task instanceof ScheduledFuture; task = Body.of(task).inner(task, depth++)) {
            // The second is the name in a ForkJoinPool's task.
            if (FieldPaths.number(task, "period", 0) != 0 || FieldPaths.number(task, "nextDelay", 0) != 0) return true;
        }
        return false;
    }

    static void fork(Actor actor, Object task) {
        submit(actor, ForkJoinTask.inForkJoinPool() ? ForkJoinTask.getPool() : ForkJoinPool.commonPool(), task);
    }

    /** Whoever runs it will know it by {@code key}. */
    private static Ticket submit(Actor actor, Pool pool, Object key, Object task, Object body) {
        Object name = actor.asyncMethod == null ? body.getClass() : actor.asyncMethod;
        actor.asyncMethod = null;
        if (actor.run().hushed > 0) return null;
        Kind kind = actor.run.kind.child(pool, name);
        Run run = actor.opening(kind);
        run.submit(kind);
        Ticket ticket = run.lastSubmitted = new Ticket(key, kind, run);
        ticket.number = run.submissions++;
        if (run.kind.hasBody(name) && isPassedOn(run, task)) {
            run.followsChildren = true;
            kind.mark(LogEntry.Flag.AWAITED);
        }
        if (key instanceof Future || key instanceof Thread) run.keep(ticket);
        for (int depth = 0; task != null; depth++) {
            Body wrapper = Body.of(task);
            Object future = wrapper.completes(task);
            if (future == null && task != key && task instanceof Future) future = task;
            if (future != null) run.keep(new Ticket(future, new Ticket[] {ticket}, false));
            task = task == body ? null : wrapper.inner(task, depth);
        }
        if (kind.delaysLeft > 0) {
            kind.delaysLeft--;
            ticket.submitter = actor;
            run.delay(ticket);
        }
        actor.recording.pending.put(key, ticket);
        return ticket;
    }

    /** Whether a run was only a wrapper that hands its future on to another executor. */
    private static boolean isPassedOn(Run run, Object task) {
        for (int depth = 0; task != null; task = Body.of(task).inner(task, depth++)) {
            Object completed = Body.of(task).completes(task), future = completed == null ? task : completed;
            if (future instanceof Future && run.find(future) != null) return true;
        }
        return false;
    }

    /** A thread is a task if a task starts it or it completes a future. Any other is a client. */
    static void startThread(Actor actor, Object thread, boolean byApplication) {
        if (!(thread instanceof Thread) || Threads.isVirtual(thread) || actor.recording.pending.get(thread) != null) return;
        Object task = Threads.task(thread);
        if (task == null) task = thread;
        if (carriesPlacedTask(actor.recording, thread, task) || actor.run != null && actor.run.hushed > 0) return;
        Object body = Body.innermost(task);
        if (body instanceof Stage) ((Stage) body).runsOn(actor, actor.recording.pools.threads());
        if (body instanceof Stage || Body.of(body).isInternal) return;
        boolean isTask = byApplication && actor.isInTask() || task.getClass().getName().contains("ThreadPerTaskExecutor");
        Object layer = task;
        for (int depth = 0; layer != null; layer = Body.of(layer).inner(layer, depth++)) isTask |= layer instanceof Future;
        if (isTask || actor.asyncMethod != null) submit(actor, actor.recording.pools.threads(), thread, task, body);
    }

    static void startVirtualThread(Actor actor, Object thread, Object task) {
        Pool pool = actor.recording.pools.virtualThreads(thread);
        LibraryCalls.handOver(actor, pool);
        if (carriesPlacedTask(actor.recording, thread, task)) return;
        Object body = Body.innermost(task);
        if (body instanceof Stage) ((Stage) body).runsOn(actor, pool);
        else submit(actor, pool, thread, task, body);
    }

    /** HttpClient's answer is I/O, and then a task on the client's executor. */
    static void sendHttp(Actor actor, Object client, Object future) {
        Run run = actor.run();
        Pool pool = actor.recording.pools.behind(Fields.get(Fields.get(client, "delegatingExecutor"), "delegate"), 3);
        if (pool == null || future == null) return;
        Kind kind = run.kind.child(pool, client.getClass());
        run.submit(kind);
        run.keep(new Ticket(future, kind, run));
        actor.enter();
        actor.begin(kind, run);
        actor.leave();
    }

    /** A worker begins a task. The executor is null for a library's own worker loop. */
    static void work(Actor actor, Object executor, Object task) {
        // A library may hand its worker the first task inside a wrapper, and then that task has begun already.
        if (task == null || executor == null && hasBegun(actor.run, task)) return;
        actor.rest();
        Ticket placed = executor == null ? takeWrapped(actor.recording, task) : null;
        if (placed != null) actor.begin(placed);
        else begin(actor, executor, task);
    }

    private static boolean hasBegun(Run run, Object task) {
        if (run == null || run.ticket == null) return false;
        for (int depth = 0; task != null; task = Body.of(task).inner(task, depth++)) if (run.ticket.get() == task) return true;
        return false;
    }

    /** A task runs inside a call: Jetty's runJob, or a policy that runs it in the caller. */
    static void run(Actor actor, Object self, Object task) {
        actor.enter();
        begin(actor, self.getClass().getName().endsWith("Policy") ? null : self, task);
    }

    static void runForked(Actor actor, Object task) {
        actor.enter();
        // Inside another task, one that nobody submitted is a plain call, which a join then finds done.
        Run run = begin(actor, actor.isInTask() ? null : ForkJoinTask.getPool(), task);
        if (run != null) run.followsChildren = task instanceof CountedCompleter;
        else if (!Body.of(task).isInternal) actor.run().keep(new Ticket(task, Ticket.NOTHING, false));
    }

    /** Jetty serves many requests within one job of its pool. */
    static void serve(Actor actor, Object server) {
        actor.enter();
        Pool pool = actor.recording.pools.behind(Fields.get(server, "_threadPool"), 3);
        if (pool == null && actor.isInTask()) pool = actor.run.kind.pool;
        if (pool == null) return;
        pool.nameAfterThisThread();
        if (actor.nextRequest != null) actor.begin(actor.nextRequest);
        else actor.begin(actor.recording.outside.child(pool, server.getClass()), null);
        actor.nextRequest = null;
    }

    /** The executor is given where this thread is its worker. */
    private static Run begin(Actor actor, Object executor, Object task) {
        Recording recording = actor.recording;
        Ticket ticket = take(recording, task);
        if (ticket != null) {
            if (executor != null) ticket.kind.pool.nameAfterThisThread();
            return actor.begin(ticket);
        }
        if (executor == null) return null;
        Object body = Body.innermost(task);
        if (Body.of(body).isInternal) return null;
        Pool pool = recording.pools.of(executor);
        pool.nameAfterThisThread();
        if (body instanceof Stage) return null;
        return actor.begin((isPeriodic(task) ? recording.timer : recording.outside).child(pool, body.getClass()), null);
    }
}
