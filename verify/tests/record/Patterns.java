package com.example.patterns;

import java.io.*;
import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.locks.*;
import java.util.function.Function;

/**
 * Each method is one way to use a pool, written as a request that finishes when it runs alone. The arguments name the
 * methods to run. Each runs three times, on a thread of the same name. If the first argument is "repeat", each runs
 * once for each line of input instead.
 */
public final class Patterns {
    private static final Object LOCK_A = new Object(), LOCK_B = new Object();
    private static final Runnable NOTHING = () -> {};
    private static final Semaphore PERMITS = new Semaphore(3), BULKHEAD = new Semaphore(3), LEAKY = new Semaphore(3), BYTES = new Semaphore(6);
    private static final BlockingQueue<String> BUFFERS = new ArrayBlockingQueue<>(3), EVENTS = new ArrayBlockingQueue<>(100);

    static { BUFFERS.addAll(Arrays.asList("a", "b", "c")); }

    private final String name;
    private final ExecutorService pool, other;
    private final Lock lock = new ReentrantLock();
    private final ReadWriteLock table = new ReentrantReadWriteLock();
    private final Map<Integer, Integer> cache = new ConcurrentHashMap<>();
    private int round;

    private Patterns(String name) {
        this.name = name;
        pool = Executors.newFixedThreadPool(4, named(name + "-pool"));
        other = Executors.newFixedThreadPool(2, named(name + "-other"));
    }

    public static void main(String[] names) throws Exception {
        boolean repeats = names[0].equals("repeat");
        List<ExecutorService> pools = new ArrayList<>();
        for (String name : Arrays.asList(names).subList(repeats ? 1 : 0, names.length)) {
            Patterns patterns = new Patterns(name);
            BufferedReader input = new BufferedReader(new InputStreamReader(System.in, "UTF-8"));
            Thread thread = new Thread(() -> {
                try {
                    for (; repeats ? input.readLine() != null : patterns.round < 3; patterns.round++) {
                        Patterns.class.getDeclaredMethod(name).invoke(patterns);
                        if (repeats) System.out.println("done");
                    }
                } catch (Exception e) {
                    e.printStackTrace();
                    System.exit(1);
                }
            }, name + "-1");
            thread.start();
            thread.join();
            pools.addAll(Arrays.asList(patterns.pool, patterns.other));
        }
        for (ExecutorService pool : pools) {
            pool.shutdown();
            pool.awaitTermination(1, TimeUnit.MINUTES);
        }
    }

    private static ThreadFactory named(String prefix) {
        return task -> {
            Thread thread = new Thread(task, prefix + "-1");
            thread.setDaemon(true);
            return thread;
        };
    }

    private interface Work { void run() throws Exception; }

    private static void on(ExecutorService pool, Work work) throws Exception {
        pool.submit(() -> { work.run(); return null; }).get();
    }

    private static <T> T get(Future<T> future) {
        try { return future.get(); } catch (InterruptedException | ExecutionException e) { throw new IllegalStateException(e); }
    }

    private int leaf() { return 1; }

    private List<Callable<Integer>> leaves(int count) { return Collections.nCopies(count, this::leaf); }

    private int nested() { return get(pool.submit(this::leaf)); }

    private int sum(int depth) { return depth == 0 ? 1 : get(pool.submit(() -> sum(depth - 1))); }

    void get() throws Exception { pool.submit(this::nested).get(); }

    void flat() throws Exception { for (Future<Integer> leaf : pool.invokeAll(leaves(20))) leaf.get(); }

    void twoPools() throws Exception { on(pool, () -> other.submit(this::leaf).get()); }

    void timed() throws Exception { on(pool, () -> pool.submit(this::leaf).get(1, TimeUnit.MINUTES)); }

    void invokeAll() throws Exception { on(pool, () -> pool.invokeAll(leaves(1 + round))); }

    void invokeAny() throws Exception { on(pool, () -> pool.invokeAny(leaves(1))); }

    void completionService() throws Exception {
        on(pool, () -> {
            CompletionService<Integer> service = new ExecutorCompletionService<>(pool);
            for (Callable<Integer> leaf : leaves(3)) service.submit(leaf);
            for (int i = 0; i < 3; i++) service.take().get();
        });
    }

    void oneAfterAnother() throws Exception { for (int i = 0; i < 50; i++) get(); }

    void sideBySide() throws Exception {
        pool.submit(this::nested).get();
        Future<?> first = pool.submit(() -> nested() + 1), second = pool.submit(this::nested);
        first.get();
        second.get();
    }

    void rarePath() throws Exception { on(pool, () -> { if (round == 1) nested(); }); }

    void recursion() { sum(3); }

    void decorated() throws Exception {
        Executor logged = task -> pool.execute(() -> task.run());
        on(pool, () -> CompletableFuture.supplyAsync(this::leaf, logged).join());
    }

    void passedOn() throws Exception {
        Executor relay = task -> other.execute(() -> pool.execute(task));
        on(pool, () -> CompletableFuture.supplyAsync(this::leaf, relay).join());
    }

