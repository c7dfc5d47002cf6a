import io.netty.util.concurrent.DefaultEventExecutorGroup;
import java.io.*;
import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.atomic.*;
import java.util.concurrent.locks.LockSupport;
import java.util.function.IntPredicate;
import java.util.stream.Stream;
import kotlinx.coroutines.Dispatchers;
import kotlinx.coroutines.ExecutorsKt;
import org.apache.tomcat.util.threads.TaskQueue;
import org.eclipse.jetty.util.thread.QueuedThreadPool;
import org.springframework.boot.autoconfigure.task.TaskExecutionAutoConfiguration;
import org.springframework.boot.task.ThreadPoolTaskExecutorBuilder;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.scheduling.concurrent.ThreadPoolTaskExecutor;
import reactor.core.scheduler.Scheduler;
import reactor.core.scheduler.Schedulers;

/**
 * `Kinds KIND RUNS` runs programs on the real runtime KIND. Each line of standard input is one program, as `program.rs`
 * writes it. This prints `ended` for each program that ends, and prints `hung` and exits at the first hang.
 * `Kinds defaults` prints the default settings of Spring Boot and Reactor.
 */
public final class Kinds {
    private static final int STILL_MILLISECONDS = 3000;
    /** The last program is known to hang, so it is run until it does, up to this many times. */
    private static final int RUNS_OF_THE_LAST = 1000;

    private record Pool(Executor executor, AutoCloseable stop) { }

    /** Spring Boot's own configuration, with no property set. It starts when first used. */
    private static final class Boot {
        static final AnnotationConfigApplicationContext CONTEXT =
            new AnnotationConfigApplicationContext(TaskExecutionAutoConfiguration.class);
    }

    private interface Blocking {
        void run() throws InterruptedException, ExecutionException, TimeoutException;
    }

    private final String kind;
    private final Semaphore permits;
    private final List<Pool> pools = new ArrayList<>();
    /** A task's body is its pool and then its steps. The last body is the number of clients and a request's steps. */
    private final List<String[]> bodies;
    /**
     * Selects the steps before which threads always pause, so that they pile up there. The steps differ from run to
     * run.
     */
    private final IntPredicate lingers;
    private final AtomicLong unfinished = new AtomicLong(), running = new AtomicLong(), steps = new AtomicLong();

    public static void main(String[] args) throws Exception {
        java.util.logging.LogManager.getLogManager().reset();
        if (args[0].equals("defaults")) {
            var boot = Boot.CONTEXT.getBean("applicationTaskExecutor", ThreadPoolTaskExecutor.class);
            System.out.println(boot.getCorePoolSize() + " " + boot.getMaxPoolSize() + " " + boot.getQueueCapacity()
                + " " + boot.getThreadPoolExecutor().allowsCoreThreadTimeOut()
                + " " + Schedulers.DEFAULT_BOUNDED_ELASTIC_QUEUESIZE);
            Runtime.getRuntime().halt(0);
        }
        List<String> lines = new BufferedReader(new InputStreamReader(System.in)).lines().toList();
        for (int i = 0; i < lines.size(); i++) {
            for (int run = 0; run < (i + 1 < lines.size() ? Integer.parseInt(args[1]) : RUNS_OF_THE_LAST); run++) {
                if (!new Kinds(args[0], lines.get(i), new Random(run)).ends()) {
                    System.out.println("hung");
                    Runtime.getRuntime().halt(0);
                }
            }
            System.out.println("ended");
        }
        Runtime.getRuntime().halt(0);
    }

    private Kinds(String kind, String line, Random random) throws Exception {
        String[] part = line.split(";");
        this.kind = kind;
        permits = new Semaphore(Integer.parseInt(part[0]));
        for (String pool : part[1].split(",")) pools.add(start(pool.split(" "), random.nextBoolean() ? 1 : 60_000));
        bodies = Stream.of((part[2] + "," + part[3]).split(",")).map(body -> body.split(" ")).toList();
        long places = random.nextLong() & random.nextLong();
        lingers = place -> (places >> place & 1) == 1;
    }

