/**
 * One of the scenario's pools. It is a ThreadPoolExecutor, or with `lanes` one single-thread executor for each worker.
 */
final class Pool {
    final String name;
    final Service.Line keys;
    final List<JdkExecutor> lanes = new ArrayList<>();
    /** Set when the trace ends with a lost wake-up. No idle worker looks at the queue after that. */
    volatile boolean hasMissedWakeUp;
    private int blockedWithSpare;
    private final Service service;
    private final Director director;
    /**
     * An `atomic` pool holds this lock while it admits a task, retires a worker or shuts down, so that these cannot
     * race.
     */
    private final ReentrantLock admission = new ReentrantLock();
    private final AtomicLong started = new AtomicLong();

    /** One submission of a task, or of a task's remaining steps. */
    static final class Job implements Runnable {
        final Actor actor;
        private final ServiceThread submitter = ServiceThread.current();
        private final boolean isRest;
        /** The worker on which the job started, or null if it has not started or it ran in the caller. */
        private volatile ServiceThread worker;
        private volatile boolean ranInCaller, dropped;
        private volatile JdkExecutor queuedIn;
        private boolean inPolicy, mustQueue;
        private int attempts;

        Job(Actor actor, boolean isRest) {
            this.actor = actor;
            this.isRest = isRest;
        }

        @Override public void run() {
            if (submitter == ServiceThread.current() && inPolicy) ranInCaller = true;
            else worker = ServiceThread.current();
            // If a resubmitted task runs in the caller, the caller is already inside that task and simply continues.
            if (!ranInCaller || !isRest) actor.proceed();
        }

        boolean ranInCaller() { return ranInCaller; }

