import java.util.concurrent.*;
import org.testng.annotations.Test;

/** TestNG runs a test that has a time-out on a pool of its own. That pool and its time-out are not the service's. */
public class TestNgPools {
    static class Renderer {
        final ExecutorService pool = Executors.newFixedThreadPool(4);

        int render() throws Exception {
            return pool.submit(() -> pool.submit(() -> 1).get()).get();
        }
    }

    private final Renderer renderer = new Renderer();

    @Test(timeOut = 600_000)
    public void withTimeOut() throws Exception {
        renderer.render();
    }

    @Test
    public void withoutTimeOut() throws Exception {
        renderer.render();
    }
}