    void finishedStage() throws Exception {
        on(pool, () -> {
            CompletableFuture<Integer> leaf = CompletableFuture.supplyAsync(this::leaf, pool);
            for (int tries = 0; tries < 1000 && leaf.getNow(0) == 0; tries++) rest();
            leaf.thenApply(one -> one + 1).join();
        });
    }

    void allOf() throws Exception {
        on(pool, () -> {
            List<CompletableFuture<Integer>> parts = new ArrayList<>();
            for (int i = 0; i < 3; i++) parts.add(CompletableFuture.supplyAsync(this::leaf, pool));
            CompletableFuture.allOf(parts.toArray(new CompletableFuture<?>[0]))
                    .thenApply(done -> parts.stream().mapToInt(CompletableFuture::join).sum()).join();
        });
    }

    void blockingStage() { CompletableFuture.supplyAsync(this::leaf, pool).thenApply(one -> nested()).join(); }

    void asyncStage() throws Exception {
        on(other, () -> CompletableFuture.supplyAsync(this::leaf, pool).thenApplyAsync(one -> one + 1, other).join());
    }

    void compose() {
        CompletableFuture.supplyAsync(this::leaf, pool).thenCompose(one -> CompletableFuture.supplyAsync(this::leaf, pool)).join();
    }

    void flatten() {
        CompletableFuture.supplyAsync(() -> CompletableFuture.supplyAsync(this::leaf, pool), pool).thenCompose(Function.identity()).join();
    }

    void promise() throws Exception {
        on(pool, () -> {
            CompletableFuture<Integer> promise = new CompletableFuture<>();
            pool.execute(() -> promise.complete(1));
            promise.join();
        });
    }

    void latch() throws Exception {
        on(pool, () -> {
            CountDownLatch done = new CountDownLatch(1 + round);
            for (int i = 0; i <= round; i++) pool.execute(done::countDown);
            done.await();
        });
    }

    void barrier() throws Exception {
        CyclicBarrier barrier = new CyclicBarrier(3);
        pool.invokeAll(Collections.<Callable<Integer>>nCopies(3, barrier::await));
    }

    void sibling() throws Exception {
        Future<Integer> first = other.submit(this::nested);
        on(pool, first::get);
    }

    void semaphore() throws Exception {
        PERMITS.acquire();
        try { on(pool, () -> { PERMITS.acquire(); PERMITS.release(); }); } finally { PERMITS.release(); }
    }

    void bulkhead() throws Exception {
        BULKHEAD.acquire();
        try { get(); } finally { BULKHEAD.release(); }
    }

    void weights() throws Exception {
        int weight = round == 0 ? 6 : 1;
        BYTES.acquire(weight);
        try { get(); } finally { BYTES.release(weight); }
    }

    void bufferPool() throws Exception {
        String first = BUFFERS.take(), second = BUFFERS.take();
        BUFFERS.put(second);
        BUFFERS.put(first);
    }

    void lockAcrossGet() throws Exception {
        if (round == 0) on(pool, () -> { lock.lock(); lock.unlock(); });
        lock.lock();
        try { pool.submit(this::leaf).get(); } finally { lock.unlock(); }
    }

    void readLocks() throws Exception {
        table.readLock().lock();
        try { on(pool, () -> { table.readLock().lock(); table.readLock().unlock(); }); } finally { table.readLock().unlock(); }
    }

    /** The run sees one lock, but each user may have a lock of their own, so the lock must not limit the requests to one. */
    synchronized void sessionLock() throws Exception { get(); }

    void staticLock() throws Exception { synchronized (Patterns.class) { get(); } }

    void lockOrder() {
        if (round == 0) synchronized (LOCK_A) { synchronized (LOCK_B) { leaf(); } }
        else synchronized (LOCK_B) { synchronized (LOCK_A) { leaf(); } }
    }

    void newThread() throws Exception {
        on(pool, () -> {
            Thread thread = new Thread(this::nested);
            thread.start();
            thread.join();
        });
    }

    private ScheduledExecutorService timer;

    void scheduled() throws Exception {
        if (timer == null) timer = Executors.newScheduledThreadPool(2, named(name + "-timer"));
        on(timer, () -> timer.schedule(this::leaf, 1, TimeUnit.MILLISECONDS).get());
    }

    void consumer() throws Exception {
        if (round == 0) named("consumer-log").newThread(() -> {
            try { while (true) EVENTS.take(); } catch (InterruptedException e) { throw new IllegalStateException(e); }
        }).start();
        on(pool, () -> { for (int i = 0; i < 200; i++) EVENTS.put("event"); });
    }

    /** The wait is never reached, as the flag is set already. */
    void ownCondition() throws Exception {
        on(pool, () -> { synchronized (this) { while (round < 0) wait(); } });
    }

    private static final class Shelf {
        int free = 1;

        synchronized void borrow() throws InterruptedException { if (free == 0) refill(); }

