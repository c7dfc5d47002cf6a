package com.example.libraries;

import com.google.common.cache.*;
import com.google.common.util.concurrent.*;
import com.sun.net.httpserver.HttpServer;
import java.net.*;
import java.net.http.*;
import java.util.concurrent.*;
import java.util.function.IntUnaryOperator;
import java.util.stream.IntStream;
import javax.servlet.http.*;
import org.eclipse.jetty.server.*;
import org.eclipse.jetty.server.handler.AbstractHandler;
import org.eclipse.jetty.util.thread.QueuedThreadPool;
import org.springframework.aop.framework.ProxyFactory;
import org.springframework.scheduling.annotation.*;
import org.springframework.scheduling.concurrent.ThreadPoolTaskExecutor;

/** One healthy request through each library and server. */
public final class Libraries {
    private static ThreadFactory named(String prefix) {
        return task -> new Thread(task, prefix + "-1");
    }

    private static void as(String name, Callable<?> request) throws Exception {
        Thread thread = named(name).newThread(() -> {
            try { request.call(); } catch (Exception e) { e.printStackTrace(); System.exit(1); }
        });
        thread.start();
        thread.join();
    }

    private static void nest(ExecutorService pool) {
        CompletableFuture.supplyAsync(() -> CompletableFuture.supplyAsync(() -> 1, pool).join(), pool).join();
    }

    public interface Shop {
        Future<Integer> place(Shop self) throws Exception;

        Future<Integer> reserve();
    }

    public static final class Orders implements Shop {
        @Async public Future<Integer> place(Shop self) throws Exception { return new AsyncResult<>(self.reserve().get()); }

        @Async public Future<Integer> reserve() { return new AsyncResult<>(1); }
    }

    public static void main(String[] args) throws Exception {
        Executors.newScheduledThreadPool(1, named("heartbeat")).scheduleAtFixedRate(() -> {}, 0, 10, TimeUnit.MILLISECONDS);

        ListeningExecutorService guava = MoreExecutors.listeningDecorator(Executors.newFixedThreadPool(4, named("guava-pool")));
        for (int round = 0; round < 3; round++) as("guava", () -> guava.submit(() -> Futures.allAsList(guava.submit(() -> 1), guava.submit(() -> 2)).get()).get());

        Cache<Integer, Integer> cache = CacheBuilder.newBuilder().build();
        as("cache", () -> guava.submit(() -> cache.get(1, () -> 1)).get());

        ThreadPoolTaskExecutor spring = new ThreadPoolTaskExecutor();
        spring.setCorePoolSize(3);
        spring.setTaskDecorator(task -> () -> task.run());
        spring.initialize();
        ProxyFactory factory = new ProxyFactory(new Orders());
        factory.addAdvice(new AnnotationAsyncExecutionInterceptor(spring));
        Shop orders = (Shop) factory.getProxy();
        as("spring", () -> orders.place(orders).get());

        ForkJoinPool forks = new ForkJoinPool(2);
        ExecutorService items = Executors.newFixedThreadPool(2, named("stream-items"));
        IntUnaryOperator remote = item -> CompletableFuture.supplyAsync(() -> item, items).join();
        as("stream", () -> forks.submit(() -> IntStream.range(0, 100).parallel().map(remote).sum()).get());

        ExecutorService behindJetty = Executors.newFixedThreadPool(4, named("behind-jetty"));
        Server jetty = new Server(new QueuedThreadPool(16));
        ServerConnector connector = new ServerConnector(jetty, 1, 1);
        connector.setHost("127.0.0.1");
        jetty.addConnector(connector);
        jetty.setHandler(new AbstractHandler() {
            @Override
            public void handle(String target, Request request, HttpServletRequest in, HttpServletResponse out) {
                nest(behindJetty);
                request.setHandled(true);
            }
        });
        jetty.start();

        ExecutorService behindJdk = Executors.newFixedThreadPool(4, named("behind-jdk"));
        ExecutorService jdkThreads = Executors.newFixedThreadPool(7, named("jdk-server"));
        HttpServer jdk = HttpServer.create(new InetSocketAddress("127.0.0.1", 0), 0);
        jdk.setExecutor(jdkThreads);
        jdk.createContext("/", exchange -> {
            nest(behindJdk);
            exchange.sendResponseHeaders(204, -1);
        });
        jdk.start();

        // The client's answers need the pool on which it is called.
        ExecutorService shared = Executors.newFixedThreadPool(2, named("http-pool"));
        HttpClient client = HttpClient.newBuilder().executor(shared).version(HttpClient.Version.HTTP_1_1).build();
        for (int port : new int[] {connector.getLocalPort(), jdk.getAddress().getPort()}) {
            HttpRequest request = HttpRequest.newBuilder(URI.create("http://127.0.0.1:" + port)).build();
            as("httpClient", () -> shared.submit(() -> client.send(request, HttpResponse.BodyHandlers.discarding())).get());
        }
        System.exit(0);
    }
}
