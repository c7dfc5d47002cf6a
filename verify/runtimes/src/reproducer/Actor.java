/** One task or request, which interprets its steps. Only the thread that is currently running it changes its fields. */
final class Actor {
    /** The step that completes a callback wait when the task resumes. */
    private static final Service.Line RESUME = Service.Line.of("resume callback");

    final Service.Kind kind;
    /** The `acquire` steps whose permits this actor still holds, oldest first. */
    final List<Service.Line> held = new ArrayList<>();
    private final Service service;
    private final Director director;
    private final Map<String, Service.Signal> signals;
    private final Deque<Service.Line> steps;
    private final CompletableFuture<Void> result = new CompletableFuture<>();
    /** The subtasks that this actor has submitted and not yet waited for. */
    private final List<Pool.Job> children = new ArrayList<>();
    /** The subtasks that the latest wait applies to. */
    private List<Pool.Job> awaited = List.of();
    /** The `acquire` step that this actor is about to perform, or null. */
    private volatile Service.Line acquiring;
    private volatile boolean dropped;
    private long number;

    /** The exception that a failing task throws. */
    private static final class Failure extends Exception {
        private static final long serialVersionUID = 1;

        Failure(Exception cause) { super(null, cause, false, false); }
    }

    /** A call that blocks for at most {@code nanos}, and returns false if it timed out. */
    private interface Blocking {
        boolean call(long nanos) throws InterruptedException;
    }

    Actor(Service service, Service.Kind kind, Map<String, Service.Signal> inherited) {
        this.service = service;
        this.director = service.director;
        this.kind = kind;
        steps = new ArrayDeque<>(kind.steps());
        signals = kind.signals().isEmpty() ? inherited : new HashMap<>(inherited);
        kind.signals().forEach(line -> signals.put(line.object(), new Service.Signal(line)));
        service.unfinished.incrementAndGet();
    }

    /** Runs the remaining steps on the calling thread, until the actor ends or frees the thread. */
    void proceed() {
        Deque<Actor> stack = ServiceThread.current().stack;
        stack.addLast(this);
        Exception thrown = null;
        try {
            while (!steps.isEmpty()) {
                if (!perform(steps.pop())) return;
            }
        } catch (Failure | RejectedExecutionException e) {
            thrown = e;
        }
        for (int i = held.size() - 1; i >= 0; i--) {
            if (thrown == null || !held.get(i).has("no-finally")) release(i);
        }
        director.gate();
        director.note(() -> "end " + this);
        stack.removeLast();
        service.ended.increment();
        service.unfinished.decrementAndGet();
        if (thrown == null) {
            result.complete(null);
        } else {
            service.failed.increment();
            result.completeExceptionally(thrown);
        }
    }

    /**
     * Performs one step. Returns false if the actor has freed its thread, in which case another thread may already run
     * it.
     */
    private boolean perform(Service.Line step) throws Failure {
        if (step.verb().equals("release")) {
            release(held.stream().map(Service.Line::object).toList().lastIndexOf(step.object()));
            return true;
        }
        acquiring = step.verb().equals("acquire") ? step : null;
        director.gate();
        switch (step.verb()) {
            case "submit" -> submit(step);
            case "resubmit" -> { return resubmit(step.object()); }
            case "wait" -> { return await(step); }
            case "resume" -> join(RESUME);
            case "acquire", "put", "take", "await" -> { return pass(step); }
            case "await_termination" -> terminate(step);
            case "either" -> {
                int branch = (int) director.number(0, step.branches().size() - 1);
                director.note(() -> "branch " + this + " " + branch);
                List<Service.Line> chosen = step.branches().get(branch);
                for (int i = chosen.size() - 1; i >= 0; i--) steps.push(chosen.get(i));
            }
            case "fail" -> {
                director.note(() -> "fail " + this);
                throw new Failure(null);
            }
            case "shutdown" -> {
                director.note(() -> "shutdown " + this + " " + step.object());
                service.pools.get(step.object()).shutdown(step.has("now"));
            }
            case "blocks_on" -> director.note(() -> "unblocked " + this);
            default -> throw new IllegalArgumentException(step.verb());
        }
        return true;
    }

