/** Moves one thread at a time along the trace, then opens every gate and judges what is left. */
final class Steering implements Director {
    private static final long PATIENCE_NANOS = TimeUnit.SECONDS.toNanos(60);
    private static final int MOST_ATTEMPTS = 500;
    /** Only threads that are both on a processor get through this many exchanges quickly. */
    private static final int EXCHANGES = 200;

    /** Where a thread waits for its next step. */
    private static final class Gate {
        final Semaphore arrived = new Semaphore(0), released = new Semaphore(0);
        volatile List<String> orders = List.of();
        volatile Supplier<String> event = () -> "nothing";
        /** The pause point at which it waits, if it is in the middle of a step. */
        volatile String point;
    }

    private static final class NotShown extends Exception {
        private static final long serialVersionUID = 1;

        NotShown(String reason) { super(reason); }
    }

    private final Service service;
    private final Map<Thread, Gate> gates = new ConcurrentHashMap<>();
    /** Threads that the current step has set going, and that have to reach a gate before the next. */
    private final Queue<Lane> moving = new ConcurrentLinkedQueue<>();
    private final Set<String> clients = new HashSet<>();
    private final AtomicLong exchanges = new AtomicLong();
    private boolean lostARace;
    private volatile boolean open, judged;
    /** The first thread that got anywhere once the gates were open. */
    private final AtomicReference<Lane> wentOn = new AtomicReference<>();

    private Steering(String scenario) {
        gates.put(Thread.currentThread(), new Gate());
        service = new Service(scenario, this);
    }

    /** Whether the trace happens on this JVM and ends in exactly the predicted hang. */
    static boolean confirms(String scenario, String trace, String hang) throws InterruptedException {
        for (int attempt = 1; ; attempt++) {
            Steering steering = new Steering(scenario);
            try {
                steering.show(trace.lines().toList(), hang.lines().collect(Collectors.toSet()));
                return true;
            } catch (NotShown e) {
                if (steering.lostARace && attempt < MOST_ATTEMPTS) continue;
                Snapshot.say("NOT REPRODUCED: " + e.getMessage());
                return false;
            } finally {
                steering.judged = true;
            }
        }
    }

    private void show(List<String> steps, Set<String> hang) throws NotShown, InterruptedException {
        settle(null, "");
        for (int i = 0; i < steps.size(); i++) follow(i + 1, steps.get(i));
        openEveryGate();
        awaitStandstill();
        Snapshot snapshot = new Snapshot(service);
        compare(snapshot.facts, hang);
        Snapshot.say("HANG on Java " + System.getProperty("java.version") + ", as predicted, after "
            + steps.size() + " steps and with every gate open:");
        snapshot.print();
        if (ManagementFactory.getThreadMXBean().findDeadlockedThreads() == null) {
            Snapshot.say("The JVM's own detector, findDeadlockedThreads(), sees nothing.");
        }
    }

