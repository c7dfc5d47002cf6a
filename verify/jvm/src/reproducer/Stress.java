/** Runs the scenario unsteered, a bounded number of times, and requires all of its work to end. */
final class Stress implements Director {
    private static final long STALL_NANOS = TimeUnit.SECONDS.toNanos(5);

    private final LongAdder steps = new LongAdder();

    /** Each of the runs has fresh pools. `load` has a line `CLIENT THREADS ROUNDS` for each client. */
    boolean completes(String scenario, String load, int runs) {
        long ended = 0;
        for (int run = 1; run <= runs; run++) {
            Service service = new Service(scenario, this);
            service.pools.values().forEach(pool -> pool.setKeepAliveTime(1, TimeUnit.MILLISECONDS));
            List<Lane> clients = new ArrayList<>();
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
            service.pools.values().forEach(ThreadPoolExecutor::shutdown);
            ended += service.ended.sum();
        }
        Snapshot.say("ALL WORK ENDED on Java " + System.getProperty("java.version") + ": " + ended
            + " requests and tasks in " + runs + (runs == 1 ? " run" : " runs") + ". This is a sample, not a proof.");
        return true;
    }

    private boolean drains(Service service, List<Lane> clients) {
        long seen = -1, since = 0;
        while (clients.stream().anyMatch(Thread::isAlive) || service.unfinished.get() > 0) {
            if (steps.sum() != seen || !service.threads.values().stream().allMatch(Lane::isBlocked)) {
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
        if (ThreadLocalRandom.current().nextInt(8) == 0) Thread.yield();
    }
}
