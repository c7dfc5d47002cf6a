package poolproof.record;

import java.lang.reflect.Field;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Executor;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.ThreadPoolExecutor;
import poolproof.shared.Fields;

/** Maps each executor to a {@link Pool}, and logs the executor's current settings. */
final class Pools {
    /** The most pools from one place that are told apart. */
    private static final int MOST_ALIKE = 64;

    /**
     * The executors that one run creates at one place before it uses any of them. They are shards, or the lanes of one
     * pool.
     */
    private static final class Batch {
        /**
         * The token of the run that made the executors, or the state of the main thread, whose work is not divided into
         * requests.
         */
        final Object maker;
        int size;
        boolean isUsed;

        Batch(Object maker) {
            this.maker = maker;
        }
    }

    private static final class ExecutorInfo extends WeakTable.Entry {
        /** The stack at which the executor was created or, if that was not seen, first used. */
        String stack;
        Batch batch = new Batch(null);
        /** The executor's position in its batch. */
        int index;
        /** How many executors with the same stack and settings were used before this executor. */
        int earlier;
        /** The fields that the executor was stored in before its first use. */
        final List<String> fields = new ArrayList<>();
        /** Null until the executor is used. */
        volatile Pool pool;
        volatile boolean isShutDown;

        ExecutorInfo(Object executor) {
            super(executor);
        }
    }

    private final Recording recording;
    private final WeakTable<ExecutorInfo> executors = new WeakTable<>();
    /** The latest batch that was created at each stack. */
    private final Map<String, Batch> batches = new HashMap<>();
    /** The latest executor of each pool, by stack, settings and position in the batch. */
    private final Map<List<?>, ExecutorInfo> latest = new HashMap<>();
    /** The pool for each library, size and place. */
    private final Map<List<?>, Pool> ofLibraries = new HashMap<>();
    private volatile Pool threads, virtualThreads;

    Pools(Recording recording) {
        this.recording = recording;
    }

    void made(ThreadState state, Object executor) {
        if (executors.get(executor) != null) return;
        ExecutorInfo known = register(executor);
        for (HookedCall call = state.call; call != null && known.pool == null; call = call.outer) known.pool = call.workersPool;
        if (known.pool != null) return;
        Object maker = state.thread.getName().matches("main|Test worker") ? state : state.run().token();
        synchronized (this) {
            Batch batch = batches.get(known.stack);
            if (batch == null) recording.countItem();
            if (batch == null || batch.isUsed || batch.maker != maker) batches.put(known.stack, batch = new Batch(maker));
            known.batch = batch;
            known.index = batch.size++;
        }
    }

    private ExecutorInfo register(Object executor) {
        ExecutorInfo known = new ExecutorInfo(executor);
        known.stack = Stacks.here();
        executors.put(executor, known);
        Object queue = queueOf(executor);
        if (queue != null) Synchronizers.ignore(recording, queue);
        return known;
    }

    /** An executor, or a wrapper of one, is stored in the site's field. */
    void storedInField(Object wrapper, HookSite site) {
        if (site.inspectionsLeft == 0) return;
        site.inspectionsLeft--;
        Object executor = unwrap(wrapper, 3);
        ExecutorInfo known = executor == null ? null : executors.get(executor);
        if (known == null) return;
        synchronized (this) {
            if (known.pool == null && !known.fields.contains(site.frame)) known.fields.add(site.frame);
        }
    }

    /** Returns the pool for a library's executor, which {@code row} describes. */
    Pool ofLibrary(ThreadState state, Object object, Libraries.Row row, boolean isAlone) {
        ExecutorInfo known = executors.get(object);
        if (known != null && known.pool != null) return known.pool;
        long size = isAlone ? 1 : row.size(object);
        if (size < 0) recording.gap("the size of " + row.name + " could not be read");
        synchronized (this) {
            known = executors.get(object);
            if (known == null) known = register(object);
            if (known.pool != null) return known.pool;
            List<?> key = Arrays.asList(row.name, size, known.stack);
            Pool pool = ofLibraries.get(key);
            if (pool != null) {
                pool.mark(LogEntry.Flag.SEVERAL);
                return known.pool = pool;
            }
            pool = new Pool(recording, "library", known.stack);
            pool.isUnlimited = size < 0 || size >= Integer.MAX_VALUE;
            pool.workersHandleIo = row.workersHandleIo;
            pool.name(row.name);
            pool.note("library", row.name, "core", pool.isUnlimited ? Integer.MAX_VALUE : size);
            if (known.batch.maker == state || state.run().descendsFrom(known.batch.maker)) pool.note("used_by_maker", true);
            ofLibraries.put(key, pool);
            return known.pool = pool;
        }
    }

    private static Object queueOf(Object executor) {
        return executor instanceof ForkJoinPool ? null : Fields.get(executor, family(executor).equals("jetty") ? "_jobs" : "workQueue");
    }

    Pool of(Object executor) {
        ExecutorInfo known = executors.get(executor);
        return known != null && known.pool != null ? known.pool : firstUse(executor);
    }

    /** Returns the pool of an executor that may be wrapped in up to {@code wrappers} other executors, or null. */
    Pool underlying(Object wrapper, int wrappers) {
        Object executor = unwrap(wrapper, wrappers);
        return executor == null ? null : family(executor).isEmpty() ? threads() : of(executor);
    }