    private Pool start(String[] setting, int idleMilliseconds) throws Exception {
        int core = Integer.parseInt(setting[0]), max = Integer.parseInt(setting[1]), queue = Integer.parseInt(setting[2]);
        ExecutorService service;
        switch (kind) {
            case "fixed" -> service = Executors.newFixedThreadPool(core);
            case "single" -> service = Executors.newSingleThreadExecutor();
            case "cached" -> service = Executors.newCachedThreadPool();
            case "scheduled" -> service = Executors.newScheduledThreadPool(core);
            case "fork-join" -> service = idleMilliseconds == 1 ? Executors.newWorkStealingPool(core) : new ForkJoinPool(core);
            case "virtual-carriers", "unlimited" ->
                service = (ExecutorService) Executors.class.getMethod("newVirtualThreadPerTaskExecutor").invoke(null);
            case "spring", "spring-boot" -> {
                ThreadPoolTaskExecutor spring = kind.equals("spring")
                    ? new ThreadPoolTaskExecutor() : Boot.CONTEXT.getBean(ThreadPoolTaskExecutorBuilder.class).build();
                spring.setCorePoolSize(core);
                spring.setMaxPoolSize(max);
                spring.setQueueCapacity(queue);
                if (setting[3].equals("true")) spring.setRejectedExecutionHandler(new ThreadPoolExecutor.CallerRunsPolicy());
                spring.initialize();
                spring.getThreadPoolExecutor().setKeepAliveTime(idleMilliseconds, TimeUnit.MILLISECONDS);
                return new Pool(spring, spring::shutdown);
            }
            case "tomcat" -> {
                TaskQueue tasks = new TaskQueue(queue);
                var tomcat = new org.apache.tomcat.util.threads.ThreadPoolExecutor(
                    core, max, idleMilliseconds, TimeUnit.MILLISECONDS, tasks);
                tasks.setParent(tomcat);
                service = tomcat;
            }
            case "jetty" -> {
                QueuedThreadPool jetty = new QueuedThreadPool(max, core, idleMilliseconds);
                jetty.setReservedThreads(0);
                jetty.start();
                return new Pool(jetty, jetty::stop);
            }
            case "netty" -> {
                DefaultEventExecutorGroup loops = new DefaultEventExecutorGroup(core);
                return new Pool(loops, () -> loops.shutdownGracefully(0, 0, TimeUnit.SECONDS));
            }
            case "kotlin-default" -> { return new Pool(ExecutorsKt.asExecutor(Dispatchers.getDefault()), () -> { }); }
            case "kotlin-io" -> {
                return new Pool(ExecutorsKt.asExecutor(Dispatchers.getIO().limitedParallelism(core, null)), () -> { });
            }
            case "reactor-elastic" -> {
                Scheduler elastic = Schedulers.newBoundedElastic(core, Schedulers.DEFAULT_BOUNDED_ELASTIC_QUEUESIZE, "elastic");
                return new Pool(elastic::schedule, elastic::dispose);
            }
            default -> throw new IllegalArgumentException(kind);
        }
        if (service instanceof ThreadPoolExecutor jdk) jdk.setKeepAliveTime(idleMilliseconds, TimeUnit.MILLISECONDS);
        return new Pool(service, service::shutdown);
    }

    private boolean ends() throws Exception {
        int request = bodies.size() - 1;
        for (int client = 0; client < Integer.parseInt(bodies.get(request)[0]); client++) {
            unfinished.incrementAndGet();
            new Thread(() -> {
                for (int round = random(3); round >= 0; round--) new Task(request, new CountDownLatch(1)).run();
                unfinished.decrementAndGet();
            }).start();
        }
        for (long seen = 0, still = 0; unfinished.get() > 0; seen = steps.get(), Thread.sleep(1)) {
            still = seen == steps.get() && running.get() == 0 ? still + 1 : 0;
            if (still > STILL_MILLISECONDS) return false;
        }
        for (Pool pool : pools) pool.stop.close();
        return true;
    }

