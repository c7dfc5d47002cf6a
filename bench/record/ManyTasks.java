import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;

/** Submits tasks that do nothing, a thousand at a time, and waits for each. The argument is the number of tasks. */
public final class ManyTasks {
    private ManyTasks() {}

    public static void main(String[] arguments) throws Exception {
        ExecutorService pool = Executors.newFixedThreadPool(2);
        run(pool, Integer.parseInt(arguments[0]));
        pool.shutdown();
    }

    static void run(ExecutorService pool, int count) throws Exception {
        for (int first = 0; first < count; first += 1000) {
            List<Future<Integer>> futures = new ArrayList<>();
            for (int i = first; i < Math.min(count, first + 1000); i++) {
                int value = i;
                futures.add(pool.submit(() -> value));
            }
            for (Future<Integer> future : futures) future.get();
        }
    }
}
