/** One of the scenario's pools: a ThreadPoolExecutor, or with `lanes` one for each worker. */
final class Pool {
    final String name;
    final Service.Line keys;
    final List<Workers> lanes = new ArrayList<>();
    /** The trace ends with a lost wake-up, so no idle worker looks at the queue again. */
    volatile boolean hasMissedWakeUp;
    private int blockedWithSpare;
    private final Service service;
    private final Director director;
    /** An `atomic` pool admits tasks, retires workers and closes under this lock. */
    private final ReentrantLock admission = new ReentrantLock();
    private final AtomicLong started = new AtomicLong();

    /** One submission of a task, or of the rest of it. */
    static final class Job implements Runnable {
        final Actor actor;
        private final Lane submitter = Lane.current();
        private final boolean isRest;
        /** Where it began to run, unless that was in the caller. */
        private volatile Lane worker;
        private volatile boolean ranInCaller, dropped;
        private volatile Workers queuedIn;
        private boolean inPolicy, mustQueue;
        private int attempts;

        Job(Actor actor, boolean isRest) {
            this.actor = actor;
            this.isRest = isRest;
        }

        @Override public void run() {
            if (submitter == Lane.current() && inPolicy) ranInCaller = true;
            else worker = Lane.current();
            // The rest of a task that runs in the caller just goes on.
            if (!ranInCaller || !isRest) actor.proceed();
        }

        boolean ranInCaller() { return ranInCaller; }

        /** Takes it out of its queue, if it is still there. */
        boolean unqueue() { return queuedIn != null && queuedIn.remove(this); }

        private void drop() {
            dropped = true;
            actor.drop();
        }

        String outcome() {
            if (dropped) return "dropped";
            if (ranInCaller) return "ran-in-caller";
            return worker == null ? "queued" : "started " + worker.getName();
        }

        @Override public String toString() { return actor.toString(); }
    }

    Pool(Service service, Service.Line keys) {
        this.service = service;
        this.director = service.director;
        this.name = keys.object();
        this.keys = keys;
        if (keys.has("lanes")) {
            IntStream.range(0, keys.size("core")).forEach(lane -> lanes.add(new Workers(1, 1)));
            lanes.forEach(Workers::prestartCoreThread);
        } else {
            lanes.add(new Workers(keys.size("core"), keys.size("max")));
        }
    }

    /** Throws RejectedExecutionException, except that under `block` it tries until the pool closes. */
    void submit(Job job, int lane) {
        Lane thread = Lane.current();
        Workers workers = lanes.get(lane);
        for (boolean isFirst = true; ; isFirst = false) {
            try {
                workers.execute(job);
                break;
            } catch (RejectedExecutionException e) {
                if (!keys.options().get("policy").equals("block") || workers.isShutdown()) {
                    thread.unblocked();
                    throw e;
                }
                // `queue.put` would skip the admission rules.
                if (!isFirst) thread.backOff(() -> "retries a submit of " + job.actor.kind.name());
            }
        }
        thread.unblocked();
    }

    int anyLane() { return keys.has("lanes") ? (int) director.number(0, lanes.size() - 1) : 0; }

    void shutdown(boolean now) {
        lock();
        for (Workers workers : lanes) {
            if (now) workers.shutdownNow().forEach(job -> ((Job) job).drop());
            else workers.shutdown();
        }
        unlock();
    }

    boolean awaitTermination(long nanos) throws InterruptedException {
        for (Workers workers : lanes) {
            if (!workers.awaitTermination(nanos, TimeUnit.NANOSECONDS)) return false;
        }
        return true;
    }

    Stream<Job> queued() { return lanes.stream().flatMap(workers -> workers.getQueue().stream()).map(Job.class::cast); }

    /** Starts an idle worker: a core worker, or else a spare. */
    void startIdle() {
        Workers workers = lanes.get(0);
        if (workers.prestartCoreThread()) return;
        int core = workers.getCorePoolSize(), size = workers.getPoolSize() + 1;
        workers.setMaximumPoolSize(Math.max(size, workers.getMaximumPoolSize()));
        workers.setCorePoolSize(size);
        workers.prestartCoreThread();
        workers.setCorePoolSize(core);
    }

