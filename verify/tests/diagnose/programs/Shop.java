package shop;

import com.google.common.cache.CacheBuilder;
import com.google.common.cache.CacheLoader;
import com.google.common.cache.LoadingCache;
import com.sun.net.httpserver.HttpServer;
import java.net.InetSocketAddress;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.*;
import javax.sql.DataSource;
import kotlinx.coroutines.BuildersKt;
import kotlinx.coroutines.CoroutineDispatcher;
import kotlinx.coroutines.Dispatchers;

/**
 * Services that use real libraries. The arguments are a case and a number of clients. Each case hangs with 2 clients,
 * and keeps running with 1. The program prints "ready" once every client is in a request, and runs until standard input
 * is closed.
 */
public final class Shop {
    interface Body { void run() throws Exception; }

    static CountDownLatch all;

    public static void main(String[] args) throws Exception {
        int clients = Integer.parseInt(args[1]);
        all = new CountDownLatch(clients);
        Body request = (Body) Shop.class.getDeclaredMethod(args[0]).invoke(null);
        List<Thread> threads = new ArrayList<>();
        for (int i = 0; i < clients; i++) threads.add(new Thread(unchecked(() -> { while (true) request.run(); }), "client-" + i));
        threads.forEach(Thread::start);
        all.await();
        System.out.println("ready");
        new Thread(unchecked(() -> { System.in.readAllBytes(); Runtime.getRuntime().halt(0); }), "input").start();
        for (Thread thread : threads) thread.join();
    }

    static Runnable unchecked(Body body) {
        return () -> { try { body.run(); } catch (Exception e) { throw new IllegalStateException(e); } };
    }
    /** Blocks until every client has called this method. */
    static void meet() { all.countDown(); unchecked(() -> { all.await(); Thread.sleep(20); }).run(); }

    static Body twoConnections(DataSource source) { return () -> Invoices.total(source::getConnection); }
    static final String DATABASE = "jdbc:h2:mem:shop";

    static Body hikari() {
        var source = new com.zaxxer.hikari.HikariDataSource();
        source.setJdbcUrl(DATABASE);
        source.setMaximumPoolSize(2);
        return twoConnections(source);
    }
    static Body dbcp2() {
        var source = new org.apache.commons.dbcp2.BasicDataSource();
        source.setUrl(DATABASE);
        source.setMaxTotal(2);
        return twoConnections(source);
    }
    static Body c3p0() {
        var source = new com.mchange.v2.c3p0.ComboPooledDataSource();
        source.setJdbcUrl(DATABASE);
        source.setMinPoolSize(2);
        source.setMaxPoolSize(2);
        return twoConnections(source);
    }
    static Body h2() {
        var source = org.h2.jdbcx.JdbcConnectionPool.create(DATABASE, "", "");
        source.setMaxConnections(2);
        return twoConnections(source);
    }
    static Body tomcatJdbc() {
        var source = new org.apache.tomcat.jdbc.pool.DataSource();
        source.setDriverClassName("org.h2.Driver");
        source.setUrl(DATABASE);
        source.setInitialSize(2);
        source.setMaxActive(2);
        return twoConnections(source);
    }

    /** A server whose responses have a body, which keeps a connection in use until it is read. */
    static String upstream() throws Exception {
        HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", 0), 50);
        server.createContext("/", it -> { it.sendResponseHeaders(200, 50_000); it.getResponseBody().write(new byte[50_000]); it.close(); });
        server.start();
        return "http://127.0.0.1:" + server.getAddress().getPort() + "/";
    }
    static Body httpClient() throws Exception {
        String url = upstream();
        var pool = org.apache.hc.client5.http.impl.io.PoolingHttpClientConnectionManagerBuilder.create().setMaxConnPerRoute(2).build();
        var client = org.apache.hc.client5.http.impl.classic.HttpClients.custom().setConnectionManager(pool).build();
        return () -> Invoices.total(() -> client.executeOpen(null, new org.apache.hc.client5.http.classic.methods.HttpGet(url), null));
    }
    static Body jettyClient() throws Exception {
        String url = upstream();
        var client = new org.eclipse.jetty.client.HttpClient();
        client.setMaxConnectionsPerDestination(2);
        client.start();
        return () -> {
            var list = new org.eclipse.jetty.client.InputStreamResponseListener();
            client.newRequest(url).send(list);
            list.get(1, TimeUnit.HOURS);
            Invoices.totalOf(() -> client.GET(url));
            list.getInputStream().readAllBytes();
        };
    }
    static Body okHttp() throws Exception {
        var request = new okhttp3.Request.Builder().url(upstream()).build();
        var client = new okhttp3.OkHttpClient.Builder().proxy(java.net.Proxy.NO_PROXY).build();
        client.dispatcher().setMaxRequestsPerHost(2);
        return nested(task -> client.newCall(request).enqueue(new okhttp3.Callback() {
            @Override public void onFailure(okhttp3.Call call, java.io.IOException failure) { throw new IllegalStateException(failure); }
            @Override public void onResponse(okhttp3.Call call, okhttp3.Response response) { response.close(); task.run(); }
        }));
    }

