/**
 * Runs one thread at a time along the trace, then releases all threads and checks that they are stuck as predicted.
 *
 * <p>Before each step, a thread waits at its Gate until the main thread releases it.
 */
final class Steering implements Director {
    private static final long TIME_LIMIT_NANOS = TimeUnit.SECONDS.toNanos(60);
    private static final int MAX_ATTEMPTS = 500;
    /**
     * Two racing threads take this many turns to synchronise. They finish quickly only if both are running on a
     * processor.
     */
    private static final int EXCHANGES = 200;

    /** The point at which a thread waits for permission to take its next step. */
    private static final class Gate {
        final Semaphore arrived = new Semaphore(0), released = new Semaphore(0);
        volatile List<String> orders = List.of();
        volatile Supplier<String> event = () -> "nothing";
        /** The pause point at which the thread is waiting in the middle of a step, or null. */
        volatile String point;
    }

    private static final class NotReproduced extends Exception {
        private static final long serialVersionUID = 1;

        NotReproduced(String reason) { super(reason); }
    }

    private final Service service;
    private final Map<Thread, Gate> gates = new ConcurrentHashMap<>();
    /** The threads that the current step has released or started. All must reach a gate before the next step. */
    private final Queue<ServiceThread> moving = new ConcurrentLinkedQueue<>();
    private final Set<String> clients = new HashSet<>();
    private final AtomicLong exchanges = new AtomicLong();
    private boolean lostARace;
    private volatile boolean open, judged;
    /** The first thread that took another step after all the gates were opened. Any such thread disproves the hang. */
    private final AtomicReference<ServiceThread> wentOn = new AtomicReference<>();

    private Steering(String scenario) {
        gates.put(Thread.currentThread(), new Gate());
        service = new Service(scenario, this);
    }

    /** Returns whether this JVM follows the trace and ends in exactly the predicted hang. */
    static boolean confirms(String scenario, String trace, String hang) throws InterruptedException {
        for (int attempt = 1; ; attempt++) {
            Steering steering = new Steering(scenario);
            try {
                steering.show(trace.lines().toList(), hang.lines().collect(Collectors.toSet()));
                return true;
            } catch (NotReproduced e) {
                if (steering.lostARace && attempt < MAX_ATTEMPTS) continue;
                Snapshot.say("NOT REPRODUCED: " + e.getMessage());
                return false;
            } finally {
                steering.judged = true;
            }
        }
    }

    private void show(List<String> steps, Set<String> hang) throws NotReproduced, InterruptedException {
        settle(null, "");
        for (int i = 0; i < steps.size(); i++) follow(i + 1, steps.get(i));
        openEveryGate();
        awaitStandstill();
        Snapshot snapshot = new Snapshot(service);
        compare(snapshot.facts, hang);
        Snapshot.say("HANG on Java " + System.getProperty("java.version") + ", as predicted, after "
            + steps.size() + " steps and with no thread held back:");
        snapshot.print();
        if (ManagementFactory.getThreadMXBean().findDeadlockedThreads() == null) {
            Snapshot.say("The JVM's own detector, findDeadlockedThreads(), sees nothing.");
        }
    }

    /**
     * Performs one line of the trace, `THREAD EVENT | ORDER...`. The orders give the thread's choices and pause points.
     */
    private void follow(int number, String line) throws NotReproduced, InterruptedException {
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
        if (word[1].equals("becomes")) {
            find(word[0], where).setName(word[2]);
            service.threads.put(word[2], service.threads.remove(word[0]));
            return;
        }
        if (word[0].contains("@") && !clients.contains(word[0])) {
            String[] client = word[0].split("@");
            startClient(service.kinds.get(client[0]), Long.parseLong(client[1]));
            settle(null, where);
        }
        ServiceThread thread = find(word[0], where);
        if (word[1].equals("terminated")) retireIdleWorkers(service.pools.get(word[3]), where);
        ServiceThread receiver = word[word.length - 2].equals("started") ? service.threads.get(word[word.length - 1]) : null;
        if (receiver != null) parkForHandOff(receiver, where);
        release(thread, orders);
        if (orders.contains("races-first")) return;
        if (word[1].equals("blocks")) {
            moving.remove(thread);
            until(() -> thread.isBlocked() || gates.get(thread).arrived.availablePermits() > 0);
            if (!thread.isBlocked()) throw new NotReproduced(where + "it went on");
            return;
        }
        settle(thread, where);
        Gate gate = gates.get(thread);
        for (String order : orders) {
            if (order.startsWith("until:") && !order.equals("until:" + gate.point)) {
                throw new NotReproduced(where + "the JVM did `" + gate.event.get() + "`, and never paused at `" + order + "`");
            }
        }
        if (orders.contains("races-second")) {
            lostARace = Stream.of(word).skip(2).anyMatch(worker -> !service.threads.containsKey(worker));
            if (lostARace) throw new NotReproduced(where + "the two threads never hit the race window together");
        }
        if (word[1].equals("races")) return;
        String seen = word[0] + " " + gate.event.get();
        if (!seen.equals(part[0])) throw new NotReproduced(where + "the JVM did `" + seen + "`");
    }

    private ServiceThread find(String name, String where) throws NotReproduced {
        ServiceThread thread = service.threads.get(name);
        if (thread == null) throw new NotReproduced(where + "there is no such thread");
        return thread;
    }

