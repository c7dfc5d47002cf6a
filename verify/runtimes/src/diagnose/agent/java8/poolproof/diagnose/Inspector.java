package poolproof.diagnose;

import static poolproof.diagnose.VirtualThreads.isVirtual;
import static poolproof.shared.Fields.className;
import static poolproof.shared.Fields.read;

import java.lang.instrument.Instrumentation;
import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.FutureTask;
import java.util.concurrent.locks.AbstractOwnableSynchronizer;
import java.util.concurrent.locks.LockSupport;
import poolproof.shared.Fields;

/**
 * Reports what a thread dump omits: pools, queues and awaited tasks. It takes no lock, and reports only names and
 * counts.
 */
public final class Inspector {
    private final List<Thread> threads = new ArrayList<>();
    private final List<Pool> pools = new ArrayList<>();
    /** For each carrier thread, the virtual thread that is mounted on it. */
    private final Map<Thread, Thread> mounted = new IdentityHashMap<>();
    private final Map<Thread, Long> tasksDone = new IdentityHashMap<>();
    private final List<Thread> unmounted = VirtualThreads.unmounted();
    private Pool carriers;
    private Search search;

    /** Returns the report as JSON. The queues are searched only if {@code name} is "full". */
    public static String report(Instrumentation instrumentation, String name) throws ReflectiveOperationException {
        Fields.instrumentation = instrumentation;
        return new Inspector().report(name.equals("full")).toString();
    }

    private Inspector() throws ReflectiveOperationException {
        // The public methods that list threads would lock the thread groups or call each thread's hashCode.
        Method list;
        try {
            list = Thread.class.getDeclaredMethod("getAllThreads");
        } catch (NoSuchMethodException before19) {
            list = Thread.class.getDeclaredMethod("getThreads");
        }
        threads.addAll(Arrays.asList((Thread[]) Fields.open(list).invoke(null)));

        Map<Object, Pool> byExecutor = new IdentityHashMap<>();
        for (Thread thread : threads) {
            Object executor = Pool.executorOf(thread);
            if (executor == null) continue;
            if (!byExecutor.containsKey(executor)) {
                byExecutor.put(executor, new Pool(pools.size(), executor, tasksDone));
                pools.add(byExecutor.get(executor));
            }
            Pool pool = byExecutor.get(executor);
            pool.workers.add(thread);
            if (!pool.carriesVirtualThreads()) continue;
            carriers = pool;
            Object virtual = read(thread, "cont", "target", "val$vthread");
            if (virtual instanceof Thread) mounted.put(thread, (Thread) virtual);
        }
    }

    static long id(Thread thread) {
        return Fields.number(thread, "tid");
    }

    private Json report(boolean full) {
        List<Thread> waiters = new ArrayList<>(threads);
        waiters.addAll(mounted.values());
        waiters.addAll(unmounted);
        search = new Search(waiters);
        // Search the shortest queues first, so that one huge queue cannot use up the search's whole budget.
        List<Pool> shortestFirst = new ArrayList<>(full ? pools : pools.subList(0, 0));
        final long[] lengths = new long[pools.size()];
        for (Pool pool : pools) lengths[pool.index] = pool.length();
        shortestFirst.sort(new Comparator<Pool>() {
            @Override
            public int compare(Pool one, Pool other) {
                return Long.compare(lengths[one.index], lengths[other.index]);
            }
        });
        for (Pool pool : shortestFirst) pool.search(search);

        // Read the threads after the queues. A thread that is still in the same wait as in the earlier report was then
        // in that wait while the queues were read.
        List<Json> threadsJson = new ArrayList<>(), poolsJson = new ArrayList<>();
        for (Thread thread : threads) threadsJson.add(describe(thread, full));
        for (Thread thread : unmounted) threadsJson.add(describe(thread, full));
        for (Pool pool : pools) poolsJson.add(pool.toJson());
        return new Json().put("threads", threadsJson).put("pools", poolsJson).put("connections", search.connections);
    }

    /** Describes a thread. For a carrier, this describes the virtual thread that is mounted on it. */
    private Json describe(Thread platform, boolean full) {
        Thread thread = mounted.containsKey(platform) ? mounted.get(platform) : platform;
        Object blocker = LockSupport.getBlocker(thread);
        Json json = new Json().put("id", id(platform)).put("blocker", System.identityHashCode(blocker));
        json.put("tasks_done", tasksDone.get(platform));
        Object other = threadBehind(blocker);
        if (other instanceof Thread && isVirtual(other) && carriers != null) {
            other = read(other, "carrierThread");
            if (other == null) search.needs(thread, carriers, Thread.class, true);
        }
        if (other instanceof Thread) json.put("waits_for", id((Thread) other));
        json.put("unstarted", blocker instanceof FutureTask && other == null && Fields.number(blocker, "state") == 0);
        if (search.needs.containsKey(thread)) json.put("needs", search.needs.get(thread).values());
        if (isVirtual(thread) && full) {
            // VirtualThread is final, so these methods are the JDK's own.
            if (thread == platform) json.put("name", thread.getName()).put("state", thread.getState().name());
            List<String> frames = new ArrayList<>();
            for (StackTraceElement frame : thread.getStackTrace()) frames.add(frame.toString());
            json.put("frames", frames);
        }
        return json;
    }

    /** Returns the owner of a lock, or the thread that is running a future's task. */
    private static Object threadBehind(Object blocker) {
        if (blocker instanceof AbstractOwnableSynchronizer) return read(blocker, "exclusiveOwnerThread");
        if (className(blocker).endsWith(".TrustedListenableFutureTask")) return read(blocker, "task", "value");
        if (!(blocker instanceof FutureTask) || Fields.number(blocker, "state") != 0) return null;
        return read(blocker, className(blocker).endsWith("$ThreadBoundFuture") ? "thread" : "runner");
    }
}