    private static Object unwrap(Object executor, int wrappers) {
        if (executor == null || wrappers < 0) return null;
        if (executor.getClass().getName().endsWith(".ThreadPerTaskExecutor") || !family(executor).isEmpty()) return executor;
        for (Field field : Fields.all(executor.getClass())) {
            if (Executor.class.isAssignableFrom(field.getType())) return unwrap(Fields.get(executor, field), wrappers - 1);
        }
        return null;
    }

    private synchronized Pool firstUse(Object executor) {
        ExecutorInfo known = executors.get(executor);
        if (known == null) known = register(executor);
        if (known.pool != null) return known.pool;
        known.batch.isUsed = true;
        Object[] settings = settings(executor);
        boolean isLane = known.batch.size > 1 && FieldPaths.number(executor, "corePoolSize", 0) == 1
                && (executor instanceof ScheduledThreadPoolExecutor || FieldPaths.number(executor, "maximumPoolSize", 0) == 1);
        int index = isLane ? -known.batch.size : Math.min(known.index, MOST_ALIKE);
        List<?> key = Arrays.asList(known.stack, Arrays.asList(settings), index);
        ExecutorInfo earlier = latest.put(key, known);
        if (earlier != null) {
            boolean overlaps = earlier.batch != known.batch && !earlier.isShutDown;
            // If another run's executor is still in use, each request creates its own executor.
            if (overlaps && earlier.batch.maker != known.batch.maker) earlier.pool.mark(LogEntry.Flag.PRIVATE);
            // One run may create several executors side by side, for different purposes.
            known.earlier = earlier.earlier + 1;
            if (!overlaps || earlier.batch.maker != known.batch.maker || known.earlier > MOST_ALIKE) return known.pool = earlier.pool;
        }
        Pool pool = new Pool(recording, family(executor), known.stack);
        pool.note(settings);
        pool.note("kept", String.join("", known.fields), "lanes", isLane ? known.batch.size : 0, "index", Math.max(0, index));
        if (executor instanceof ForkJoinPool && executor == ForkJoinPool.commonPool()) {
            pool.name("ForkJoinPool.commonPool");
            if (System.getProperty("java.util.concurrent.ForkJoinPool.common.parallelism") != null) pool.mark(LogEntry.Flag.STATIC);
        }
        return known.pool = pool;
    }

    void changed(Object executor) {
        ExecutorInfo known = executors.get(executor);
        if (known != null && known.pool != null && !known.pool.family.equals("library")) known.pool.note(settings(executor));
    }

    void shutDown(ThreadState state, Object executor) {
        ExecutorInfo known = executors.get(executor);
        if (known == null) return;
        known.isShutDown = true;
        if (known.pool != null && state.run != null && state.run.descendsFrom(known.batch.maker)) known.pool.mark(LogEntry.Flag.PRIVATE);
    }

    /** Returns the pool that stands for the platform threads that are each started for one task. */
    Pool threads() {
        if (threads != null) return threads;
        synchronized (this) {
            return threads == null ? threads = new Pool(recording, "threads", "") : threads;
        }
    }

    Pool virtualThreads(Object thread) {
        if (virtualThreads != null) return virtualThreads;
        synchronized (this) {
            if (virtualThreads != null) return virtualThreads;
            Pool pool = new Pool(recording, "virtual", "");
            pool.note("core", parallelism(Fields.get(thread, "scheduler")));
            return virtualThreads = pool;
        }
    }

    private static String family(Object executor) {
        for (Class<?> type = executor.getClass(); type != null; type = type.getSuperclass()) {
            if (type.getName().equals("org.apache.tomcat.util.threads.ThreadPoolExecutor")) return "tomcat";
            if (type.getName().equals("org.eclipse.jetty.util.thread.QueuedThreadPool")) return "jetty";
        }
        if (executor instanceof ScheduledThreadPoolExecutor) return "scheduled";
        return executor instanceof ThreadPoolExecutor ? "jdk" : executor instanceof ForkJoinPool ? "fork-join" : "";
    }

    /**
     * JDK 8 keeps the parallelism in the low bits of {@code config}, JDK 9 to 18 in those of {@code mode}, and later
     * versions in a field of its own.
     */
    private static long parallelism(Object pool) {
        for (String name : new String[] {"parallelism", "mode", "config"}) {
            if (Fields.named(ForkJoinPool.class, name) != null) return Math.max(1, FieldPaths.number(pool, name, 0) & 0xffff);
        }
        throw new IllegalStateException("this JDK's ForkJoinPool keeps its size in an unknown field");
    }

    private static Object[] settings(Object executor) {
        if (executor instanceof ForkJoinPool) return new Object[] {"core", parallelism(executor)};
        Object queue = queueOf(executor);
        if (family(executor).equals("jetty")) {
            long leased = 0;
            Object leases = FieldPaths.follow(executor, "_budget.leases.al.array"); // in a CopyOnWriteArraySet
            if (leases instanceof Object[]) for (Object lease : (Object[]) leases) leased += FieldPaths.number(lease, "threads", 0);
            return new Object[] {"core", FieldPaths.number(executor, "_minThreads", 0), "max", FieldPaths.number(executor, "_maxThreads", 1),
                "size", Synchronizers.capacity(queue), "leased", leased};
        }
        return new Object[] {
            "core", FieldPaths.number(executor, "corePoolSize", 0), "max", FieldPaths.number(executor, "maximumPoolSize", 1),
            "size", Synchronizers.capacity(queue), "queue", queue.getClass().getName(),
            "policy", Fields.get(executor, "handler").getClass().getName(),
            "core_times_out", Boolean.TRUE.equals(Fields.get(executor, "allowCoreThreadTimeOut"))};
    }
}
