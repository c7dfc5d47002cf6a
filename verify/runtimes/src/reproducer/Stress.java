/** Runs the scenario without steering, makes every choice at random, and checks that all work ends. */
final class Stress implements Director {
    private static final long STALL_NANOS = TimeUnit.SECONDS.toNanos(5);
    private static final int MAX_WARM_WORKERS = 200;
    /** The options that only a trace can choose. A stress test never chooses them. */
    private static final Set<String> STEERED = Set.of("miscount", "steal", "leaves", "time-out");

    private final LongAdder steps = new LongAdder();

    /**
     * Returns whether all work ends in every run. Each run has new pools. `load` has a line `CLIENT THREADS ROUNDS` for
     * each client.
     */
    boolean completes(String scenario, String load, int runs) {
        long ended = 0, failed = 0, timeOuts = 0;
        for (int run = 1; run <= runs; run++) {
            Service service = new Service(scenario, this);
            service.pools.values().forEach(pool -> warm(service, pool));
            List<ServiceThread> clients = new ArrayList<>();
            for (String line : load.lines().toList()) {
                String[] word = line.split(" ");
                for (long number = 1; number <= Long.parseLong(word[1]); number++) {
                    clients.add(service.startClient(service.kinds.get(word[0]), number, Long.parseLong(word[2])));
                }
            }
            if (!drains(service, clients)) {
                Snapshot.say("STALLED in run " + run + ": every thread is blocked, and work is unfinished:");
                new Snapshot(service).print();
                return false;
            }
            service.pools.values().forEach(pool -> pool.shutdown(false));
            ended += service.ended.sum();
            failed += service.failed.sum();
            timeOuts += service.timeOuts.sum();
        }
        Snapshot.say("ALL WORK ENDED on Java " + System.getProperty("java.version") + ": " + ended + " requests and tasks in "
            + runs + (runs == 1 ? " run" : " runs") + ", with " + failed + " failures and " + timeOuts
            + " time-outs. This is a sample, not a proof.");
        return true;
    }

    /** Starts some core workers, and waits until they are ready for a hand-off. */
    private void warm(Service service, Pool pool) {
        long workers = pool.keys.has("lanes") ? 0 : number(0, Math.min(pool.keys.size("core"), MAX_WARM_WORKERS));
        LongStream.range(0, workers).forEach(worker -> pool.startIdle());
        LongSupplier parked = () -> service.threads.values().stream().filter(it -> it.workers.pool() == pool && it.isBlocked()).count();
        while (parked.getAsLong() < pool.lanes.stream().mapToLong(Pool.JdkExecutor::getPoolSize).sum()) LockSupport.parkNanos(50_000);
    }

    /** Waits for all work to end. Returns false if every thread stays blocked for STALL_NANOS. */
    private boolean drains(Service service, List<ServiceThread> clients) {
        long seen = -1, since = 0;
        while (clients.stream().anyMatch(Thread::isAlive) || service.unfinished.get() > 0) {
            if (steps.sum() != seen || !service.threads.values().stream().allMatch(ServiceThread::isBlocked)) {
                seen = steps.sum();
                since = System.nanoTime();
            } else if (System.nanoTime() - since > STALL_NANOS) {
                return false;
            }
            LockSupport.parkNanos(1_000_000);
        }
        return true;
    }

    @Override public void gate() {
        steps.increment();
        pause("gate");
    }

    @Override public void pause(String point) {
        if (number(0, 7) == 0) Thread.yield();
    }

    @Override public boolean chooses(String option) { return !STEERED.contains(option) && number(0, 1) == 0; }

    @Override public long number(long least, long most) { return ThreadLocalRandom.current().nextLong(least - 1, most) + 1; }

    /** Most timed waits get no time-out, so that time-outs cannot hide a hang. */
    @Override public long timeoutNanos() { return number(0, 3) == 0 ? number(0, 100_000) : FOREVER; }
}