    static Body nested(Executor pool) {
        return () -> CompletableFuture.runAsync(() -> Invoices.totalOf(() -> CompletableFuture.runAsync(() -> { }, pool).join()), pool).join();
    }
    static Body throttle() {
        var executor = new org.springframework.core.task.SimpleAsyncTaskExecutor("task-");
        executor.setConcurrencyLimit(2);
        return () -> executor.submit(() -> Invoices.total(executor)).get();
    }
    static Body kotlin() {
        CoroutineDispatcher dispatcher = Dispatchers.getDefault();
        return () -> BuildersKt.runBlocking(dispatcher, (scope, next) -> Invoices.total(dispatcher));
    }
    /** Each client has an event loop, and a third loop stays idle. With one client, the subtask goes to that loop. */
    static Body netty() throws Exception {
        var group = new io.netty.channel.MultiThreadIoEventLoopGroup(3, io.netty.channel.nio.NioIoHandler.newFactory());
        var spare = group.next();
        spare.submit(() -> { }).get();
        boolean alone = all.getCount() == 1;
        var loops = new LinkedBlockingQueue<>(List.of(group.next(), group.next()));
        ThreadLocal<Executor> own = ThreadLocal.withInitial(loops::remove);
        return () -> {
            Executor loop = own.get();
            Runnable task = () -> Invoices.totalOf(() -> CompletableFuture.runAsync(() -> { }, alone ? spare : loop).join());
            CompletableFuture.runAsync(task, loop).join();
        };
    }
    /** One client loads an entry through the pool, while the pool's only worker waits for that entry. */
    static Body guavaCache() {
        ExecutorService pool = Executors.newFixedThreadPool(1);
        Semaphore loader = new Semaphore(1);
        CountDownLatch loading = new CountDownLatch(1);
        LoadingCache<String, Integer> rates = CacheBuilder.newBuilder().build(CacheLoader.from(key -> {
            loading.countDown();
            Invoices.totalOf(() -> pool.submit(() -> 1).get());
            return 1;
        }));
        return () -> {
            if (!loader.tryAcquire()) pool.submit(() -> { loading.await(); all.countDown(); return rates.get("eur"); }).get();
            rates.invalidateAll();
            rates.get("eur");
            loader.release();
        };
    }

    /** A request to a server. In both servers below, a request to "/" calls "/inner" on the same server. */
    static Body get(String[] url) {
        return () -> URI.create(url[0]).toURL().openConnection(java.net.Proxy.NO_PROXY).getInputStream().close();
    }
    static Body tomcat() throws Exception {
        String[] url = new String[1];
        var tomcat = new org.apache.catalina.startup.Tomcat();
        tomcat.setBaseDir(Files.createDirectories(java.nio.file.Path.of("tomcat")).toString());
        tomcat.setPort(0);
        tomcat.getConnector().setProperty("address", "127.0.0.1");
        tomcat.getConnector().setProperty("maxThreads", "2");
        var context = tomcat.addContext("", null);
        HttpClient client = HttpClient.newBuilder().proxy(HttpClient.Builder.NO_PROXY).version(HttpClient.Version.HTTP_1_1).build();
        org.apache.catalina.startup.Tomcat.addServlet(context, "shop", new jakarta.servlet.http.HttpServlet() {
            @Override protected void doGet(jakarta.servlet.http.HttpServletRequest request, jakarta.servlet.http.HttpServletResponse response) {
                HttpRequest inner = HttpRequest.newBuilder(URI.create(url[0] + "inner")).build();
                if (request.getRequestURI().equals("/")) Invoices.totalOf(() -> client.send(inner, HttpResponse.BodyHandlers.discarding()));
            }
        });
        context.addServletMappingDecoded("/*", "shop");
        tomcat.start();
        url[0] = "http://127.0.0.1:" + tomcat.getConnector().getLocalPort() + "/";
        return get(url);
    }
    static Body jetty() throws Exception {
        String[] url = new String[1];
        var threads = new org.eclipse.jetty.util.thread.QueuedThreadPool(4, 4);
        threads.setReservedThreads(0);
        var server = new org.eclipse.jetty.server.Server(threads);
        var connector = new org.eclipse.jetty.server.ServerConnector(server, 1, 1);
        connector.setHost("127.0.0.1");
        server.addConnector(connector);
        server.setHandler(new org.eclipse.jetty.server.Handler.Abstract() {
            @Override public boolean handle(org.eclipse.jetty.server.Request request, org.eclipse.jetty.server.Response response, org.eclipse.jetty.util.Callback done) {
                if (request.getHttpURI().getPath().equals("/")) Invoices.totalOf(get(new String[] {url[0] + "inner"}));
                done.succeeded();
                return true;
            }
        });
        server.start();
        url[0] = "http://127.0.0.1:" + connector.getLocalPort() + "/";
        return get(url);
    }
}

final class Invoices {
    static void total(Callable<AutoCloseable> connections) throws Exception {
        try (AutoCloseable first = connections.call()) {
            Shop.meet();
            connections.call().close();
        }
    }
    static void totalOf(Shop.Body part) { Shop.meet(); Shop.unchecked(part).run(); }
    static void total(Executor throttled) { Shop.meet(); throttled.execute(() -> { }); }
    static Object total(CoroutineDispatcher dispatcher) {
        Shop.meet();
        try {
            return BuildersKt.runBlocking(dispatcher, (scope, next) -> 1);
        } catch (InterruptedException e) {
            throw new IllegalStateException(e);
        }
    }
}
