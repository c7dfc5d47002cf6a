/** Moves one thread at a time along the trace, then opens every gate and judges what is left. */
final class Steering implements Director {
    private static final long PATIENCE_NANOS = TimeUnit.SECONDS.toNanos(60);

    /** Where a thread waits for its next step. */
    private static final class Gate {
        final Semaphore arrived = new Semaphore(0);
        volatile CountDownLatch latch;
        volatile Supplier<String> event;
    }

    private static final class NotShown extends Exception {
        private static final long serialVersionUID = 1;

        NotShown(String reason) { super(reason); }
    }

    private final Service service;
    private final Map<Lane, Gate> gates = new ConcurrentHashMap<>();
    /** Threads that the current step has set going, and that have to reach a gate before the next. */
    private final Queue<Lane> moving = new ConcurrentLinkedQueue<>();
    private final Set<String> clients = new HashSet<>();
    private volatile boolean open;
    /** The first thread that got anywhere once the gates were open. */
    private final AtomicReference<Lane> wentOn = new AtomicReference<>();

    Steering(String scenario) { service = new Service(scenario, this); }

    /** Whether the trace happens on this JVM and ends in exactly the predicted hang. */
    boolean confirms(String trace, String hang) throws InterruptedException {
        List<String> steps = trace.lines().toList();
        try {
            for (int i = 0; i < steps.size(); i++) follow(i + 1, steps.get(i));
            openEveryGate();
            awaitStandstill();
            Snapshot snapshot = new Snapshot(service);
            compare(snapshot.facts, hang.lines().collect(Collectors.toSet()));
            Snapshot.say("HANG on Java " + System.getProperty("java.version") + ", as predicted, after "
                + steps.size() + " steps and with every gate open:");
            snapshot.print();
            if (ManagementFactory.getThreadMXBean().findDeadlockedThreads() == null) {
                Snapshot.say("The JVM's own detector, findDeadlockedThreads(), sees nothing.");
            }
            return true;
        } catch (NotShown e) {
            Snapshot.say("NOT REPRODUCED: " + e.getMessage());
            return false;
        }
    }

    private void follow(int number, String step) throws NotShown, InterruptedException {
        String where = "step " + number + " is `" + step + "`, but ";
        String[] word = step.split(" ");
        if (word[0].contains("@") && !clients.contains(word[0])) {
            String[] client = word[0].split("@");
            startClient(service.kinds.get(client[0]), Long.parseLong(client[1]));
            settle(null, where);
        }
        Lane thread = service.threads.get(word[0]);
        if (thread == null) throw new NotShown(where + "there is no such thread");
        if (thread.idle) {
            // An exit is a keep-alive that runs out at once.
            service.pools.get(word[0].split("/")[0]).setKeepAliveTime(word[1].equals("exit") ? 0 : 1, TimeUnit.DAYS);
        }
        Lane receiver = word.length == 6 && word[4].equals("started") ? service.threads.get(word[5]) : null;
        if (receiver != null) parkForHandOff(receiver, where);
        release(thread);
        settle(thread, where);
        String seen = word[0] + " " + gates.get(thread).event.get();
        if (!seen.equals(step)) throw new NotShown(where + "the JVM did `" + seen + "`");
    }

    /** A hand-off only reaches a worker that is really parked in the SynchronousQueue. */
    private void parkForHandOff(Lane receiver, String where) throws NotShown {
        if (!receiver.idle) throw new NotShown(where + "that worker is busy");
        service.pools.get(receiver.getName().split("/")[0]).setKeepAliveTime(1, TimeUnit.DAYS);
        release(receiver);
        until(() -> receiver.isBlocked() || !receiver.idle || !receiver.isAlive());
    }

    private void startClient(Service.Kind kind, long number) {
        if (number > kind.count()) return;
        clients.add(service.startClient(kind, number, kind.rounds() == 0 ? Long.MAX_VALUE : kind.rounds()).getName());
    }

    private void release(Lane thread) {
        moving.add(thread);
        Gate gate = gates.get(thread);
        gate.event = () -> "nothing";
        gate.latch.countDown();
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
        service.pools.values().forEach(pool -> pool.setKeepAliveTime(1, TimeUnit.DAYS));
        List<Lane> waiting = List.copyOf(service.threads.values());
        open = true;
        waiting.forEach(thread -> gates.get(thread).latch.countDown());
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
        until(() -> wentOn.get() != null || service.threads.values().stream().allMatch(Lane::isBlocked));
        // Those that retry a submit must fail one whole attempt more, now that the rest are parked.
        Map<Lane, Long> rejections = new HashMap<>();
        service.threads.values().forEach(thread -> rejections.put(thread, thread.rejections));
        rejections.values().removeIf(count -> count == 0);
        until(() -> wentOn.get() != null
            || rejections.entrySet().stream().allMatch(e -> e.getKey().rejections >= e.getValue() + 2));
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

    @Override public void born(Lane thread) {
        gates.put(thread, new Gate());
        moving.add(thread);
    }

    @Override public void gate() {
        if (open) return;
        Gate gate = gates.get(Lane.current());
        CountDownLatch latch = gate.latch = new CountDownLatch(1);
        gate.arrived.release();
        try {
            latch.await();
        } catch (InterruptedException e) {
            Service.crash(e);
        }
    }

    @Override public void note(Supplier<String> event) {
        Lane thread = Lane.current();
        gates.get(thread).event = event;
        if (open && event != IDLE && event != EXIT) wentOn.compareAndSet(null, thread);
    }

    @Override public void dying() { gates.get(Lane.current()).arrived.release(); }

    @Override public boolean hasTraffic() { return !open; }
}