    /**
     * Lets an idle worker park in the SynchronousQueue, because a hand-off reaches only a worker that is parked there.
     */
    private void parkForHandOff(ServiceThread receiver, String where) throws NotReproduced {
        if (!receiver.idle) throw new NotReproduced(where + "that worker is busy");
        release(receiver, List.of());
        until(() -> receiver.isBlocked() || !receiver.idle || !receiver.isAlive());
    }

    /** Lets a closed pool's idle workers exit, because the pool has not terminated until they have. */
    private void retireIdleWorkers(Pool pool, String where) throws NotReproduced, InterruptedException {
        for (ServiceThread thread : List.copyOf(service.threads.values())) {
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

    private void release(ServiceThread thread, List<String> orders) {
        moving.add(thread);
        Gate gate = gates.get(thread);
        if (gate.point == null) gate.event = () -> "nothing";
        gate.point = null;
        gate.orders = orders;
        gate.released.release();
    }

    /** Waits until every moving thread is at a gate again, or has ended. */
    private void settle(ServiceThread stepping, String where) throws NotReproduced, InterruptedException {
        long start = System.nanoTime();
        for (ServiceThread thread; (thread = moving.poll()) != null; ) {
            Semaphore arrived = gates.get(thread).arrived;
            while (!arrived.tryAcquire(10, TimeUnit.MILLISECONDS)) {
                boolean blocked = thread == stepping && thread.isBlocked() && arrived.availablePermits() == 0;
                if (blocked || System.nanoTime() - start > TIME_LIMIT_NANOS) {
                    throw new NotReproduced(where + thread.getName() + " is blocked");
                }
            }
        }
    }

    private void openEveryGate() {
        open = true;
        gates.values().forEach(gate -> gate.orders = List.of());
        gates.values().forEach(gate -> gate.released.release());
        // A client without `rounds` may stop at any time. A client with `rounds` must make its remaining requests, so
        // start one.
        for (Service.Kind kind : service.kinds.values()) {
            if (kind.rounds() == 0) continue;
            LongStream.rangeClosed(1, kind.count()).filter(n -> !clients.contains(kind.name() + "@" + n))
                .findFirst().ifPresent(n -> startClient(kind, n));
        }
    }

    /**
     * Waits until every thread is parked, without relying on a time-out. If any thread could continue, the first such
     * thread would need no wake-up and so would never park. Once all threads are parked and none has taken a step, none
     * ever will.
     */
    private void awaitStandstill() throws NotReproduced {
        until(() -> wentOn.get() != null || gates.keySet().stream()
            .allMatch(thread -> !(thread instanceof ServiceThread lane) || lane.isBlocked() || lane.getState() == Thread.State.TERMINATED));
        // A thread that retries never stays parked. It must fail one more complete attempt now that the other threads
        // are parked.
        Map<ServiceThread, Long> retries = new HashMap<>();
        service.threads.values().forEach(thread -> retries.put(thread, thread.retries));
        retries.values().removeIf(count -> count == 0);
        until(() -> wentOn.get() != null || retries.entrySet().stream().allMatch(e -> e.getKey().retries >= e.getValue() + 2));
        if (wentOn.get() != null) throw new NotReproduced("after the last step, " + wentOn.get().getName() + " went on");
        if (service.unfinished.get() == 0) throw new NotReproduced("all work has ended");
    }

    private static void compare(Set<String> seen, Set<String> predicted) throws NotReproduced {
        for (String fact : seen) {
            if (!predicted.contains(fact)) throw new NotReproduced("the JVM shows `" + fact + "`, which was not predicted");
        }
        for (String fact : predicted) {
            if (!seen.contains(fact)) throw new NotReproduced("the JVM does not show `" + fact + "`");
        }
    }

    /** Polls until the condition holds. Running out of time means "not reproduced", and never counts as a hang. */
    private static void until(BooleanSupplier condition) throws NotReproduced {
        for (long start = System.nanoTime(); !condition.getAsBoolean(); LockSupport.parkNanos(50_000)) {
            if (System.nanoTime() - start > TIME_LIMIT_NANOS) throw new NotReproduced("the threads never came to rest");
        }
    }

    private Gate ownGate() { return gates.get(Thread.currentThread()); }

    @Override public void threadCreated(ServiceThread thread) {
        gates.put(thread, new Gate());
        moving.add(thread);
    }

    @Override public void gate() {
        if (open) wentOn.compareAndSet(null, ServiceThread.current());
        idleGate();
    }

    @Override public void idleGate() {
        if (open) return;
        ownGate().arrived.release();
        ownGate().released.acquireUninterruptibly();
    }

    @Override public void pause(String point) {
        // After the verdict, park the threads that retry a submit. They would otherwise use the CPU until the JVM
        // exits.
        while (judged) ownGate().released.acquireUninterruptibly();
        if (!chooses("until:" + point)) return;
        ownGate().point = point;
        idleGate();
        // `execute` calls none of our code between seeing that the pool has no workers and starting one. For two
        // threads to both see no workers, they must leave this point at the same instant.
        boolean isFirst = chooses("races-first");
        if (!isFirst && !chooses("races-second")) return;
        long start = System.nanoTime();
        for (int own = 0; own < EXCHANGES && System.nanoTime() - start < TIME_LIMIT_NANOS / MAX_ATTEMPTS; ) {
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

    @Override public long timeoutNanos() { return chooses("time-out") ? 0 : FOREVER; }

    @Override public void note(Supplier<String> event) { ownGate().event = event; }

    @Override public void threadEnding() { ownGate().arrived.release(); }

    @Override public boolean startsSpares() { return false; }

    @Override public boolean hasTraffic() { return !open; }
}