    /** A line is `THREAD EVENT`, and after ` | ` the thread's choices and where it pauses. */
    private void follow(int number, String line) throws NotShown, InterruptedException {
        String[] part = line.split(" \\| "), word = part[0].split(" ");
        String where = "step " + number + " is `" + part[0] + "`, but ";
        List<String> orders = part.length > 1 ? List.of(part[1].split(" ")) : List.of();
        if (word[1].equals("starts-idle")) {
            gates.get(Thread.currentThread()).orders = orders;
            service.pools.get(word[0].split("/")[0]).startIdle();
            settle(null, where);
            find(word[0], where);
            return;
        }
        if (word[1].equals("misses-wake-up")) {
            find(word[0], where).workers.pool().hasMissedWakeUp = true;
            return;
        }
        if (word[0].contains("@") && !clients.contains(word[0])) {
            String[] client = word[0].split("@");
            startClient(service.kinds.get(client[0]), Long.parseLong(client[1]));
            settle(null, where);
        }
        Lane thread = find(word[0], where);
        if (word[1].equals("terminated")) retireIdleWorkers(service.pools.get(word[3]), where);
        Lane receiver = word[word.length - 2].equals("started") ? service.threads.get(word[word.length - 1]) : null;
        if (receiver != null) parkForHandOff(receiver, where);
        release(thread, orders);
        if (orders.contains("races-first")) return;
        if (word[1].equals("blocks")) {
            moving.remove(thread);
            until(() -> thread.isBlocked() || gates.get(thread).arrived.availablePermits() > 0);
            if (!thread.isBlocked()) throw new NotShown(where + "it went on");
            return;
        }
        settle(thread, where);
        Gate gate = gates.get(thread);
        for (String order : orders) {
            if (order.startsWith("until:") && !order.equals("until:" + gate.point)) {
                throw new NotShown(where + "the JVM did `" + gate.event.get() + "`, and never paused at `" + order + "`");
            }
        }
        if (orders.contains("races-second")) {
            lostARace = Stream.of(word).skip(2).anyMatch(worker -> !service.threads.containsKey(worker));
            if (lostARace) throw new NotShown(where + "two threads never got into a gap of a few instructions at once");
        }
        if (word[1].equals("races")) return;
        String seen = word[0] + " " + gate.event.get();
        if (!seen.equals(part[0])) throw new NotShown(where + "the JVM did `" + seen + "`");
    }

    private Lane find(String name, String where) throws NotShown {
        Lane thread = service.threads.get(name);
        if (thread == null) throw new NotShown(where + "there is no such thread");
        return thread;
    }

    /** A hand-off only reaches a worker that is really parked in the SynchronousQueue. */
    private void parkForHandOff(Lane receiver, String where) throws NotShown {
        if (!receiver.idle) throw new NotShown(where + "that worker is busy");
        release(receiver, List.of());
        until(() -> receiver.isBlocked() || !receiver.idle || !receiver.isAlive());
    }

    /** A closed pool has terminated only once its idle workers have left. */
    private void retireIdleWorkers(Pool pool, String where) throws NotShown, InterruptedException {
        for (Lane thread : List.copyOf(service.threads.values())) {
            if (thread.idle && thread.workers.pool() == pool) {
                release(thread, List.of());
                settle(thread, where);
            }
        }
    }

    private void startClient(Service.Kind kind, long number) {
        if (number > kind.count()) return;
        clients.add(service.startClient(kind, number, kind.rounds() == 0 ? Long.MAX_VALUE : kind.rounds()).getName());
    }

    private void release(Lane thread, List<String> orders) {
        moving.add(thread);
        Gate gate = gates.get(thread);
        if (gate.point == null) gate.event = () -> "nothing";
        gate.point = null;
        gate.orders = orders;
        gate.released.release();
    }

    /** Waits until every moving thread is at a gate again, or has ended. */
    private void settle(Lane stepping, String where) throws NotShown, InterruptedException {
        long start = System.nanoTime();
        for (Lane thread; (thread = moving.poll()) != null; ) {
            Semaphore arrived = gates.get(thread).arrived;
            while (!arrived.tryAcquire(10, TimeUnit.MILLISECONDS)) {
                boolean blocked = thread == stepping && thread.isBlocked() && arrived.availablePermits() == 0;
                if (blocked || System.nanoTime() - start > PATIENCE_NANOS) {
                    throw new NotShown(where + thread.getName() + " is blocked");
                }
            }
        }
    }

    private void openEveryGate() {
        open = true;
        gates.values().forEach(gate -> gate.orders = List.of());
        gates.values().forEach(gate -> gate.released.release());
        // Only a running service's traffic may stop: a client with rounds to make still makes them.
        for (Service.Kind kind : service.kinds.values()) {
            if (kind.rounds() == 0) continue;
            LongStream.rangeClosed(1, kind.count()).filter(n -> !clients.contains(kind.name() + "@" + n))
                .findFirst().ifPresent(n -> startClient(kind, n));
        }
    }