    private void submit(Service.Line step) {
        boolean isRange = step.has("most");
        long count = isRange ? director.number(step.number("count"), step.number("most")) : step.number("count");
        if (isRange) director.note(() -> "count " + this + " " + count);
        for (long made = 0; made < count; made++) {
            if (isRange || made > 0) director.gate();
            Service.Kind task = service.kinds.get(step.object());
            int lane = route(task.pool());
            Pool.Job job = new Pool.Job(new Actor(service, task, signals), false);
            director.note(() -> "submit " + this + " " + job + " " + job.outcome());
            try {
                task.pool().submit(job, lane);
                children.add(job);
            } catch (RejectedExecutionException e) {
                director.note(() -> "submit " + this + " " + job + (step.has("catch") ? " caught" : " rejected"));
                service.unfinished.decrementAndGet();
                if (!step.has("catch")) throw e;
            }
        }
    }

    /**
     * Submits the actor's remaining steps to a pool. Returns true if they continue on this thread, as under
     * caller-runs.
     */
    private boolean resubmit(String name) {
        Pool pool = service.pools.get(name);
        int lane = route(pool);
        Pool.Job job = new Pool.Job(this, true);
        director.note(() -> "resubmit " + this + " " + job.outcome());
        try {
            pool.submit(job, lane);
        } catch (RejectedExecutionException e) {
            director.note(() -> "resubmit " + this + " rejected");
            throw e;
        }
        if (!job.ranInCaller()) ServiceThread.current().stack.removeLast();
        return job.ranInCaller();
    }

    /**
     * Chooses the queue in a pool that has one for each worker. If those queues are bounded, the choice is a separate
     * step.
     */
    private int route(Pool pool) {
        int lane = pool.anyLane();
        if (pool.keys.has("lanes") && !pool.keys.has("unbounded")) {
            director.note(() -> "branch " + this + " " + lane);
            director.gate();
        }
        return lane;
    }

    private boolean await(Service.Line step) throws Failure {
        Predicate<Pool.Job> covers = job -> !step.has("for") || job.actor.kind.name().equals(step.options().get("for"));
        awaited = children.stream().filter(covers).toList();
        children.removeIf(covers);
        if (step.object().equals("callback") && !givesUpOnAFailure() && unfinishedChildren().findAny().isPresent()) {
            suspend();
            return false;
        }
        join(step.object().equals("callback") ? RESUME : step);
        return true;
    }

    private boolean givesUpOnAFailure() {
        return awaited.stream().anyMatch(job -> job.actor.result.isCompletedExceptionally()) && director.chooses("failed-child");
    }

    /**
     * Frees the thread. The last subtask to end resumes this actor, as with `allOf`; a failed subtask may do so
     * earlier.
     */
    private void suspend() {
        director.note(() -> "suspend " + this);
        ServiceThread.current().stack.removeLast();
        service.suspended.add(this);
        steps.push(RESUME);
        CompletableFuture<Void> ready = new CompletableFuture<>();
        List<Actor> unfinished = unfinishedChildren().toList();
        // Count this thread as well, because every subtask may end before the callbacks are registered.
        AtomicLong left = new AtomicLong(unfinished.size() + 1);
        for (Actor child : unfinished) {
            child.result.whenComplete((value, thrown) -> {
                if (left.decrementAndGet() == 0 || thrown != null && director.chooses("resumes")) ready.complete(null);
            });
        }
        if (left.decrementAndGet() == 0) ready.complete(null);
        ready.thenRun(() -> {
            service.suspended.remove(this);
            proceed();
        }).exceptionally(ServiceThread::crash);
    }

    /**
     * Calls `get` on each awaited subtask. If that throws, the director decides whether the actor catches the
     * exception.
     */
    private void join(Service.Line step) throws Failure {
        ServiceThread thread = ServiceThread.current();
        String how = step.object();
        // A ForkJoinPool's join may run any queued task, but only the waiter's own subtasks are guaranteed to run.
        if (how.equals("steal")) how = thread.workers == null ? "get" : thread.workers.pool().keys.has("fork-join") ? "help-any" : how;
        boolean isCallback = step == RESUME;
        try {
            if (director.chooses("failed-child")) throwChildsFailure();
            if (!isCallback) checkInterrupt(false);
            for (Pool.Job job : awaited) {
                CompletableFuture<Void> child = job.actor.result;
                while (!child.isDone()) {
                    if (isCallback || director.chooses("failed-child")) throwChildsFailure();
                    if (runsAnother(how, job)) {
                        director.gate();
                        if (director.chooses("failed-child")) throwChildsFailure();
                        checkInterrupt(false);
                    } else if (how.equals("steal")) {
                        checkInterrupt(step.has("interruptible"));
                        thread.backOff(this::need);
                    } else {
                        block(step, this::need, nanos -> hasEnded(child, nanos));
                    }
                }
            }
        } catch (ExecutionException | InterruptedException | TimeoutException e) {
            giveUp(e, false);
            return;
        } finally {
            thread.unblocked();
        }
        try {
            director.note(() -> "waited " + this);
            if (director.chooses("fails")) throwChildsFailure();
        } catch (ExecutionException | InterruptedException e) {
            director.note(() -> "fail " + this);
            throw new Failure(e);
        }
    }

