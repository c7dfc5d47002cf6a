package poolproof.record;

import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Executor;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.ThreadPoolExecutor;

/** Tells executors apart, and logs their settings as they stand. */
final class Pools {
    /** The most executors from one place that are told apart. */
    private static final int MOST_ALIKE = 64;

    private static final class Known extends WeakTable.Entry {
        /** Where it was made, or first used. */
        String stack;
        /** The token of the run that made it, or the program's main thread, which makes no requests of its own. */
        Object maker;
        /** Null until it is used. */
        volatile Pool pool;
        volatile boolean isShutDown;

        Known(Object executor) {
            super(executor);
        }
    }

    private final Recording recording;
    private final WeakTable<Known> executors = new WeakTable<>();
    /** By place and settings: the latest executor of each pool. */
    private final Map<List<?>, List<Known>> alike = new HashMap<>();
    private volatile Pool threads, virtualThreads;

    Pools(Recording recording) {
        this.recording = recording;
    }

    void made(Actor actor, Object executor) {
        if (executors.get(executor) != null) return;
        know(executor).maker = actor.thread.getName().matches("main|Test worker") ? actor : actor.run().token();
    }

    private Known know(Object executor) {
        Known known = new Known(executor);
        known.stack = Stacks.here();
        executors.put(executor, known);
        Object queue = queueOf(executor);
        if (queue != null) Counters.ignore(recording, queue);
        return known;
    }

    private static Object queueOf(Object executor) {
        return executor instanceof ForkJoinPool ? null : Fields.get(executor, family(executor).equals("jetty") ? "_jobs" : "workQueue");
    }

    Pool of(Object executor) {
        Known known = executors.get(executor);
        return known != null && known.pool != null ? known.pool : firstUse(executor);
    }

    /** The pool behind an executor that may only wrap one, or null. */
    Pool behind(Object executor, int wrappers) {
        if (executor == null || wrappers < 0) return null;
        if (executor.getClass().getName().endsWith(".ThreadPerTaskExecutor")) return threads();
        if (!family(executor).isEmpty()) return of(executor);
        for (Class<?> type = executor.getClass(); type != null; type = type.getSuperclass()) {
            for (Field field : Fields.declaredIn(type)) {
                if (!Executor.class.isAssignableFrom(field.getType()) || Modifier.isStatic(field.getModifiers())) continue;
                return behind(Fields.get(executor, field.getName()), wrappers - 1);
            }
        }
        return null;
    }

    private synchronized Pool firstUse(Object executor) {
        Known known = executors.get(executor);
        if (known == null) known = know(executor);
        if (known.pool != null) return known.pool;
        Object[] settings = settings(executor);
        List<?> key = Arrays.asList(known.stack, Arrays.asList(settings));
        if (!alike.containsKey(key)) alike.put(key, new ArrayList<Known>());
        List<Known> others = alike.get(key);
        for (int i = 0; i < others.size(); i++) {
            Known other = others.get(i);
            boolean isGone = other.isShutDown || other.get() == null;
            // One run may make several side by side, as shards. From many runs they come one for each request.
            if (!isGone && other.maker == known.maker && others.size() < MOST_ALIKE) continue;
            if (!isGone) other.pool.mark(Item.Flag.PRIVATE);
            others.set(i, known);
            return known.pool = other.pool;
        }
        Pool pool = new Pool(recording, family(executor), known.stack);
        pool.note(settings);
        if (executor instanceof ForkJoinPool && executor == ForkJoinPool.commonPool()) pool.name("ForkJoinPool.commonPool");
        known.pool = pool;
        others.add(known);
        return pool;
    }

    void changed(Object executor) {
        Known known = executors.get(executor);
        if (known != null && known.pool != null) known.pool.note(settings(executor));
    }

    void shutDown(Actor actor, Object executor) {
        Known known = executors.get(executor);
        if (known == null) return;
        known.isShutDown = true;
        if (known.pool != null && actor.run != null && actor.run.descendsFrom(known.maker)) known.pool.mark(Item.Flag.PRIVATE);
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
            for (Field field : Fields.declaredIn(ForkJoinPool.class)) {
                if (field.getName().equals(name)) return Math.max(1, Fields.number(pool, name, 0) & 0xffff);
            }
        }
        throw new IllegalStateException("this JDK's ForkJoinPool keeps its size in an unknown field");
    }

    private static Object[] settings(Object executor) {
        if (executor instanceof ForkJoinPool) return new Object[] {"core", parallelism(executor)};
        Object queue = queueOf(executor);
        if (family(executor).equals("jetty")) {
            long leased = 0;
            Object leases = Fields.follow(executor, "_budget.leases.al.array"); // in a CopyOnWriteArraySet
            if (leases instanceof Object[]) for (Object lease : (Object[]) leases) leased += Fields.number(lease, "threads", 0);
            return new Object[] {"core", Fields.number(executor, "_minThreads", 0), "max", Fields.number(executor, "_maxThreads", 1),
                "size", Counters.capacity(queue), "leased", leased};
        }
        return new Object[] {
            "core", Fields.number(executor, "corePoolSize", 0), "max", Fields.number(executor, "maximumPoolSize", 1),
            "size", Counters.capacity(queue), "queue", queue.getClass().getName(),
            "policy", Fields.get(executor, "handler").getClass().getName(),
            "core_times_out", Boolean.TRUE.equals(Fields.get(executor, "allowCoreThreadTimeOut"))};
    }
}
