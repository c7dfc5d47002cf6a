import java.util.Arrays;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;

/** The workloads of workloads.rs on the JDK's pool. The first run of two warms the compiler up. */
public class Jdk {
    static final ThreadPoolExecutor POOL = new ThreadPoolExecutor(
            2, 2, 1, TimeUnit.MINUTES, new ArrayBlockingQueue<>(1024), (task, pool) -> {
                try {
                    pool.getQueue().put(task);
                } catch (InterruptedException interrupted) {
                    throw new RejectedExecutionException(interrupted);
                }
            });

    static double rate(int tasks, long nanosEach) {
        AtomicLong ended = new AtomicLong();
        Runnable task = () -> {
            if (nanosEach > 0) {
                long began = System.nanoTime();
                while (System.nanoTime() - began < nanosEach) { }
            }
            ended.incrementAndGet();
        };
        long began = System.nanoTime();
        for (int i = 0; i < tasks; i++) POOL.execute(task);
        while (ended.get() < tasks) LockSupport.parkNanos(500_000);
        return tasks * 1e9 / (System.nanoTime() - began);
    }

    static double roundTrip() throws Exception {
        long[] times = new long[10_000];
        for (int i = 0; i < times.length; i++) {
            long began = System.nanoTime();
            POOL.submit(() -> 1).get();
            times[i] = System.nanoTime() - began;
        }
        Arrays.sort(times);
        return times[times.length / 2] / 1e3;
    }

    static double measure(String workload) throws Exception {
        return switch (workload) {
            case "short" -> rate(200_000, 5_000);
            case "empty" -> rate(2_000_000, 0);
            case "round-trip" -> roundTrip();
            default -> throw new IllegalArgumentException(workload);
        };
    }

    public static void main(String[] args) throws Exception {
        measure(args[0]);
        System.out.println(measure(args[0]));
        POOL.shutdown();
    }
}