    private static boolean hasEnded(Future<Void> child, long nanos) throws InterruptedException {
        try {
            if (nanos == Director.FOREVER) child.get();
            else child.get(nanos, TimeUnit.NANOSECONDS);
        } catch (ExecutionException e) {
            // The director decides later whether a subtask's failure ends the wait.
        } catch (TimeoutException e) {
            return false;
        }
        return true;
    }

    private void throwChildsFailure() throws ExecutionException, InterruptedException {
        for (Pool.Job job : awaited) {
            if (job.actor.result.isCompletedExceptionally()) job.actor.result.get();
        }
    }

    /** If this kind of wait runs queued tasks and a suitable task is queued, runs that task and returns true. */
    private boolean runsAnother(String how, Pool.Job oldest) {
        ServiceThread thread = ServiceThread.current();
        Predicate<Pool.Job> isChosen = job -> director.chooses(job.toString());
        Predicate<Pool.Job> isAtHome = job -> job.actor.kind.pool() == kind.pool();
        Stream<Pool.Job> candidates = director.chooses("steal")
            ? service.pools.values().stream().flatMap(Pool::queued).filter(isChosen)
            : switch (how) {
                case "help" -> Stream.of(oldest).filter(isAtHome);
                case "help-any" -> Stream.concat(awaited.stream().filter(isChosen), awaited.stream()).filter(isAtHome);
                case "steal" -> Stream.ofNullable((Pool.Job) thread.workers.getQueue().peek())
                    .filter(job -> !thread.workers.pool().hasMissedWakeUp);
                default -> Stream.empty();
            };
        Optional<Pool.Job> taken = candidates.filter(Pool.Job::unqueue).findFirst();
        taken.ifPresent(job -> {
            director.note(() -> "run " + this + " " + job);
            thread.unblocked();
            job.run();
        });
        return taken.isPresent();
    }

    /**
     * Performs an `acquire`, `put`, `take` or `await`. Returns false if the actor has freed its thread to wait
     * elsewhere.
     */
    private boolean pass(Service.Line step) throws Failure {
        String verb = step.verb(), name = step.object();
        long count = step.number("count");
        Blocking once = switch (verb) {
            case "acquire" -> nanos -> acquire(service.permits.get(name), step.size("count"), nanos);
            case "put" -> nanos -> signals.get(name).pass(0, 1, nanos);
            case "take" -> nanos -> signals.get(name).pass(1, -1, nanos);
            default -> nanos -> signals.get(name).pass(count, 0, nanos);
        };
        boolean repeats = verb.equals("put") || verb.equals("take");
        try {
            for (long left = repeats ? count : 1; left > 0; left--) {
                if (repeats && left < count) director.gate();
                checkInterrupt(false);
                if (!step.has("suspend")) {
                    block(step, () -> "waits to " + verb + " " + name, once);
                } else if (director.chooses("leaves") || !call(step, once, 0)) {
                    return waitElsewhere(step, repeats ? left : count);
                }
                director.note(() -> verb + " " + this + " " + name);
            }
            if (verb.equals("acquire")) held.add(step);
        } catch (InterruptedException | TimeoutException e) {
            giveUp(e, verb.equals("acquire"));
        }
        acquiring = null;
        return true;
    }

    private boolean acquire(Semaphore semaphore, int count, long nanos) throws InterruptedException {
        if (nanos == Director.FOREVER) {
            semaphore.acquire(count);
            return true;
        }
        // A thread that is held at its gate has not joined the semaphore's queue yet, but the trace may have it first
        // there.
        return !(director.chooses("time-out") && isBehindAnother(semaphore))
            && semaphore.tryAcquire(count, nanos, TimeUnit.NANOSECONDS);
    }