    /** Counts a worker that begins (1) or ends (-1) a wait for which a ForkJoinPool starts a spare. */
    synchronized void replaceBlocked(int change) {
        blockedWithSpare += change;
        int core = keys.size("core"), most = keys.size("max") > core ? keys.size("max") : Integer.MAX_VALUE;
        int size = Math.min(most, Math.max(core, blockedWithSpare + 1));
        Workers workers = lanes.get(0);
        workers.setMaximumPoolSize(Math.max(size, workers.getMaximumPoolSize()));
        workers.setCorePoolSize(size);
    }

    private void lock() {
        if (keys.has("atomic") && !admission.isHeldByCurrentThread()) admission.lock();
    }

    private void unlock() {
        if (admission.isHeldByCurrentThread()) admission.unlock();
    }

    /** The JDK's pool and policy. The overrides watch it, and delay its threads. */
    final class Workers extends ThreadPoolExecutor {
        /** Tasks that are queued or on a worker. */
        private final AtomicLong load = new AtomicLong();
        private final RejectedExecutionHandler policy = switch (keys.options().get("policy")) {
            case "caller-runs" -> new CallerRunsPolicy();
            case "discard" -> new DiscardPolicy();
            case "discard-oldest" -> new DiscardOldestPolicy();
            default -> new AbortPolicy();
        };

        Workers(int core, int max) {
            super(core, max, 1, TimeUnit.DAYS, new Backlog());
            ((Backlog) getQueue()).workers = this;
            allowCoreThreadTimeOut(keys.has("core-times-out"));
            setRejectedExecutionHandler((job, pool) -> refuse((Job) job));
            setThreadFactory(this::newWorker);
        }

        Pool pool() { return Pool.this; }

        @Override public void execute(Runnable task) {
            Job job = (Job) task;
            if (job.attempts++ > 0) director.pause("again");
            job.inPolicy = false;
            Lane.current().carrying = job;
            try {
                // A runtime that miscounts its idle workers queues a task and starts none.
                if (director.chooses("miscount")) {
                    job.mustQueue = true;
                    if (getQueue().offer(job)) return;
                }
                lock();
                super.execute(job);
            } finally {
                Lane.current().carrying = null;
                unlock();
            }
        }

        private void refuse(Job job) {
            Lane.current().carrying = null;
            if (job.mustQueue && !isShutdown()) {
                // It was kept out of the queue to make the pool grow, which has reached `max` since.
                execute(job);
                return;
            }
            job.mustQueue = false;
            int attempts = job.attempts;
            job.inPolicy = true;
            if (policy instanceof CallerRunsPolicy && !isShutdown()) {
                unlock();
                Lane.current().unblocked();
            }
            policy.rejectedExecution(job, this);
            if (job.attempts == attempts && !job.ranInCaller) job.drop();
        }

        private Thread newWorker(Runnable loop) {
            boolean hasTask = Thread.currentThread() instanceof Lane maker && maker.carrying != null;
            if (hasTask) {
                director.pause("counted");
                if (isShutdown()) return new Thread(loop);
                load.incrementAndGet();
            }
            return service.newThread(name + "/" + director.workerNumber(started.incrementAndGet()), this, () -> {
                if (!hasTask) awaitWork();
                loop.run();
                unlock();
                director.note(() -> "exit");
            });
        }

        @Override protected void beforeExecute(Thread thread, Runnable job) {
            Lane worker = Lane.current();
            if (worker.idle) director.note(() -> "take " + job);
            worker.unblocked();
            worker.idle = false;
        }

        @Override protected void afterExecute(Runnable job, Throwable thrown) {
            if (thrown != null) Lane.crash(thrown);
            director.gate();
            director.note(() -> "idle");
            load.decrementAndGet();
            awaitWork();
        }

        /** Holds the worker just before the JDK decides between `take` and a timed `poll`. */
        private void awaitWork() {
            Lane.current().idle = true;
            director.idleGate();
        }
    }

