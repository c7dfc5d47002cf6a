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

/** Tells executors apart, and logs their settings as they stand. */
final class Pools {
    /** The most pools from one place that are told apart. */
    private static final int MOST_ALIKE = 64;

    /** The executors that one run makes at one place before it uses any of them: shards, or the lanes of one pool. */
    private static final class Batch {
        /** The token of the run, or the program's main thread, which makes no requests of its own. */
        final Object maker;
        int size;
        boolean isUsed;

        Batch(Object maker) {
            this.maker = maker;
        }
    }

    private static final class Known extends WeakTable.Entry {
        /** Where it was made, or first used. */
        String stack;
        Batch batch = new Batch(null);
        /** Its place in its batch. */
        int index;
        /** How many executors like it were used before it. */
        int earlier;
        /** The fields that it was stored in before its first use. */
        final List<String> keptIn = new ArrayList<>();
        /** Null until it is used. */
        volatile Pool pool;
        volatile boolean isShutDown;

        Known(Object executor) {
            super(executor);
        }
    }

    private final Recording recording;
    private final WeakTable<Known> executors = new WeakTable<>();
    /** By place: the latest batch. */
    private final Map<String, Batch> batches = new HashMap<>();
    /** By place, settings and index: the latest executor of each pool. */
    private final Map<List<?>, Known> latest = new HashMap<>();
    /** The pool for each library, size and place. */
    private final Map<List<?>, Pool> ofLibraries = new HashMap<>();
    private volatile Pool threads, virtualThreads;

    Pools(Recording recording) {
        this.recording = recording;
    }

    void made(Actor actor, Object executor) {
        if (executors.get(executor) != null) return;
        Known known = know(executor);
        for (Call call = actor.call; call != null && known.pool == null; call = call.outer) known.pool = call.owner;
        if (known.pool != null) return;
        Object maker = actor.thread.getName().matches("main|Test worker") ? actor : actor.run().token();
        synchronized (this) {
            Batch batch = batches.get(known.stack);
            if (batch == null) recording.grow();
            if (batch == null || batch.isUsed || batch.maker != maker) batches.put(known.stack, batch = new Batch(maker));
            known.batch = batch;
            known.index = batch.size++;
        }
    }

    private Known know(Object executor) {
        Known known = new Known(executor);
        known.stack = Stacks.here();
        executors.put(executor, known);
        Object queue = queueOf(executor);
        if (queue != null) Counters.ignore(recording, queue);
        return known;
    }

    /** An executor, or a wrapper of one, is stored in the site's field. */
    void kept(Object wrapper, Site site) {
        if (site.looksLeft == 0) return;
        site.looksLeft--;
        Object executor = unwrap(wrapper, 3);
        Known known = executor == null ? null : executors.get(executor);
        if (known == null) return;
        synchronized (this) {
            if (known.pool == null && !known.keptIn.contains(site.frame)) known.keptIn.add(site.frame);
        }
    }

    /** The pool that a library's object is, by its row in the table. */
    Pool ofLibrary(Actor actor, Object object, Libraries.Row row, boolean isAlone) {
        Known known = executors.get(object);
        if (known != null && known.pool != null) return known.pool;
        long size = isAlone ? 1 : row.size(object);
        if (size < 0) recording.gap("the size of " + row.name + " could not be read");
        synchronized (this) {
            known = executors.get(object);
            if (known == null) known = know(object);
            if (known.pool != null) return known.pool;
            List<?> key = Arrays.asList(row.name, size, known.stack);
            Pool pool = ofLibraries.get(key);
            if (pool != null) {
                pool.mark(LogEntry.Flag.SEVERAL);
                return known.pool = pool;
            }
            pool = new Pool(recording, "library", known.stack);
            pool.isUnlimited = size < 0 || size >= Integer.MAX_VALUE;
            pool.workersServe = row.workersServe;
            pool.name(row.name);
            pool.note("library", row.name, "core", pool.isUnlimited ? Integer.MAX_VALUE : size);
            if (known.batch.maker == actor || actor.run().descendsFrom(known.batch.maker)) pool.note("used_by_maker", true);
            ofLibraries.put(key, pool);
            return known.pool = pool;
        }
    }

    private static Object queueOf(Object executor) {
        return executor instanceof ForkJoinPool ? null : Fields.get(executor, family(executor).equals("jetty") ? "_jobs" : "workQueue");
    }

    Pool of(Object executor) {
        Known known = executors.get(executor);
        return known != null && known.pool != null ? known.pool : firstUse(executor);
    }

    /** The pool behind an executor that may only wrap one, or null. */
    Pool behind(Object wrapper, int wrappers) {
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
        Known known = executors.get(executor);
        if (known == null) known = know(executor);
        if (known.pool != null) return known.pool;
        known.batch.isUsed = true;
        Object[] settings = settings(executor);
        boolean isLane = known.batch.size > 1 && FieldPaths.number(executor, "corePoolSize", 0) == 1
                && (executor instanceof ScheduledThreadPoolExecutor || FieldPaths.number(executor, "maximumPoolSize", 0) == 1);
        int index = isLane ? -known.batch.size : Math.min(known.index, MOST_ALIKE);
        List<?> key = Arrays.asList(known.stack, Arrays.asList(settings), index);
        Known earlier = latest.put(key, known);
        if (earlier != null) {
            boolean isBeside = earlier.batch != known.batch && !earlier.isShutDown;
            // An executor from another run that is still in use shows that each request makes its own.
            if (isBeside && earlier.batch.maker != known.batch.maker) earlier.pool.mark(LogEntry.Flag.PRIVATE);
            // One run may make several side by side, for different purposes.
            known.earlier = earlier.earlier + 1;
            if (!isBeside || earlier.batch.maker != known.batch.maker || known.earlier > MOST_ALIKE) return known.pool = earlier.pool;
        }
        Pool pool = new Pool(recording, family(executor), known.stack);
        pool.note(settings);
        pool.note("kept", String.join("", known.keptIn), "lanes", isLane ? known.batch.size : 0, "index", Math.max(0, index));
        if (executor instanceof ForkJoinPool && executor == ForkJoinPool.commonPool()) {
            pool.name("ForkJoinPool.commonPool");
            if (System.getProperty("java.util.concurrent.ForkJoinPool.common.parallelism") != null) pool.mark(LogEntry.Flag.STATIC);
        }
        return known.pool = pool;
    }

    void changed(Object executor) {
        Known known = executors.get(executor);
        if (known != null && known.pool != null && !known.pool.family.equals("library")) known.pool.note(settings(executor));
    }

    void shutDown(Actor actor, Object executor) {
        Known known = executors.get(executor);
        if (known == null) return;
        known.isShutDown = true;
        if (known.pool != null && actor.run != null && actor.run.descendsFrom(known.batch.maker)) known.pool.mark(LogEntry.Flag.PRIVATE);
    }

    /** Platform threads that are started for one task each. */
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

    /** JDK 8 keeps it in the low bits of {@code config}, JDK 9 to 18 in those of {@code mode}, and later ones in a field of its own. */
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
                "size", Counters.capacity(queue), "leased", leased};
        }
        return new Object[] {
            "core", FieldPaths.number(executor, "corePoolSize", 0), "max", FieldPaths.number(executor, "maximumPoolSize", 1),
            "size", Counters.capacity(queue), "queue", queue.getClass().getName(),
            "policy", Fields.get(executor, "handler").getClass().getName(),
            "core_times_out", Boolean.TRUE.equals(Fields.get(executor, "allowCoreThreadTimeOut"))};
    }
}
