package poolproof.diagnose;

import static poolproof.shared.Fields.array;
import static poolproof.shared.Fields.className;
import static poolproof.shared.Fields.number;
import static poolproof.shared.Fields.read;

import java.lang.reflect.Field;
import java.util.ArrayList;
import java.util.Collections;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.ForkJoinWorkerThread;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.SynchronousQueue;
import poolproof.shared.Fields;

/** Reads one thread pool's settings, workers and queue from its fields. */
final class Pool {
    private static final int MAX_WRAPPERS = 4, MAX_KINDS = 64;

    final int index;
    final Set<Thread> workers = Collections.newSetFromMap(new IdentityHashMap<Thread, Boolean>());
    private final Object executor, queue;
    /** For each class of queued task, the number of such tasks and the number that some thread is waiting for. */
    private final Map<Class<?>, long[]> kinds = new IdentityHashMap<>();
    private boolean searched = true;
    private long seen;

    /**
     * Finds the pool's workers. If the pool counts each worker's finished tasks, adds those counts to {@code
     * tasksDone}.
     */
    Pool(int index, Object executor, Map<Thread, Long> tasksDone) {
        this.index = index;
        this.executor = executor;
        queue = read(executor, isJetty() ? "_jobs" : "workQueue");
        // The executor's own set of workers also includes threads from which executorOf cannot reach the
        // executor.
        for (Object node : array(read(executor, "workers", "map"), "table")) {
            for (int i = 0; node != null && i < 1024; node = read(node, "next"), i++) {
                Object thread = read(node, "key", "thread");
                if (!(thread instanceof Thread)) continue;
                workers.add((Thread) thread);
                // The count of a Tomcat worker cannot be read, because the worker's own class never refers to the
                // field.
                long completed = number(read(node, "key"), "completedTasks");
                if (completed >= 0) tasksDone.put((Thread) thread, completed);
            }
        }
    }

    /** Returns the executor that this thread is a worker of, or null. */
    static Object executorOf(Thread thread) {
        if (thread instanceof ForkJoinWorkerThread) return read(thread, "pool");
        Object found = executorBehind(read(thread, "holder", "task"), 0);
        return found != null ? found : executorBehind(thread, 0);
    }

    private static Object executorBehind(Object runnable, int depth) {
        if (runnable == null || depth > MAX_WRAPPERS) return null;
        String name = className(runnable);
        if (name.endsWith(".ThreadPoolExecutor$Worker") || name.endsWith(".QueuedThreadPool$Runner")) {
            return read(runnable, "this$0");
        }
        for (Field field : Task.of(runnable.getClass()).code) {
            Object found = executorBehind(Fields.get(runnable, field), depth + 1);
            if (found != null) return found;
        }
        return null;
    }

    boolean carriesVirtualThreads() {
        return !workers.isEmpty() && className(workers.iterator().next()).equals("jdk.internal.misc.CarrierThread");
    }

    /** Returns the size that the queue has stored in a field, or -1 if it has no such field. */
    long length() {
        return number(queue, "count", "size", "_size");
    }

    /** Passes each queued task to the search, until the search's budget is used up. */
    void search(Search search) {
        Object first = read(queue, "head");
        if (first == null) first = read(queue, "first");
        Object[] slots = array(queue, "items", "queue", "_elements");
        if (executor instanceof ForkJoinPool) {
            for (Object lane : array(executor, "queues", "workQueues")) search(array(lane, "array"), search);
        } else if (slots.length > 0) {
            search(slots, search);
        } else if (first != null && !(queue instanceof SynchronousQueue)) {
            Field item = Fields.named(first.getClass(), "item"), next = Fields.named(first.getClass(), "next");
            for (Object node = first; node != null && visit(Fields.get(node, item), search); ) {
                Object after = Fields.get(node, next);
                // A node that has just left the queue points to itself.
                searched &= after != node;
                node = after == node ? null : after;
            }
        }
        searched &= length() <= 0 || seen > 0;
    }

    private void search(Object[] slots, Search search) {
        for (Object task : slots) {
            if (task != null && !visit(task, search)) return;
        }
    }

    private boolean visit(Object task, Search search) {
        if (!search.spend()) return searched = false;
        if (task == null) return true;
        seen++;
        Class<?> kind = Search.kindOf(task);
        long[] counts = kinds.get(kind);
        if (counts == null) {
            counts = new long[2];
            if (kinds.size() < MAX_KINDS) kinds.put(kind, counts);
            else searched = false;
        }
        counts[0]++;
        if (search.queued(task, this, kind)) counts[1]++;
        return true;
    }

    Json toJson() {
        List<Long> ids = new ArrayList<>();
        for (Thread worker : workers) ids.add(Inspector.id(worker));
        List<Json> tasks = new ArrayList<>();
        for (Map.Entry<Class<?>, long[]> kind : kinds.entrySet()) {
            long[] counts = kind.getValue();
            tasks.add(new Json().put("class", kind.getKey().getName()).put("count", counts[0]).put("awaited", counts[1]));
        }
        Json json = new Json().put("runtime", runtime()).put("workers", ids).put("queue", className(queue));
        json.put("capacity", capacity()).put("queued", Math.max(length(), seen)).put("searched", searched).put("tasks", tasks);
        json.put("handler", className(read(executor, "handler")));
        json.put("core_times_out", Boolean.TRUE.equals(read(executor, "allowCoreThreadTimeOut")));
        long core = number(executor, "corePoolSize", "_minThreads"), max = number(executor, "maximumPoolSize", "_maxThreads");
        // The parallelism is in the low 16 bits of a field whose name depends on the JDK's version.
        if (executor instanceof ForkJoinPool) core = max = number(executor, "parallelism", "mode", "config") & 0xffff;
        if (executor instanceof ScheduledThreadPoolExecutor) max = Math.max(core, 1);
        return json.put("core", Math.max(core, 0)).put("max", Math.max(max, 1));
    }

    private boolean isJetty() {
        return Fields.named(executor.getClass(), "_jobs") != null;
    }

    private String runtime() {
        if (executor instanceof ForkJoinPool) return carriesVirtualThreads() ? "carriers" : "fork-join";
        if (executor instanceof ScheduledThreadPoolExecutor) return "scheduled";
        if (className(queue).equals("org.apache.tomcat.util.threads.TaskQueue")) return "tomcat";
        return isJetty() ? "jetty" : "executor";
    }

    /** Returns the queue's capacity, or null if the queue is unbounded. */
    private Long capacity() {
        if (queue instanceof SynchronousQueue) return 0L;
        long capacity = array(queue, "items").length;
        if (capacity == 0) capacity = number(queue, "capacity", "_maxCapacity");
        return capacity < 0 || capacity == Integer.MAX_VALUE ? null : Long.valueOf(capacity);
    }
}
