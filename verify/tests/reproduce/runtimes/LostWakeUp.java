import java.util.concurrent.*;

/**
 * `LostWakeUp KIND ROUNDS`: a task on a pool of four workers submits three parts, and all four meet at a latch. There
 * are enough workers, so this prints `HUNG` only if the pool loses a wake-up and leaves a part queued.
 */
public final class LostWakeUp {
    private static final int WORKERS = 4;

    public static void main(String[] args) throws Exception {
        System.setProperty("jdk.virtualThreadScheduler.parallelism", Integer.toString(WORKERS));
        Executor pool = args[0].equals("fork-join")
            ? new ForkJoinPool(WORKERS)
            : (Executor) Executors.class.getMethod("newVirtualThreadPerTaskExecutor").invoke(null);
        for (int round = 0; round < Integer.parseInt(args[1]); round++) {
            CountDownLatch met = new CountDownLatch(WORKERS), over = new CountDownLatch(1);
            pool.execute(() -> {
                for (int part = 1; part < WORKERS; part++) pool.execute(() -> meet(met));
                meet(met);
                over.countDown();
            });
            if (!over.await(4, TimeUnit.SECONDS)) {
                System.out.println("HUNG in round " + round);
                Runtime.getRuntime().halt(0);
            }
        }
    }

    /** The monitor pins a virtual thread to its carrier, before JDK 24. */
    private static void meet(CountDownLatch met) {
        synchronized (Thread.currentThread()) {
            met.countDown();
            try {
                met.await();
            } catch (InterruptedException e) {
                throw new IllegalStateException(e);
            }
        }
    }
}
