package com.example.frameworks;

import com.github.benmanes.caffeine.cache.Caffeine;
import com.google.common.cache.*;
import com.google.common.util.concurrent.*;
import com.sun.net.httpserver.HttpServer;
import io.grpc.*;
import io.grpc.inprocess.*;
import io.grpc.stub.*;
import io.netty.channel.*;
import io.netty.channel.nio.NioIoHandler;
import io.reactivex.rxjava3.core.Single;
import java.io.*;
import java.net.*;
import java.sql.Connection;
import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.atomic.AtomicInteger;
import javax.sql.DataSource;
import kotlinx.coroutines.*;
import org.apache.commons.pool2.*;
import org.apache.commons.pool2.impl.*;
import org.apache.hc.client5.http.impl.io.PoolingHttpClientConnectionManagerBuilder;
import org.eclipse.jetty.client.InputStreamResponseListener;
import reactor.core.publisher.Mono;

/**
 * Each method is a small program that uses a real library: the method makes its pools and returns a request. The
 * arguments name the methods to run. Each request is made twice in turn, on a thread with the method's name. With
 * -Dclients=N, N threads make one request each at the same time, and the program prints whether they finished.
 */
public final class Frameworks {
    private interface Request { void run() throws Exception; }

    private static final int CLIENTS = Integer.getInteger("clients", 0);
    /** Under load, every request takes its first worker or connection before any asks for a second. */
    private static final CountDownLatch ALL_BEGAN = new CountDownLatch(CLIENTS);
    private static final Runnable WORK = CLIENTS == 0 ? () -> {} : () -> {
        ALL_BEGAN.countDown();
        Uninterruptibles.awaitUninterruptibly(ALL_BEGAN);
    };

    public static void main(String[] names) throws Exception {
        for (String name : names) {
            Request request = (Request) Frameworks.class.getDeclaredMethod(name).invoke(null);
            List<Thread> threads = new ArrayList<>();
            for (int i = 0; i < Math.max(1, CLIENTS); i++) {
                threads.add(new Thread(() -> {
                    try {
                        for (int round = CLIENTS == 0 ? 2 : 1; round > 0; round--) request.run();
                    } catch (Exception e) {
                        e.printStackTrace();
                        System.exit(1);
                    }
                }, name + "-" + i));
                threads.get(i).start();
            }
            if (CLIENTS == 0) {
                threads.get(0).join();
                continue;
            }
            ALL_BEGAN.await();
            long end = System.currentTimeMillis() + 8000;
            for (Thread thread : threads) thread.join(Math.max(1, end - System.currentTimeMillis()));
            System.out.println(threads.stream().anyMatch(Thread::isAlive) ? "hung" : "finished");
        }
        System.exit(0);
    }

    private static <T> T work(Callable<T> then) {
        WORK.run();
        try { return then.call(); } catch (Exception e) { throw new IllegalStateException(e); }
    }

    private static ExecutorService pool(String name, int size) {
        return Executors.newFixedThreadPool(size, task -> new Thread(task, name + "-pool-1"));
    }

    // Futures that the agent knows nothing about

    static Request guavaList() {
        ListeningExecutorService pool = MoreExecutors.listeningDecorator(pool("guavaList", 3));
        ListeningExecutorService io = MoreExecutors.listeningDecorator(pool("guavaList-io", 20));
        Callable<Integer> slow = () -> { Thread.sleep(20); return 2; };
        return () -> pool.submit(() -> work(() -> Futures.allAsList(pool.submit(() -> 1), io.submit(slow)).get())).get();
    }

    static Request guavaLoop() {
        ListeningExecutorService pool = MoreExecutors.listeningDecorator(pool("guavaLoop", 3));
        Callable<Integer> parent = () -> work(() -> pool.submit(() -> 1).get());
        return () -> { for (int i = 0; i < 20; i++) pool.submit(parent).get(); };
    }

    /** The task on its own pool is not waited for. */
    static Request guavaAside() {
        ListeningExecutorService pool = MoreExecutors.listeningDecorator(pool("guavaAside", 3));
        ListeningExecutorService io = MoreExecutors.listeningDecorator(pool("guavaAside-io", 2));
        return () -> pool.submit(() -> { pool.execute(() -> {}); return io.submit(() -> 1).get(); }).get();
    }

