/** The scenario, built from ThreadPoolExecutors, Semaphores and CompletableFutures. */
final class Service {
    final Map<String, Pool> pools = new LinkedHashMap<>();
    final Map<String, Semaphore> permits = new LinkedHashMap<>();
    final Map<String, Kind> kinds = new LinkedHashMap<>();
    /** Live threads: `POOL/n` is a worker, `CLIENT@n` makes requests. */
    final Map<String, Lane> threads = new ConcurrentHashMap<>();
    final Set<Actor> suspended = ConcurrentHashMap.newKeySet();
    /** Requests and tasks that have neither ended nor been dropped or rejected. */
    final AtomicLong unfinished = new AtomicLong();
    final LongAdder ended = new LongAdder();
    private final Director director;

    /** A client has no pool, and a running service has 0 rounds. */
    record Kind(String name, Pool pool, long count, long rounds, List<Step> steps, AtomicLong made) { }

    record Step(String verb, String object, long count) { }

    Service(String scenario, Director director) {
        this.director = director;
        List<Step> steps = new ArrayList<>();
        for (String line : scenario.lines().toList()) {
            String[] word = line.strip().split(" ");
            IntToLongFunction number = i -> i < word.length ? Long.parseLong(word[i]) : 0;
            switch (word[0]) {
                case "pool" -> pools.put(word[1], new Pool(word[1], Integer.parseInt(word[3]),
                    Integer.parseInt(word[5]), Integer.parseInt(word[7]), word[8]));
                case "permit" -> permits.put(word[1], new Semaphore(Integer.parseInt(word[2])));
                case "task" -> kinds.put(word[1],
                    new Kind(word[1], pools.get(word[3]), 0, 0, steps = new ArrayList<>(), new AtomicLong()));
                case "client" -> kinds.put(word[1], new Kind(word[1], null, number.applyAsLong(3),
                    number.applyAsLong(5), steps = new ArrayList<>(), new AtomicLong()));
                default -> steps.add(new Step(word[0], word[1], number.applyAsLong(2)));
            }
        }
    }

    Lane startClient(Kind kind, long number, long rounds) {
        Lane client = newThread(kind.name + "@" + number, () -> {
            for (long round = 0; round < rounds; round++) {
                director.gate();
                if (kind.rounds == 0 && !director.hasTraffic()) return;
                Actor request = new Actor(kind);
                director.note(() -> "request " + request);
                request.run();
            }
        });
        client.start();
        return client;
    }

    private Lane newThread(String name, Runnable body) {
        Lane thread = new Lane(name, () -> {
            body.run();
            threads.remove(name);
            director.dying();
        });
        thread.setUncaughtExceptionHandler((t, e) -> crash(e));
        threads.put(name, thread);
        director.born(thread);
        return thread;
    }

    static Void crash(Throwable e) {
        e.printStackTrace();
        System.exit(1);
        return null;
    }

    /** The JDK's pool, queue and policy. The overrides only watch, and pause a worker between tasks. */
    final class Pool extends ThreadPoolExecutor {
        final String name;
        /** Whether a rejected submit is tried again. `queue.put` would skip the admission rules. */
        final boolean retries;
        private final AtomicLong workers = new AtomicLong();

        Pool(String name, int core, int max, int queue, String policyName) {
            super(core, max, 1, TimeUnit.DAYS, queue == 0 ? new SynchronousQueue<>() : new WatchedQueue(queue));
            this.name = name;
            this.retries = policyName.equals("block");
            RejectedExecutionHandler policy = switch (policyName) {
                case "caller-runs" -> new CallerRunsPolicy();
                case "discard" -> new DiscardPolicy();
                case "discard-oldest" -> new DiscardOldestPolicy();
                default -> new AbortPolicy();
            };
            setRejectedExecutionHandler((runnable, pool) -> {
                Actor task = (Actor) runnable;
                long attempts = task.attempts;
                policy.rejectedExecution(task, pool);
                if (task.attempts == attempts && task.firstThread == null) task.drop();
            });
            setThreadFactory(this::newWorker);
        }

        private Thread newWorker(Runnable loop) {
            // The JDK starts a worker with no task only when the queue holds work and none is alive.
            boolean hasNoTask = getPoolSize() == 0 && !getQueue().isEmpty();
            return newThread(name + "/" + workers.incrementAndGet(), () -> {
                if (hasNoTask) awaitWork();
                else Lane.current().need = () -> "work";
                loop.run();
                director.note(Director.EXIT);
            });
        }

        @Override public void execute(Runnable task) {
            ((Actor) task).attempts++;
            super.execute(task);
        }

        @Override protected void beforeExecute(Thread thread, Runnable task) {
            Lane worker = Lane.current();
            worker.need = null;
            if (worker.idle) director.note(() -> "take " + task);
            worker.idle = false;
        }

        @Override protected void afterExecute(Runnable task, Throwable thrown) {
            if (thrown != null) crash(thrown);
            director.gate();
            director.note(Director.IDLE);
            awaitWork();
        }

        /** Holds the worker just before the JDK decides between `take` and a timed `poll`. */
        private void awaitWork() {
            Lane.current().idle = true;
            director.gate();
            Lane.current().need = () -> "work";
        }
    }

    /** Notes what DiscardOldestPolicy, the only caller of the untimed `poll`, throws away. */
    static final class WatchedQueue extends LinkedBlockingQueue<Runnable> {
        private static final long serialVersionUID = 1;

        WatchedQueue(int capacity) { super(capacity); }