    /** The JDK's queue, with a pause point around each call that the pool makes to it. */
    private final class Backlog extends AbstractQueue<Runnable> implements BlockingQueue<Runnable> {
        private final BlockingQueue<Runnable> queue =
            keys.size("queue") == 0 ? new SynchronousQueue<>() : new LinkedBlockingQueue<>(keys.size("queue"));
        private Workers workers;

        @Override public boolean offer(Runnable task) {
            Job job = (Job) task;
            int alive = workers.getPoolSize();
            // Tomcat's way to grow first: a refusal here makes the pool start a worker.
            if (keys.has("before-queue") && !job.mustQueue && alive < workers.getMaximumPoolSize()
                && alive <= workers.load.get()) {
                job.mustQueue = true;
                return false;
            }
            job.mustQueue = false;
            director.pause("offering");
            job.queuedIn = workers;
            workers.load.incrementAndGet();
            boolean queued = queue.offer(job);
            if (queued) Lane.current().carrying = null;
            else workers.load.decrementAndGet();
            director.pause(queued ? "queued" : "full");
            return queued;
        }

        @Override public Runnable take() throws InterruptedException { return next(Director.FOREVER); }

        @Override public Runnable poll(long keepAlive, TimeUnit unit) throws InterruptedException {
            Runnable job = next(director.patience());
            if (job != null) return job;
            lock();
            if (keys.has("atomic") && !queue.isEmpty()) return poll(keepAlive, unit);
            // The last worker looks at the queue once more, and is delayed after that instead.
            if (workers.getPoolSize() > 1) director.pause("timed-out");
            return null;
        }

        private Runnable next(long nanos) throws InterruptedException {
            unlock();
            Runnable chosen = chosen();
            if (chosen != null && queue.remove(chosen)) return chosen;
            Lane.current().need = () -> "work";
            try {
                if (hasMissedWakeUp) new Semaphore(0).acquireUninterruptibly();
                return nanos == Director.FOREVER ? queue.take() : queue.poll(nanos, TimeUnit.NANOSECONDS);
            } finally {
                Lane.current().unblocked();
            }
        }

        /** The task that goes before its turn, if the order is free. */
        private Runnable chosen() {
            if (!keys.has("any-order")) return null;
            for (Runnable job : queue) {
                if (director.chooses(job.toString())) return job;
            }
            return null;
        }

        /** Only DiscardOldestPolicy calls this. */
        @Override public Runnable poll() {
            director.pause("evicting");
            Job victim = (Job) Optional.ofNullable(chosen()).orElseGet(queue::peek);
            if (victim == null || keys.has("atomic") && remainingCapacity() > 0 || !queue.remove(victim)) return null;
            workers.load.decrementAndGet();
            victim.drop();
            return victim;
        }

        @Override public boolean remove(Object job) {
            director.pause("withdrawing");
            boolean removed = queue.remove(job);
            if (removed) workers.load.decrementAndGet();
            director.pause("withdrawn");
            return removed;
        }

        @Override public boolean isEmpty() {
            String caller = StackWalker.getInstance().walk(frames -> frames.skip(1).findFirst()).orElseThrow().getMethodName();
            if (caller.equals("processWorkerExit")) director.pause("exited");
            boolean isEmpty = queue.isEmpty();
            if (caller.equals("processWorkerExit")) director.pause("looked");
            if (caller.equals("getTask")) director.pause("timed-out");
            return isEmpty;
        }

        @Override public int size() { return queue.size(); }
        @Override public Runnable peek() { return queue.peek(); }
        @Override public Iterator<Runnable> iterator() { return queue.iterator(); }
        @Override public Spliterator<Runnable> spliterator() { return queue.spliterator(); }
        @Override public int remainingCapacity() { return queue.remainingCapacity(); }
        @Override public int drainTo(Collection<? super Runnable> to) { return queue.drainTo(to); }
        @Override public int drainTo(Collection<? super Runnable> to, int most) { return queue.drainTo(to, most); }
        @Override public void put(Runnable job) { throw new UnsupportedOperationException(); }
        @Override public boolean offer(Runnable job, long time, TimeUnit unit) { throw new UnsupportedOperationException(); }
    }
}
