import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;

/** Two workloads of workloads.rs on the JDK's pool. The first run of two warms the compiler up. */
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

    static double measure(String workload) {
        return switch (workload) {
            case "short" -> rate(64_000, 5_000);
            case "empty" -> rate(1_600_000, 0);
            default -> throw new IllegalArgumentException(workload);
        };
    }

    public static void main(String[] args) {
        measure(args[0]);
        System.out.println(measure(args[0]));
        POOL.shutdown();
    }
}