    static Request scala() {
        scala.concurrent.ExecutionContext context = scala.concurrent.ExecutionContext.fromExecutor(pool("scala", 3));
        return () -> await(scala.concurrent.Future.apply(() -> work(() -> await(scala.concurrent.Future.apply(() -> 1, context))), context));
    }

    private static <T> T await(scala.concurrent.Future<T> future) throws Exception {
        return scala.concurrent.Await.result(future, scala.concurrent.duration.Duration.Inf());
    }

    static Request nettyPromise() {
        io.netty.util.concurrent.EventExecutor other = new io.netty.util.concurrent.DefaultEventExecutor();
        ExecutorService pool = pool("nettyPromise", 3);
        return () -> pool.submit(() -> work(() -> other.submit(() -> pool.submit(() -> 1).get()).sync())).get();
    }

    static Request reactor() {
        reactor.core.scheduler.Scheduler elastic = reactor.core.scheduler.Schedulers.fromExecutorService(pool("reactor", 3));
        return () -> Mono.fromCallable(() -> work(() -> Mono.fromCallable(() -> 1).subscribeOn(elastic).block())).subscribeOn(elastic).block();
    }

    static Request grpc() throws Exception {
        MethodDescriptor.Marshaller<Integer> bytes = new MethodDescriptor.Marshaller<>() {
            @Override public InputStream stream(Integer value) { return new ByteArrayInputStream(new byte[value]); }
            @Override public Integer parse(InputStream in) {
                try { return in.readAllBytes().length; } catch (IOException e) { throw new UncheckedIOException(e); }
            }
        };
        MethodDescriptor<Integer, Integer> method =
                MethodDescriptor.newBuilder(bytes, bytes).setType(MethodDescriptor.MethodType.UNARY).setFullMethodName("shop/price").build();
        ManagedChannel channel = InProcessChannelBuilder.forName("shop").build();
        ServerServiceDefinition shop = ServerServiceDefinition.builder("shop").addMethod(method, ServerCalls.asyncUnaryCall((depth, answer) -> {
            answer.onNext(depth == 0 ? 0 : work(() -> ClientCalls.blockingUnaryCall(channel, method, CallOptions.DEFAULT, 0)));
            answer.onCompleted();
        })).build();
        InProcessServerBuilder.forName("shop").executor(pool("grpc", 3)).addService(shop).build().start();
        return () -> ClientCalls.blockingUnaryCall(channel, method, CallOptions.DEFAULT, 1);
    }

    // Executors from the table of libraries

    private static Request nested(CoroutineDispatcher parents, CoroutineDispatcher children) {
        return () -> BuildersKt.runBlocking(parents, (outer, a) -> work(() -> BuildersKt.runBlocking(children, (inner, b) -> 1)));
    }

    static Request kotlin() {
        CoroutineDispatcher limited = Dispatchers.getIO().limitedParallelism(3, null);
        return nested(limited, limited);
    }

    static Request kotlinDefault() {
        return nested(Dispatchers.getDefault(), Dispatchers.getDefault());
    }

    static Request netty() {
        EventLoopGroup group = new MultiThreadIoEventLoopGroup(3, NioIoHandler.newFactory());
        return () -> group.submit(() -> group.submit(() -> 1).get()).get();
    }

    static Request rxLanes() {
        io.reactivex.rxjava3.core.Scheduler lanes = io.reactivex.rxjava3.schedulers.Schedulers.computation();
        return () -> Single.fromCallable(() -> Single.fromCallable(() -> 1).subscribeOn(lanes).blockingGet()).subscribeOn(lanes).blockingGet();
    }

    static Request rxIo() {
        io.reactivex.rxjava3.core.Scheduler threads = io.reactivex.rxjava3.schedulers.Schedulers.io();
        return () -> Single.fromCallable(() -> Single.fromCallable(() -> 1).subscribeOn(threads).blockingGet()).subscribeOn(threads).blockingGet();
    }

    static Request rxNewThread() {
        io.reactivex.rxjava3.core.Scheduler threads = io.reactivex.rxjava3.schedulers.Schedulers.newThread();
        return () -> Single.fromCallable(() -> Single.fromCallable(() -> 1).subscribeOn(threads).blockingGet()).subscribeOn(threads).blockingGet();
    }

    static Request rx2() {
        return () -> io.reactivex.Single.fromCallable(() -> io.reactivex.Single.fromCallable(() -> 1)
                .subscribeOn(io.reactivex.schedulers.Schedulers.newThread()).blockingGet()).subscribeOn(io.reactivex.schedulers.Schedulers.io()).blockingGet();
    }

