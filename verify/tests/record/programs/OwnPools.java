import static org.junit.Assert.assertEquals;

import java.util.concurrent.*;
import org.junit.*;

/** JUnit tests that each make their own service, and so their own pool. Only one of them shuts it down. */
public class OwnPools {
    private final Renderer renderer = new Renderer();

    @BeforeClass
    public static void warmUp() throws Exception { Fonts.load(); }

    @Test(timeout = 600_000)
    public void withTheRunnersTimeOut() throws Exception { assertEquals(1, (int) renderer.document().get()); }

    @Test
    public void withItsOwnTimeOut() throws Exception { assertEquals(1, (int) renderer.document().get(10, TimeUnit.MINUTES)); }

    @Test
    public void shuttingDown() throws Exception {
        assertEquals(1, (int) renderer.document().get());
        renderer.pool.shutdown();
    }
}

class Renderer {
    final ExecutorService pool = Executors.newFixedThreadPool(4);

    Future<Integer> document() { return pool.submit(() -> pool.submit(() -> 1).get()); }
}

/** This class's nested wait runs once, as the class is initialised. */
class Fonts {
    private static final ExecutorService POOL = Executors.newFixedThreadPool(2);
    private static final int COUNT = new Scanner(POOL).count();

    static int load() { return COUNT; }
}

class Scanner {
    private final ExecutorService pool;

    Scanner(ExecutorService pool) { this.pool = pool; }

    int count() { return CompletableFuture.supplyAsync(() -> CompletableFuture.supplyAsync(() -> 1, pool).join(), pool).join(); }
}
