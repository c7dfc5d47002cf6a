import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;

/** A healthy run of a program that hangs at four requests, for `install-check` to record and provoke. */
public class Nested {
    public static void main(String[] arguments) throws Exception {
        ExecutorService pool = Executors.newFixedThreadPool(4);
        for (int request = 0; request < 3; request++) {
            pool.submit(() -> pool.submit(() -> "image").get()).get();
        }
        pool.shutdown();
    }
}