    static Request reactorElastic() {
        reactor.core.scheduler.Scheduler elastic = reactor.core.scheduler.Schedulers.newBoundedElastic(3, 1000, "elastic");
        return () -> Mono.fromCallable(() -> work(() -> Mono.fromCallable(() -> 1).subscribeOn(elastic).block())).subscribeOn(elastic).block();
    }

    private static Request nested(Executor executor) {
        return nested(executor, executor);
    }

    static Request quartz() throws Exception {
        org.quartz.simpl.SimpleThreadPool pool = new org.quartz.simpl.SimpleThreadPool(3, Thread.NORM_PRIORITY);
        pool.initialize();
        return nested(pool::runInThread);
    }

    static Request springLimit() {
        org.springframework.core.task.SimpleAsyncTaskExecutor executor = new org.springframework.core.task.SimpleAsyncTaskExecutor();
        executor.setConcurrencyLimit(3);
        return nested(executor);
    }

    static Request springThrottle() {
        org.springframework.core.task.SyncTaskExecutor executor = new org.springframework.core.task.SyncTaskExecutor();
        executor.setConcurrencyLimit(3);
        return () -> executor.execute(() -> work(Executors.callable(() -> executor.execute(() -> {}))));
    }

    static Request failsafe() {
        dev.failsafe.FailsafeExecutor<Object> guarded = dev.failsafe.Failsafe.with(
                dev.failsafe.Bulkhead.builder(3).withMaxWaitTime(java.time.Duration.ofHours(1)).build());
        return () -> guarded.get(() -> work(() -> guarded.get(() -> 1)));
    }

    static Request okhttp() throws Exception {
        return nestedCalls(new okhttp3.Dispatcher());
    }

    private static Request nestedCalls(okhttp3.Dispatcher dispatcher) throws Exception {
        okhttp3.OkHttpClient http = new okhttp3.OkHttpClient.Builder().dispatcher(dispatcher).proxy(Proxy.NO_PROXY).build();
        okhttp3.Request get = new okhttp3.Request.Builder().url(serve(2)).build();
        Callable<CompletableFuture<Integer>> call = () -> {
            CompletableFuture<Integer> code = new CompletableFuture<>();
            http.newCall(get).enqueue(new okhttp3.Callback() {
                @Override public void onFailure(okhttp3.Call call, IOException e) { code.completeExceptionally(e); }
                @Override public void onResponse(okhttp3.Call call, okhttp3.Response response) {
                    response.close();
                    code.complete(response.code());
                }
            });
            return code;
        };
        return () -> call.call().thenApply(code -> work(() -> call.call().join())).join();
    }

    // Limiters, which bound how many of their tasks run on another executor

    static Request kotlinOverSmallPool() {
        CoroutineDispatcher view = ExecutorsKt.from(pool("kotlinOverSmallPool", 3)).limitedParallelism(8, null);
        return nested(view, view);
    }

    static Request kotlinOverLargePool() {
        CoroutineDispatcher view = ExecutorsKt.from(pool("kotlinOverLargePool", 8)).limitedParallelism(3, null);
        return nested(view, view);
    }

    /** The view lets three parents block at most, so the fourth worker is always free for their children. */
    static Request kotlinOverDefault() {
        return nested(Dispatchers.getDefault().limitedParallelism(3, null), Dispatchers.getDefault());
    }

    /** Two views of two slots each can together take all three slots of the view beneath them. */
    static Request kotlinViewOfView() {
        CoroutineDispatcher beneath = Dispatchers.getDefault().limitedParallelism(3, null);
        CoroutineDispatcher first = beneath.limitedParallelism(2, null), second = beneath.limitedParallelism(2, null);
        Request viaFirst = nested(first, beneath), viaSecond = nested(second, beneath);
        AtomicInteger requests = new AtomicInteger();
        return () -> (requests.getAndIncrement() % 2 == 0 ? viaFirst : viaSecond).run();
    }

    /** Each request has a view of its own, so the views do not limit the requests. */
    static Request kotlinViewPerRequest() {
        CoroutineDispatcher base = ExecutorsKt.from(pool("kotlinViewPerRequest", 3));
        return () -> nested(base.limitedParallelism(1, null), base).run();
    }

    static Request okhttpOverPool() throws Exception {
        return nestedCalls(new okhttp3.Dispatcher(pool("okhttpOverPool", 3)));
    }

