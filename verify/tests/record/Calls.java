import com.sun.net.httpserver.HttpServer;
import java.net.*;
import java.util.concurrent.*;
import java.util.function.IntConsumer;

/** Servers whose page at "/" fetches a leaf, from themselves or from another. */
public final class Calls {
    private static final ExecutorService HELPERS = Executors.newFixedThreadPool(2);

    private static void fetch(int port, String path) {
        try {
            URI.create("http://127.0.0.1:" + port + path).toURL().openStream().close();
        } catch (java.io.IOException e) {
            throw new IllegalStateException(e);
        }
    }

    /** Starts a server, tells the page its port, and returns that port. */
    private static int serve(String name, IntConsumer page) throws Exception {
        HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", 0), 0);
        int port = server.getAddress().getPort();
        server.setExecutor(Executors.newFixedThreadPool(3, task -> new Thread(task, name + "-1")));
        server.createContext("/", exchange -> {
            if (exchange.getRequestURI().getPath().equals("/")) page.accept(port);
            exchange.sendResponseHeaders(204, -1);
        });
        server.start();
        fetch(port, "/");
        return port;
    }

    private static void inTask(int port) {
        CompletableFuture.runAsync(() -> fetch(port, "/leaf"), HELPERS).join();
    }

    public static void main(String[] args) throws Exception {
        int other = serve("by-url", port -> fetch(port, "/leaf"));
        serve("by-task", Calls::inTask);
        serve("onward", port -> inTask(other));
        // A future completes shortly before its task ends, and the recording must see the end.
        HELPERS.shutdown();
        HELPERS.awaitTermination(1, TimeUnit.MINUTES);
        System.exit(0);
    }
}
