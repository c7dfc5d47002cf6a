import java.util.concurrent.*;

/** Makes as many single-thread executors as its argument says. A task on one waits for a task on another. */
public class Shards {
    public static void main(String[] args) throws Exception {
        ThreadPoolExecutor[] shards = new ThreadPoolExecutor[Integer.parseInt(args[0])];
        for (int i = 0; i < shards.length; i++) {
            shards[i] = new ThreadPoolExecutor(1, 1, 1, TimeUnit.MINUTES, new LinkedBlockingQueue<>());
            shards[i].allowCoreThreadTimeOut(true);
        }
        shards[0].submit(() -> shards[1].submit(() -> 1).get()).get();
        for (ThreadPoolExecutor shard : shards) {
            shard.shutdown();
            shard.awaitTermination(1, TimeUnit.MINUTES);
        }
    }
}