        private void refill() throws InterruptedException { while (free == 0) wait(); }

        synchronized void takeLast() throws InterruptedException { while (free == 0) wait(); }
    }

    private final Shelf shelf = new Shelf();

    /** In the next two cases, the method that waits is never called. */
    void waitInHelper() throws Exception { on(pool, shelf::borrow); }

    void waitInOtherClass() throws Exception { on(pool, () -> { if (shelf.free == 0) shelf.takeLast(); }); }

    /** An asynchronous semaphore skips its wait while a permit is free. */
    private static void acquireSlot(Future<?> pending) throws Exception { if (pending != null) pending.get(); }

    void skippedFuture() throws Exception { on(pool, () -> acquireSlot(null)); }

    private static void rest() {
        try { Thread.sleep(1); } catch (InterruptedException e) { Thread.currentThread().interrupt(); }
    }

    void pollsFuture() throws Exception {
        on(pool, () -> { for (Future<Integer> leaf = pool.submit(this::leaf); !leaf.isDone(); ) rest(); });
    }

    /** The body of the loop never runs. */
    void pollsFlag() throws Exception { on(pool, () -> { while (round < 0) rest(); }); }

    void pollsGetter() throws Exception { on(pool, () -> { for (int tries = 0; leaf() == 0; tries++) TimeUnit.MILLISECONDS.sleep(tries); }); }

    void spins() throws Exception {
        on(pool, () -> {
            AtomicBoolean done = new AtomicBoolean();
            pool.execute(() -> done.set(true));
            while (!done.get()) continue;
        });
    }

    void pipe() throws Exception {
        on(pool, () -> {
            PipedOutputStream out = new PipedOutputStream();
            PipedInputStream in = new PipedInputStream(out);
            pool.submit(() -> { out.write(1); return null; });
            in.read();
        });
    }

    void ownPhaser() throws Exception { on(pool, new Phaser(1) {}::arriveAndAwaitAdvance); }

    void ownSynchronizer() throws Exception {
        class Gate extends AbstractQueuedSynchronizer {
            @Override protected int tryAcquireShared(int ignored) { return 1; }
        }
        on(pool, () -> new Gate().acquireShared(1));
    }

    void lockByReference() throws Exception {
        on(pool, () -> { Collections.singleton(lock).forEach(Lock::lock); lock.unlock(); });
    }

    /** Loops that pause or spin, and end by themselves. */
    void paced() throws Exception {
        while (round < 0) rest();
        on(pool, () -> {
            for (int page = 0; page <= round; page++) rest();
            for (Callable<Integer> leaf : leaves(2)) Thread.sleep(leaf.call());
            for (long end = System.nanoTime() + 1000; System.nanoTime() < end; ) Thread.yield();
            for (AtomicBoolean flag = new AtomicBoolean(); !flag.get(); rest()) flag.set(true);
        });
    }

    void futureFromElsewhere() throws Exception {
        FutureTask<Integer> task = new FutureTask<>(this::leaf);
        task.run();
        on(pool, task::get);
    }

    /** The parent signals itself, as a library's callback does when the child has already ended. */
    void earlyCallback() throws Exception {
        on(pool, () -> {
            CompletableFuture<Integer> promise = new CompletableFuture<>();
            pool.submit(this::leaf);
            promise.complete(1);
            promise.join();
        });
    }

    void insideCompute() throws Exception { on(other, () -> cache.computeIfAbsent(round, key -> nested())); }

    void leak() throws Exception { on(pool, LEAKY::acquire); }

    private ExecutorService custom;

    void customPolicy() throws Exception {
        if (custom == null) custom = new ThreadPoolExecutor(1, 1, 0, TimeUnit.SECONDS, new ArrayBlockingQueue<>(5), named(name + "-custom"), (task, full) -> {});
        custom.submit(NOTHING).get();
    }

    void ownPool() throws Exception {
        ExecutorService own = Executors.newFixedThreadPool(1, named(name + "-own"));
        try { on(own, () -> { PERMITS.acquire(); PERMITS.release(); }); } finally { own.shutdown(); }
    }

    private ForkJoinPool forks;

    void forkJoin() {
        if (forks == null) forks = new ForkJoinPool(2);
        forks.invoke(new Halves(2));
    }

    private static final class Halves extends RecursiveAction {
        private static final long serialVersionUID = 1;
        private final int depth;

        Halves(int depth) { this.depth = depth; }

        @Override
        protected void compute() { if (depth > 0) invokeAll(new Halves(depth - 1), new Halves(depth - 1)); }
    }

    private static final class Account {
        synchronized void pay(Account other) { other.receive(); }

        synchronized void receive() {}
    }

    private final Account[] accounts = {new Account(), new Account()};

    void oneTransfer() throws Exception { on(pool, () -> accounts[0].pay(accounts[1])); }

    /** This case hangs at once, while it enters a synchronized method. */
    synchronized void stuck() throws Exception { on(pool, this::sessionLock); }
}
