/** The scenario, built from ThreadPoolExecutors, Semaphores, Conditions and CompletableFutures. */
final class Service {
    final Director director;
    final Map<String, Pool> pools = new LinkedHashMap<>();
    /** The semaphores are fair, so a thread that waits for many permits holds up the threads behind it. */
    final Map<String, Semaphore> permits = new LinkedHashMap<>();
    final Map<String, Kind> kinds = new LinkedHashMap<>();
    /** The signals that the whole service shares. */
    final Map<String, Signal> signals = new HashMap<>();
    /** The live threads by name. `POOL/n` is a worker, and `CLIENT@n` is a client thread. */
    final Map<String, ServiceThread> threads = new ConcurrentHashMap<>();
    final Set<Actor> suspended = ConcurrentHashMap.newKeySet();
    /** The number of requests and tasks that have not ended and were not dropped or rejected. */
    final AtomicLong unfinished = new AtomicLong();
    final LongAdder ended = new LongAdder(), failed = new LongAdder(), timeOuts = new LongAdder();

    /** A line of the scenario: `VERB OBJECT KEY=VALUE...`. Only an `either` has branches. */
    record Line(String verb, String object, Map<String, String> options, List<List<Line>> branches) {
        static Line of(String text) {
            String[] word = text.strip().split(" ");
            Map<String, String> options = new HashMap<>();
            Stream.of(word).skip(2).map(it -> it.split("=", -1)).forEach(it -> options.put(it[0], it[it.length - 1]));
            return new Line(word[0], word.length > 1 ? word[1] : "", options, new ArrayList<>());
        }

        boolean has(String key) { return options.containsKey(key); }

        long number(String key) { return Long.parseLong(options.getOrDefault(key, "0")); }

        /** Returns a size limited to the range of an int. The JDK uses `Integer.MAX_VALUE` to mean "unbounded". */
        int size(String key) { return (int) Math.min(number(key), Integer.MAX_VALUE); }
    }

    /**
     * A kind of task or request. For a client, `pool` is null, and `rounds` is 0 if the client never stops. Each
     * instance gets its own copy of `signals`.
     */
    record Kind(String name, Pool pool, long count, long rounds, List<Line> signals, List<Line> steps, AtomicLong made) { }

    Service(String scenario, Director director) {
        this.director = director;
        Deque<List<Line>> blocks = new ArrayDeque<>();
        Kind kind = null;
        for (Line line : scenario.lines().map(Line::of).toList()) {
            switch (line.verb) {
                case "pool" -> pools.put(line.object, new Pool(this, line));
                case "permit" -> permits.put(line.object, new Semaphore(line.size("count"), true));
                case "signal" -> signals.put(line.object, new Signal(line));
                case "task", "client" -> {
                    kind = new Kind(line.object, pools.get(line.options.get("pool")), line.number("count"),
                        line.number("rounds"), new ArrayList<>(), new ArrayList<>(), new AtomicLong());
                    kinds.put(kind.name, kind);
                    blocks.push(kind.steps);
                }
                case "own-signal" -> kind.signals.add(line);
                case "branch" -> {
                    List<Line> branch = new ArrayList<>();
                    blocks.peek().get(blocks.peek().size() - 1).branches.add(branch);
                    blocks.push(branch);
                }
                case "end" -> blocks.pop();
                default -> blocks.peek().add(line);
            }
        }
    }

    ServiceThread startClient(Kind kind, long number, long rounds) {
        ServiceThread client = newThread(kind.name + "@" + number, null, () -> {
            for (long round = 0; round < rounds; round++) {
                director.gate();
                if (kind.rounds == 0 && !director.hasTraffic()) return;
                Actor request = new Actor(this, kind, signals);
                director.note(() -> "request " + request);
                request.proceed();
            }
        });
        client.start();
        return client;
    }

    ServiceThread newThread(String name, Pool.JdkExecutor workers, Runnable body) {
        ServiceThread thread = new ServiceThread(name, workers, () -> {
            threads.put(name, ServiceThread.current());
            body.run();
            threads.remove(Thread.currentThread().getName());
            director.threadEnding();
        });
        director.threadCreated(thread);
        return thread;
    }

    /**
     * A latch, barrier or channel. A scenario can use one signal in all three ways, so this is a counter with a lock.
     */
    static final class Signal {
        private final Lock lock = new ReentrantLock();
        private final Condition changed = lock.newCondition();
        private final long capacity;
        private long value;

        Signal(Line line) {
            capacity = line.has("capacity") ? line.number("capacity") : Long.MAX_VALUE;
            value = line.number("initial");
        }

        /**
         * Waits until the value is at least `least` and has room for `change`, then adds `change`. Returns false on a
         * time-out.
         */
        boolean pass(long least, long change, long nanos) throws InterruptedException {
            lock.lock();
            try {
                while (value < least || change > capacity - value) {
                    if (nanos <= 0) return false;
                    if (nanos == Director.FOREVER) changed.await();
                    else nanos = changed.awaitNanos(nanos);
                }
                value += change;
                if (change != 0) changed.signalAll();
                return true;
            } finally {
                lock.unlock();
            }
        }
    }
}