    private boolean isBehindAnother(Semaphore semaphore) {
        return service.threads.values().stream().map(thread -> thread.stack.peekLast()).filter(Objects::nonNull)
            .map(actor -> actor.acquiring).filter(Objects::nonNull)
            .anyMatch(it -> service.permits.get(it.object()) == semaphore && it.size("count") > semaphore.availablePermits());
    }

    /**
     * Implements `suspend`: the wait moves to a thread of an unlimited pool, and the actor then rejoins its own pool.
     */
    private boolean waitElsewhere(Service.Line step, long count) {
        Map<String, String> options = new HashMap<>(step.options());
        String elsewhere = options.remove("suspend");
        options.put("count", Long.toString(count));
        steps.push(Service.Line.of("resubmit " + kind.pool().name));
        steps.push(new Service.Line(step.verb(), step.object(), options, List.of()));
        acquiring = null;
        return resubmit(elsewhere);
    }

    private void release(int index) {
        acquiring = null;
        director.gate();
        Service.Line acquire = held.remove(index);
        director.note(() -> "release " + this + " " + acquire.object());
        service.permits.get(acquire.object()).release(acquire.size("count"));
    }

    private void terminate(Service.Line step) throws Failure {
        Pool pool = service.pools.get(step.object());
        try {
            checkInterrupt(false);
            block(step, () -> (pool.lanes.stream().allMatch(Pool.JdkExecutor::isTerminated) ? "has seen" : "waits for")
                + " the termination of " + pool.name, pool::awaitTermination);
            director.note(() -> "terminated " + this + " " + pool.name);
        } catch (InterruptedException | TimeoutException e) {
            giveUp(e, false);
        }
    }

    /**
     * Makes a blocking call with the step's time-out and interrupt rules. A ForkJoinPool may start a spare worker
     * meanwhile.
     */
    private void block(Service.Line step, Supplier<String> need, Blocking call) throws InterruptedException, TimeoutException {
        Pool.JdkExecutor workers = ServiceThread.current().workers;
        boolean getsSpare = step.has("spare") && director.startsSpares() && workers != null
            && workers.pool().keys.has("fork-join") && !workers.pool().keys.has("lanes");
        if (getsSpare) workers.pool().replaceBlocked(1);
        ServiceThread.current().need = need;
        try {
            if (step.has("interruptible") && ServiceThread.current().wasInterrupted()) {
                if (!call(step, call, 0)) throw new InterruptedException();
            } else if (!call(step, call, step.has("timeout") ? director.timeoutNanos() : Director.FOREVER)) {
                throw new TimeoutException();
            }
        } finally {
            ServiceThread.current().unblocked();
            if (getsSpare) workers.pool().replaceBlocked(-1);
        }
    }

    /** Makes a call, and repeats it after an interrupt that the step ignores, as `join` and `lock` do. */
    private boolean call(Service.Line step, Blocking call, long nanos) throws InterruptedException {
        while (true) {
            try {
                return call.call(nanos);
            } catch (InterruptedException e) {
                Thread.currentThread().interrupt();
                checkInterrupt(step.has("interruptible"));
            }
        }
    }

    private void checkInterrupt(boolean mustThrow) throws InterruptedException {
        if (ServiceThread.current().wasInterrupted() && (mustThrow || director.chooses("interrupt"))) throw new InterruptedException();
    }

    private void giveUp(Exception e, boolean mustFail) throws Failure {
        if (e instanceof TimeoutException) service.timeOuts.increment();
        boolean fails = mustFail || director.chooses("fails");
        director.note(() -> "give-up " + this + " " + e.getClass().getSimpleName() + (fails ? " thrown" : " caught"));
        if (fails) throw new Failure(e);
    }

    void drop() {
        dropped = true;
        service.unfinished.decrementAndGet();
    }

    private Stream<Actor> unfinishedChildren() {
        return awaited.stream().map(job -> job.actor).filter(child -> !child.result.isDone());
    }

    String need() {
        return unfinishedChildren().map(child -> child + (child.dropped ? "(dropped)" : ""))
            .collect(Collectors.joining(" ", "waits for ", ""));
    }

    /** An actor is numbered when it is first mentioned, which matches the numbering in a trace. */
    @Override public synchronized String toString() {
        if (number == 0) number = kind.made().incrementAndGet();
        return kind.name() + "#" + number;
    }
}
