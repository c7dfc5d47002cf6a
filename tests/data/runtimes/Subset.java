// One handler submits parent and child, and waits only for that child.
// The request ends with parent running, so the next request puts a second parent on the last worker.
import java.util.concurrent.*;

public class Subset {
    static final ExecutorService work = Executors.newFixedThreadPool(2);
    static final CountDownLatch bothRunning = new CountDownLatch(2);

    static Object parent() throws Exception {
        bothRunning.countDown();
        pass(bothRunning);
        return work.submit(() -> {}).get();
    }

    public static void main(String[] args) throws Exception {
        Future<?> parent = null;
        for (int request = 0; request < 2; request++) {
            Future<?> child = work.submit(() -> {});
            parent = work.submit(Subset::parent);
            child.get();
        }
        pass(bothRunning);
        watchdog(parent);
    }

    static void pass(CountDownLatch gate) {
        try { gate.await(); } catch (InterruptedException e) { throw new IllegalStateException(e); }
    }

    /** Called after the program has released every thread that it held back. Prints HUNG if the work does not end. */
    static void watchdog(Future<?> work) throws Exception {
        try { work.get(3, TimeUnit.SECONDS); } catch (TimeoutException e) {
            System.out.println("HUNG");
            Runtime.getRuntime().halt(1);
        }
        System.out.println("ENDED");
        Runtime.getRuntime().halt(0);
    }
}