    private static int random(int bound) { return ThreadLocalRandom.current().nextInt(bound); }

    private final class Task implements Runnable {
        private final int body;
        private final CountDownLatch latch;
        private final CompletableFuture<Void> result = new CompletableFuture<>();
        private final CountDownLatch hasEnded = new CountDownLatch(1);
        private final ForkJoinTask<?> forked = ForkJoinTask.adapt(this);
        private final List<Task> children = new ArrayList<>();
        private int held;

        Task(int body, CountDownLatch latch) {
            this.body = body;
            this.latch = latch;
            unfinished.incrementAndGet();
        }

        @Override public void run() {
            Exception failure = null;
            try {
                for (int at = 1; at < bodies.get(body).length; at++) {
                    linger(at);
                    perform(bodies.get(body)[at]);
                }
            } catch (InterruptedException | ExecutionException | TimeoutException | RejectedExecutionException e) {
                failure = e;
            } catch (RuntimeException e) {
                e.printStackTrace();
                Runtime.getRuntime().halt(1);
            }
            linger(0);
            permits.release(held);
            if (failure == null) result.complete(null);
            else result.completeExceptionally(failure);
            hasEnded.countDown();
            unfinished.decrementAndGet();
        }

        private void linger(int at) {
            running.incrementAndGet();
            steps.incrementAndGet();
            if (lingers.test(11 * body + at) || random(8) == 0) {
                synchronized (this) { LockSupport.parkNanos(random(1_000_000)); }
            }
            running.decrementAndGet();
        }

        private void perform(String step) throws InterruptedException, ExecutionException, TimeoutException {
            switch (step) {
                case "Get", "TimedGet", "Steal", "GetWithSpare", "PlainGet", "Unmount" -> join(step);
                case "Acquire" -> {
                    pinned(permits::acquire);
                    held++;
                }
                case "Release" -> {
                    held--;
                    permits.release();
                }
                case "MayFail" -> {
                    if (random(3) == 0) throw new ExecutionException(null);
                }
                case "CountDown" -> latch.countDown();
                case "Await" -> pinned(latch::await);
                default -> submit(new Task(Integer.parseInt(step), latch));
            }
        }

        private void submit(Task child) {
            Executor pool = pools.get(Integer.parseInt(bodies.get(child.body)[0])).executor;
            try {
                if (pool instanceof ForkJoinPool forkJoin) forkJoin.execute(child.forked);
                else pool.execute(child);
            } catch (RejectedExecutionException e) {
                unfinished.decrementAndGet();
                throw e;
            }
            children.add(child);
        }

        private void join(String how) throws InterruptedException, ExecutionException, TimeoutException {
            try {
                for (Task child : children) {
                    // The Future that a ForkJoinPool returns is a ForkJoinTask, whose `get` helps too.
                    if (how.equals("PlainGet")) child.hasEnded.await();
                    else if (how.equals("Steal") || kind.equals("fork-join") && random(2) == 0) child.forked.get();
                    if (how.equals("Unmount")) child.result.get();
                    else if (how.equals("TimedGet") && random(2) == 0) pinned(() -> child.result.get(0, TimeUnit.SECONDS));
                    else pinned(child.result::get);
                }
            } catch (ExecutionException | TimeoutException e) {
                if (random(2) == 0) throw e;
            }
            children.clear();
        }

        private void pinned(Blocking call) throws InterruptedException, ExecutionException, TimeoutException {
            if (kind.equals("virtual-carriers")) {
                synchronized (this) { call.run(); }
            } else {
                call.run();
            }
        }
    }
}
