import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;

/** Starves a pool with the given number of workers, prints "hung", and exits when its standard input closes. */
public final class Starved {
    private Starved() {}

    public static void main(String[] args) throws Exception {
        int workers = Integer.parseInt(args[0]);
        ExecutorService pool = Executors.newFixedThreadPool(workers);
        CountDownLatch started = new CountDownLatch(workers), submitted = new CountDownLatch(workers);
        for (int i = 0; i < workers; i++) {
            pool.submit(() -> {
                started.countDown();
                started.await();
                var child = pool.submit(() -> 1);
                submitted.countDown();
                return child.get();
            });
        }
        submitted.await();
        System.out.println("hung");
        System.in.read();
        Runtime.getRuntime().halt(0);
    }
}
