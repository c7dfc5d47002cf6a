// On ForkJoinPool(2) a parent joins its child, which waits on a latch that a task from outside counts down.
// A join does not take tasks from outside, and the child's worker counts as active, so no spare starts.
import java.util.concurrent.*;

public class NoSpare {
    static final CountDownLatch ready = new CountDownLatch(1), stolen = new CountDownLatch(1);

    static void parent() {
        ForkJoinTask<?> child = ForkJoinTask.adapt(() -> { stolen.countDown(); pass(ready); }).fork();
        pass(stolen); // only a delay
        child.join();
    }

    public static void main(String[] args) throws Exception {
        ForkJoinPool work = new ForkJoinPool(2);
        Future<?> parent = work.submit(NoSpare::parent);
        pass(stolen);
        work.submit(ready::countDown);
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