    /**
     * No waiting time decides this. The first thread to get anywhere would need no wake-up, so it
     * would never park: once all are parked and none has taken a step, none ever will.
     */
    private void awaitStandstill() throws NotShown {
        until(() -> wentOn.get() != null || gates.keySet().stream()
            .allMatch(thread -> !(thread instanceof Lane lane) || lane.isBlocked() || lane.getState() == Thread.State.TERMINATED));
        // Those that retry must fail one whole attempt more, now that the rest are parked.
        Map<Lane, Long> retries = new HashMap<>();
        service.threads.values().forEach(thread -> retries.put(thread, thread.retries));
        retries.values().removeIf(count -> count == 0);
        until(() -> wentOn.get() != null || retries.entrySet().stream().allMatch(e -> e.getKey().retries >= e.getValue() + 2));
        if (wentOn.get() != null) throw new NotShown("with the gates open, " + wentOn.get().getName() + " went on");
        if (service.unfinished.get() == 0) throw new NotShown("all work has ended");
    }

    private static void compare(Set<String> seen, Set<String> predicted) throws NotShown {
        for (String fact : seen) {
            if (!predicted.contains(fact)) throw new NotShown("the JVM shows `" + fact + "`, which was not predicted");
        }
        for (String fact : predicted) {
            if (!seen.contains(fact)) throw new NotShown("the JVM does not show `" + fact + "`");
        }
    }

    /** Polls. Running out of time is a failure, never a hang. */
    private static void until(BooleanSupplier condition) throws NotShown {
        for (long start = System.nanoTime(); !condition.getAsBoolean(); LockSupport.parkNanos(50_000)) {
            if (System.nanoTime() - start > PATIENCE_NANOS) throw new NotShown("the threads never came to rest");
        }
    }

    private Gate ownGate() { return gates.get(Thread.currentThread()); }

    @Override public void born(Lane thread) {
        gates.put(thread, new Gate());
        moving.add(thread);
    }

    @Override public void gate() {
        if (open) wentOn.compareAndSet(null, Lane.current());
        idleGate();
    }

    @Override public void idleGate() {
        if (open) return;
        ownGate().arrived.release();
        ownGate().released.acquireUninterruptibly();
    }

    @Override public void pause(String point) {
        // Those that retry a submit would otherwise use the processor for as long as the JVM lives.
        while (judged) ownGate().released.acquireUninterruptibly();
        if (!chooses("until:" + point)) return;
        ownGate().point = point;
        idleGate();
        // No code of ours runs between `execute` counting no workers and its starting one. So that
        // two threads both count none, they leave this point at the same instant.
        boolean isFirst = chooses("races-first");
        if (!isFirst && !chooses("races-second")) return;
        long start = System.nanoTime();
        for (int own = 0; own < EXCHANGES && System.nanoTime() - start < PATIENCE_NANOS / MOST_ATTEMPTS; ) {
            if (exchanges.get() % 2 == (isFirst ? 0 : 1)) {
                own++;
                exchanges.incrementAndGet();
            }
        }
    }

    @Override public boolean chooses(String option) { return ownGate().orders.contains(option); }

    @Override public long number(long least, long most) { return ordered("=", least); }

    @Override public long workerNumber(long next) { return ordered("worker=", next); }

    private long ordered(String prefix, long otherwise) {
        for (String order : ownGate().orders) {
            if (order.startsWith(prefix)) return Long.parseLong(order.substring(prefix.length()));
        }
        return otherwise;
    }

    @Override public long patience() { return chooses("time-out") ? 0 : FOREVER; }

    @Override public void note(Supplier<String> event) { ownGate().event = event; }

    @Override public void dying() { ownGate().arrived.release(); }

    @Override public boolean startsSpares() { return false; }

    @Override public boolean hasTraffic() { return !open; }
}