    private static Request nested(Executor parents, Executor children) {
        return () -> CompletableFuture.supplyAsync(() -> work(() -> CompletableFuture.supplyAsync(() -> 1, children).join()), parents).join();
    }

    static Request sequentialOverSamePool() {
        ExecutorService pool = pool("sequentialOverSamePool", 3);
        return nested(pool, MoreExecutors.newSequentialExecutor(pool));
    }

    static Request sequentialOverDirect() {
        ExecutorService pool = pool("sequentialOverDirect", 3);
        Executor sequential = MoreExecutors.newSequentialExecutor(MoreExecutors.directExecutor());
        return nested(pool, task -> {
            sequential.execute(() -> {});
            pool.execute(task);
        });
    }

    /** One request holds the only slot and waits for the pool, whose three workers wait for that slot. */
    static Request sequentialCycle() {
        ExecutorService pool = pool("sequentialCycle", 3);
        Executor sequential = MoreExecutors.newSequentialExecutor(Executors.newCachedThreadPool());
        Request there = nested(sequential, pool), back = nested(pool, sequential);
        return () -> { there.run(); back.run(); };
    }

    /** A limiter that the table of libraries does not have. A quiet run never reaches its queue. */
    private static final class Limiter implements Executor {
        private final Executor base = Executors.newCachedThreadPool();
        private final Queue<Runnable> waiting = new ArrayDeque<>();
        private int free = 8;

        @Override
        public synchronized void execute(Runnable task) {
            if (free == 0) {
                waiting.add(task);
                return;
            }
            free--;
            base.execute(() -> { try { task.run(); } finally { runNext(); } });
        }

        private synchronized void runNext() {
            free++;
            if (!waiting.isEmpty()) execute(waiting.remove());
        }
    }

    static Request unknownLimiter() {
        return nested(new Limiter());
    }

    static Request unknownLimiterStage() {
        Executor limiter = new Limiter();
        Callable<Integer> child = () -> CompletableFuture.completedFuture(1).thenApplyAsync(one -> one, limiter).join();
        return () -> CompletableFuture.supplyAsync(() -> work(child), limiter).join();
    }

    /** The submitter takes a permit, and the task returns it. */
    private static Executor bounded(Executor base, Semaphore slots) {
        return task -> {
            slots.acquireUninterruptibly();
            base.execute(() -> { try { task.run(); } finally { slots.release(); } });
        };
    }

    static Request semaphoreWrapper() {
        return nested(bounded(pool("semaphoreWrapper", 8), new Semaphore(3)));
    }

    /** Only three parents run at once, so the fourth worker is always free for their children. */
    static Request semaphoreInFront() {
        ExecutorService pool = pool("semaphoreInFront", 4);
        return nested(bounded(pool, new Semaphore(3)), pool);
    }

    // Pools of connections, each with three

    private static Request twoConnections(DataSource pool) {
        return () -> {
            try (Connection first = pool.getConnection(); Connection second = work(pool::getConnection)) {
                first.createStatement().execute("select 1");
                second.createStatement().execute("select 2");
            }
        };
    }

    static Request hikari() {
        com.zaxxer.hikari.HikariDataSource pool = new com.zaxxer.hikari.HikariDataSource();
        pool.setJdbcUrl("jdbc:h2:mem:hikari");
        pool.setMaximumPoolSize(3);
        return twoConnections(pool);
    }

    static Request dbcp() {
        org.apache.commons.dbcp2.BasicDataSource pool = new org.apache.commons.dbcp2.BasicDataSource();
        pool.setUrl("jdbc:h2:mem:dbcp");
        pool.setMaxTotal(3);
        return twoConnections(pool);
    }

    static Request c3p0() {
        com.mchange.v2.c3p0.ComboPooledDataSource pool = new com.mchange.v2.c3p0.ComboPooledDataSource();
        pool.setJdbcUrl("jdbc:h2:mem:c3p0");
        pool.setMaxPoolSize(3);
        return twoConnections(pool);
    }

    static Request tomcatJdbc() {
        org.apache.tomcat.jdbc.pool.DataSource pool = new org.apache.tomcat.jdbc.pool.DataSource();
        pool.setDriverClassName("org.h2.Driver");
        pool.setUrl("jdbc:h2:mem:tomcat");
        pool.setMaxActive(3);
        return twoConnections(pool);
    }