        @Override public Runnable poll() {
            Actor oldest = (Actor) super.poll();
            if (oldest != null) {
                oldest.drop();
                Lane.current().stack.getLast().evicted = oldest;
            }
            return oldest;
        }
    }

    /** One task or request. Its fields change only on the thread that is running or submitting it. */
    final class Actor implements Runnable {
        final Kind kind;
        final CompletableFuture<Void> result = new CompletableFuture<>();
        final List<Actor> children = new ArrayList<>();
        /** Permits, in the order in which they were taken. */
        final List<String> held = new ArrayList<>();
        volatile Lane firstThread;
        volatile boolean dropped;
        private final long number;
        private int next;
        private long attempts;
        private boolean rejected;
        /** What this actor's last submit pushed out of the queue. */
        private Actor evicted;

        Actor(Kind kind) {
            this.kind = kind;
            this.number = kind.made.incrementAndGet();
            unfinished.incrementAndGet();
        }

        @Override public void run() {
            firstThread = Lane.current();
            proceed(false);
        }

        private void proceed(boolean resuming) {
            Deque<Actor> stack = Lane.current().stack;
            stack.addLast(this);
            if (resuming) {
                suspended.remove(this);
                director.gate();
                waited();
            }
            while (next < kind.steps.size()) {
                Step step = kind.steps.get(next++);
                if (step.verb.equals("wait") && step.object.equals("callback")) {
                    if (suspend()) return;
                } else {
                    perform(step);
                }
            }
            while (!held.isEmpty()) release(held.get(held.size() - 1));
            director.gate();
            director.note(() -> "end " + this);
            stack.removeLast();
            ended.increment();
            unfinished.decrementAndGet();
            result.complete(null);
        }

        private void perform(Step step) {
            switch (step.verb) {
                case "submit" -> {
                    long accepted = 0;
                    while (accepted < step.count && submit(kinds.get(step.object))) accepted++;
                    if (accepted < step.count) next = kind.steps.size();
                }
                case "wait" -> await(step.object.equals("help"));
                case "acquire" -> acquire(step.object);
                case "release" -> release(step.object);
                case "shutdown" -> {
                    director.gate();
                    director.note(() -> "shutdown " + this + " " + step.object);
                    pools.get(step.object).shutdown();
                }
                default -> throw new IllegalArgumentException(step.verb);
            }
        }

        /** Returns false if the submitter fails. */
        private boolean submit(Kind childKind) {
            director.gate();
            Lane thread = Lane.current();
            Pool pool = childKind.pool;
            Actor child = new Actor(childKind);
            evicted = null;
            Supplier<String> event = () -> "submit " + this + " " + child + " " + outcome(child, thread);
            if (!pool.retries) director.note(event);
            while (!tryExecute(child)) {
                if (!pool.retries || pool.isShutdown()) {
                    child.rejected = true;
                    unfinished.decrementAndGet();
                    break;
                }
                thread.need = () -> "retries a submit of " + childKind.name;
                LockSupport.parkNanos(100_000L << Math.min(thread.rejections++, 10));
            }
            if (pool.retries) director.note(event);
            thread.rejections = 0;
            thread.need = null;
            if (!child.rejected) children.add(child);
            return !child.rejected;
        }

        private boolean tryExecute(Actor child) {
            try {
                child.kind.pool.execute(child);
                return true;
            } catch (RejectedExecutionException e) {
                return false;
            }
        }

        private String outcome(Actor child, Lane submitter) {
            if (child.rejected) return "rejected";
            if (child.dropped) return "dropped";
            if (child.firstThread == submitter) return "ran-in-caller";
            if (child.firstThread != null) return "started " + child.firstThread.getName();
            return evicted == null ? "queued" : "queued evicting " + evicted;
        }

        private void await(boolean helps) {
            director.gate();
            for (Actor child : children) {
                if (helps && !child.result.isDone() && child.kind.pool == kind.pool && kind.pool.remove(child)) {
                    director.note(() -> "help " + this + " " + child);
                    child.run();
                    director.gate();
                }
                Lane.current().block(this::awaited, child.result::get);
            }
            waited();
        }

        /** Returns false if every child has ended already. */
        private boolean suspend() {
            director.gate();
            CompletableFuture<Void> all =
                CompletableFuture.allOf(children.stream().map(c -> c.result).toArray(CompletableFuture<?>[]::new));
            if (all.isDone()) {
                waited();
                return false;
            }
            director.note(() -> "suspend " + this);
            Lane.current().stack.removeLast();
            suspended.add(this);
            all.thenRun(() -> proceed(true)).exceptionally(Service::crash);
            return true;
        }

        private void waited() {
            director.note(() -> "waited " + this);
            children.clear();
        }

        private void acquire(String permit) {
            director.gate();
            Lane.current().block(() -> "waits to acquire " + permit, permits.get(permit)::acquire);
            director.note(() -> "acquire " + this + " " + permit);
            held.add(permit);
        }

        private void release(String permit) {
            director.gate();
            director.note(() -> "release " + this + " " + permit);
            held.remove(held.lastIndexOf(permit));
            permits.get(permit).release();
        }

        private void drop() {
            dropped = true;
            unfinished.decrementAndGet();
        }

        String awaited() {
            return children.stream().filter(c -> !c.result.isDone()).map(c -> c + (c.dropped ? "(dropped)" : ""))
                .collect(Collectors.joining(" ", "waits for ", ""));
        }

        @Override public String toString() { return kind.name + "#" + number; }
    }
}
