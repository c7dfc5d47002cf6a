import com.google.common.collect.Lists;
import com.google.common.util.concurrent.*;
import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.atomic.AtomicInteger;

/**
 * Hands the JDK objects whose overridable methods count their calls, and prints the counts. A recorded run must print
 * the same as a bare run.
 */
public final class Overrides {
    private static final Map<String, AtomicInteger> CALLS = new ConcurrentSkipListMap<>();

    private static <T> T called(String method, T result) {
        CALLS.computeIfAbsent(method, key -> new AtomicInteger()).incrementAndGet();
        return result;
    }

    private static final class Task implements Callable<Integer> {
        @Override public Integer call() { return called("call", 1); }
        @Override public int hashCode() { return called("hashCode", 1); }
        @Override public boolean equals(Object other) { return called("equals", this == other); }
        @Override public String toString() { return called("toString", ""); }
    }

    /** A queue of the application's own, with no field that gives its capacity. */
    private static final class Backlog extends LinkedTransferQueue<Runnable> {
        @Override public int remainingCapacity() { return called("remainingCapacity", 1); }
        @Override public int size() { return called("size", super.size()); }
    }

    private static final class Decorated<V> extends FutureTask<V> implements RunnableScheduledFuture<V> {
        Decorated(Callable<V> task) { super(task); }
        @Override public boolean isPeriodic() { return called("isPeriodic", false); }
        @Override public long getDelay(TimeUnit unit) { return 0; }
        @Override public int compareTo(Delayed other) { return 0; }
    }

    public static void main(String[] args) throws Exception {
        ExecutorService pool = new ThreadPoolExecutor(2, 2, 0, TimeUnit.SECONDS, new Backlog()) {
            @Override public int getCorePoolSize() { return called("getCorePoolSize", 2); }
            @Override public BlockingQueue<Runnable> getQueue() { return called("getQueue", super.getQueue()); }
        };
        ListeningExecutorService listening = MoreExecutors.listeningDecorator(pool);
        Futures.allAsList(Lists.transform(Arrays.asList(1, 2, 3), order -> listening.submit(new Task()))).get();

        CompletionService<Integer> service = new ExecutorCompletionService<Integer>(pool) {
            @Override public int hashCode() { return called("service.hashCode", 1); }
        };
        service.submit(new Task());
        service.take().get();

        Semaphore permits = new Semaphore(1) {
            @Override public int availablePermits() { return called("availablePermits", 1); }
        };
        permits.acquire();
        CountDownLatch latch = new CountDownLatch(1) {
            @Override public long getCount() { return called("getCount", 1); }
        };
        latch.countDown();
        latch.await();
        new CyclicBarrier(1) {
            @Override public int getParties() { return called("getParties", 1); }
        }.await();

        new ForkJoinPool(2) {
            @Override public int getParallelism() { return called("getParallelism", 2); }
        }.submit(() -> 1).get();

        new ScheduledThreadPoolExecutor(1) {
            @Override protected <V> RunnableScheduledFuture<V> decorateTask(Callable<V> task, RunnableScheduledFuture<V> plain) {
                return new Decorated<>(task);
            }
        }.submit(new Task()).get();

        // The agent looks four times a second for threads that are blocked on a monitor.
        Object monitor = new Task();
        Thread blocked = new Thread(() -> { synchronized (monitor) { called("entered", 1); } }) {
            @Override public State getState() { return called("getState", super.getState()); }
            @Override public long getId() { return called("getId", super.getId()); }
        };
        synchronized (monitor) {
            blocked.start();
            Thread.sleep(800);
        }
        blocked.join();
        System.out.println("calls: " + CALLS);
        System.exit(0);
    }
}