    static Request tomcatDbcp() {
        org.apache.tomcat.dbcp.dbcp2.BasicDataSource pool = new org.apache.tomcat.dbcp.dbcp2.BasicDataSource();
        pool.setUrl("jdbc:h2:mem:tomcatDbcp");
        pool.setMaxTotal(3);
        return twoConnections(pool);
    }

    static Request keyedPool() {
        GenericKeyedObjectPool<String, Object> pool = new GenericKeyedObjectPool<>(new BaseKeyedPooledObjectFactory<String, Object>() {
            @Override public Object create(String key) { return new Object(); }
            @Override public PooledObject<Object> wrap(Object object) { return new DefaultPooledObject<>(object); }
        });
        pool.setMaxTotalPerKey(3);
        return () -> {
            Object first = pool.borrowObject("key");
            pool.returnObject("key", work(() -> pool.borrowObject("key")));
            pool.returnObject("key", first);
        };
    }

    static Request h2() {
        org.h2.jdbcx.JdbcConnectionPool pool = org.h2.jdbcx.JdbcConnectionPool.create("jdbc:h2:mem:h2", "", "");
        pool.setMaxConnections(3);
        return twoConnections(pool);
    }

    static Request druid() {
        com.alibaba.druid.pool.DruidDataSource pool = new com.alibaba.druid.pool.DruidDataSource();
        pool.setUrl("jdbc:h2:mem:druid");
        pool.setMaxActive(3);
        return twoConnections(pool);
    }

    private static String serve(int bytes) throws IOException {
        HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", 0), 50);
        server.setExecutor(Executors.newCachedThreadPool());
        server.createContext("/", exchange -> {
            exchange.sendResponseHeaders(200, bytes);
            try (OutputStream body = exchange.getResponseBody()) { body.write(new byte[bytes]); }
        });
        server.start();
        return "http://127.0.0.1:" + server.getAddress().getPort() + "/";
    }

    static Request apache() throws Exception {
        String url = serve(2);
        org.apache.hc.client5.http.impl.classic.CloseableHttpClient http = org.apache.hc.client5.http.impl.classic.HttpClients.custom()
                .setConnectionManager(PoolingHttpClientConnectionManagerBuilder.create().setMaxConnPerRoute(3).build()).build();
        Callable<org.apache.hc.core5.http.ClassicHttpRequest> get = () -> new org.apache.hc.client5.http.classic.methods.HttpGet(url);
        return () -> http.execute(get.call(), list -> work(() -> http.execute(get.call(), item -> item.getCode())));
    }

    static Request apache4() throws Exception {
        String url = serve(2);
        org.apache.http.client.HttpClient http = org.apache.http.impl.client.HttpClients.custom().setMaxConnPerRoute(3).build();
        Callable<org.apache.http.client.methods.HttpGet> get = () -> new org.apache.http.client.methods.HttpGet(url);
        return () -> http.execute(get.call(), list -> work(() -> http.execute(get.call(), item -> item.getStatusLine())));
    }

    static Request jettyClient() throws Exception {
        String url = serve(200_000);
        org.eclipse.jetty.client.HttpClient http = new org.eclipse.jetty.client.HttpClient();
        http.setMaxConnectionsPerDestination(3);
        http.start();
        return () -> {
            InputStreamResponseListener list = new InputStreamResponseListener();
            http.newRequest(url).send(list);
            list.get(1, TimeUnit.MINUTES);
            work(() -> http.GET(url));
            try (InputStream body = list.getInputStream()) { body.readAllBytes(); }
        };
    }

    // Caches: one request loads an entry and waits for the pool, whose workers wait for that entry

    private static Request sameKey(ExecutorService pool, Request invalidate, Callable<Integer> get) {
        return () -> {
            invalidate.run();
            get.call();
            pool.submit(get).get();
        };
    }

    static Request guavaCache() {
        ExecutorService pool = pool("guavaCache", 3);
        Cache<String, Integer> cache = CacheBuilder.newBuilder().build();
        return sameKey(pool, cache::invalidateAll, () -> cache.get("eur", () -> pool.submit(() -> 1).get()));
    }

    static Request caffeine() {
        ExecutorService pool = pool("caffeine", 3);
        com.github.benmanes.caffeine.cache.Cache<String, Integer> cache = Caffeine.newBuilder().build();
        return sameKey(pool, cache::invalidateAll, () -> cache.get("eur", key -> CompletableFuture.supplyAsync(() -> 1, pool).join()));
    }
}