        /** Removes the job from its queue. Returns false if the job is no longer queued. */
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
            IntStream.range(0, keys.size("core")).forEach(lane -> lanes.add(new JdkExecutor(1, 1)));
            lanes.forEach(JdkExecutor::prestartCoreThread);
        } else {
            lanes.add(new JdkExecutor(keys.size("core"), keys.size("max")));
        }
    }

    /**
     * Submits a job, or throws RejectedExecutionException. Under `block`, retries until the job is accepted or the pool
     * closes.
     */
    void submit(Job job, int lane) {
        ServiceThread thread = ServiceThread.current();
        JdkExecutor workers = lanes.get(lane);
        for (boolean isFirst = true; ; isFirst = false) {
            try {
                workers.execute(job);
                break;
            } catch (RejectedExecutionException e) {
                if (!keys.options().get("policy").equals("block") || workers.isShutdown()) {
                    thread.unblocked();
                    throw e;
                }
                // Retry instead of calling `queue.put`, which would bypass the pool's rules for starting workers.
                if (!isFirst) thread.backOff(() -> "retries a submit of " + job.actor.kind.name());
            }
        }
        thread.unblocked();
    }

    int anyLane() { return keys.has("lanes") ? (int) director.number(0, lanes.size() - 1) : 0; }

    void shutdown(boolean now) {
        lock();
        for (JdkExecutor workers : lanes) {
            if (now) workers.shutdownNow().forEach(job -> ((Job) job).drop());
            else workers.shutdown();
        }
        unlock();
    }

    boolean awaitTermination(long nanos) throws InterruptedException {
        for (JdkExecutor workers : lanes) {
            if (!workers.awaitTermination(nanos, TimeUnit.NANOSECONDS)) return false;
        }
        return true;
    }

    Stream<Job> queued() { return lanes.stream().flatMap(workers -> workers.getQueue().stream()).map(Job.class::cast); }

    /** Starts an idle worker: a core worker if the pool lacks one, and otherwise a spare worker. */
    void startIdle() {
        JdkExecutor workers = lanes.get(0);
        if (workers.prestartCoreThread()) return;
        int core = workers.getCorePoolSize(), size = workers.getPoolSize() + 1;
        workers.setMaximumPoolSize(Math.max(size, workers.getMaximumPoolSize()));
        workers.setCorePoolSize(size);
        workers.prestartCoreThread();
        workers.setCorePoolSize(core);
    }

    /**
     * Resizes the pool when a worker begins (1) or ends (-1) a wait for which a ForkJoinPool would start a spare
     * worker.
     */
    synchronized void replaceBlocked(int change) {
        blockedWithSpare += change;
        int core = keys.size("core"), most = keys.size("max") > core ? keys.size("max") : Integer.MAX_VALUE;
        int size = Math.min(most, Math.max(core, blockedWithSpare + 1));
        JdkExecutor workers = lanes.get(0);
        workers.setMaximumPoolSize(Math.max(size, workers.getMaximumPoolSize()));
        workers.setCorePoolSize(size);
    }

    private void lock() {
        if (keys.has("atomic") && !admission.isHeldByCurrentThread()) admission.lock();
    }

    private void unlock() {
        if (admission.isHeldByCurrentThread()) admission.unlock();
    }

    /** The JDK's pool with the JDK's rejection policy. The overrides observe the pool and delay its threads. */
    final class JdkExecutor extends ThreadPoolExecutor {
        /** The number of tasks that are queued or running. */
        private final AtomicLong load = new AtomicLong();
        /** The number of workers that the pool already counts, but that `getPoolSize` does not include yet. */
        private final AtomicLong starting = new AtomicLong();
        private final RejectedExecutionHandler policy = switch (keys.options().get("policy")) {
            case "caller-runs" -> new CallerRunsPolicy();
            case "discard" -> new DiscardPolicy();
            case "discard-oldest" -> new DiscardOldestPolicy();
            default -> new AbortPolicy();
        };

        JdkExecutor(int core, int max) {
            super(core, max, 1, TimeUnit.DAYS, new PausableQueue());
            ((PausableQueue) getQueue()).workers = this;
            allowCoreThreadTimeOut(keys.has("core-times-out"));
            setRejectedExecutionHandler((job, pool) -> refuse((Job) job));
            setThreadFactory(this::newWorker);
        }

        Pool pool() { return Pool.this; }

        @Override public void execute(Runnable task) {
            Job job = (Job) task;
            if (job.attempts++ > 0) director.pause("again");
            job.inPolicy = false;
            ServiceThread.current().submitting = job;
            try {
                // Imitate a runtime that miscounts its idle workers, and so queues a task without starting a worker.
                if (director.chooses("miscount")) {
                    job.mustQueue = true;
                    if (getQueue().offer(job)) return;
                }
                lock();
                super.execute(job);
            } finally {
                ServiceThread.current().submitting = null;
                unlock();
            }
        }

        private void refuse(Job job) {
            ServiceThread.current().submitting = null;
            if (job.mustQueue && !isShutdown()) {
                // The queue refused the job to make the pool grow, but the pool has reached `max` meanwhile. Queue the
                // job now.
                execute(job);
                return;
            }
            job.mustQueue = false;
            int attempts = job.attempts;
            job.inPolicy = true;
            if (policy instanceof CallerRunsPolicy && !isShutdown()) {
                unlock();
                ServiceThread.current().unblocked();
            }
            policy.rejectedExecution(job, this);
            if (job.attempts == attempts && !job.ranInCaller) job.drop();
        }

        private Thread newWorker(Runnable loop) {
            boolean hasTask = Thread.currentThread() instanceof ServiceThread maker && maker.submitting != null;
            if (hasTask) {
                starting.incrementAndGet();
                director.pause("counted");
                starting.decrementAndGet();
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
            ServiceThread worker = ServiceThread.current();
            if (worker.idle) director.note(() -> "take " + job);
            worker.unblocked();
            worker.idle = false;
        }

        @Override protected void afterExecute(Runnable job, Throwable thrown) {
            if (thrown != null) ServiceThread.crash(thrown);
            director.gate();
            director.note(() -> "idle");
            load.decrementAndGet();
            awaitWork();
        }

        /** Holds the worker just before the JDK decides between `take` and a timed `poll`. */
        private void awaitWork() {
            ServiceThread.current().idle = true;
            director.idleGate();
        }
    }

    /** The JDK's queue, with a pause point around each call that the pool makes to it. */
    private final class PausableQueue extends AbstractQueue<Runnable> implements BlockingQueue<Runnable> {
        private final BlockingQueue<Runnable> queue =
            keys.size("queue") == 0 ? new SynchronousQueue<>() : new LinkedBlockingQueue<>(keys.size("queue"));
        private JdkExecutor workers;

        @Override public boolean offer(Runnable task) {
            Job job = (Job) task;
            int alive = workers.getPoolSize();
            // Like Tomcat's queue, refuse the task if the pool can grow. The refusal makes the pool start a worker.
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
            if (queued) ServiceThread.current().submitting = null;
            else workers.load.decrementAndGet();
            director.pause(queued ? "queued" : "full");
            return queued;
        }

        @Override public Runnable take() throws InterruptedException { return next(Director.FOREVER); }

        @Override public Runnable poll(long keepAlive, TimeUnit unit) throws InterruptedException {
            Runnable job = next(director.timeoutNanos());
            if (job != null) return job;
            lock();
            if (keys.has("atomic") && !queue.isEmpty()) return poll(keepAlive, unit);
            // The last worker checks the queue once more before it exits, so it is paused after that check instead.
            if (workers.getPoolSize() + workers.starting.get() > 1) director.pause("timed-out");
            return null;
        }

        private Runnable next(long nanos) throws InterruptedException {
            unlock();
            Runnable chosen = chosen();
            if (chosen != null && queue.remove(chosen)) return chosen;
            ServiceThread.current().need = () -> "work";
            try {
                if (hasMissedWakeUp) new Semaphore(0).acquireUninterruptibly();
                return nanos == Director.FOREVER ? queue.take() : queue.poll(nanos, TimeUnit.NANOSECONDS);
            } finally {
                ServiceThread.current().unblocked();
            }
        }

        /**
         * If the pool may run tasks in any order, returns the task that the director wants next. Otherwise returns
         * null.
         */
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
