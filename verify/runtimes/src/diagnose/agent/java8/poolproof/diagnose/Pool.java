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

/** A thread pool: its settings, its workers and its queue. */
final class Pool {
    private static final int MOST_WRAPPERS = 4, MOST_KINDS = 64;

    final int index;
    final Set<Thread> workers = Collections.newSetFromMap(new IdentityHashMap<Thread, Boolean>());
    private final Object executor, queue;
    /** For each class of queued task: how many there are, and how many of them a thread waits for. */
    private final Map<Class<?>, long[]> kinds = new IdentityHashMap<>();
    private boolean searched = true;
    private long seen;

    /** Also puts in {@code tasksDone} how many tasks each worker has finished, if the pool counts that. */
    Pool(int index, Object executor, Map<Thread, Long> tasksDone) {
        this.index = index;
        this.executor = executor;
        queue = read(executor, isJetty() ? "_jobs" : "workQueue");
        // Its own list also has the workers whose threads do not lead back to it.
        for (Object node : array(read(executor, "workers", "map"), "table")) {
            for (int i = 0; node != null && i < 1024; node = read(node, "next"), i++) {
                Object thread = read(node, "key", "thread");
                if (!(thread instanceof Thread)) continue;
                workers.add((Thread) thread);
                // The count of a Tomcat worker cannot be read, as its own class never refers to the field.
                long completed = number(read(node, "key"), "completedTasks");
                if (completed >= 0) tasksDone.put((Thread) thread, completed);
            }
        }
    }

    /** The executor whose worker this is, or null. */
    static Object executorOf(Thread thread) {
        if (thread instanceof ForkJoinWorkerThread) return read(thread, "pool");
        Object found = executorBehind(read(thread, "holder", "task"), 0);
        return found != null ? found : executorBehind(thread, 0);
    }

    private static Object executorBehind(Object runnable, int depth) {
        if (runnable == null || depth > MOST_WRAPPERS) return null;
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

    /** How many tasks its queue says that it has, or -1. */
    long length() {
        return number(queue, "count", "size", "_size");
    }

    /** Shows each queued task to the search, for as long as that has work left to give. */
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
            if (kinds.size() < MOST_KINDS) kinds.put(kind, counts);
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
        // Each JDK keeps the parallelism in the low half of another field.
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

    /** Null if there is no bound. */
    private Long capacity() {
        if (queue instanceof SynchronousQueue) return 0L;
        long capacity = array(queue, "items").length;
        if (capacity == 0) capacity = number(queue, "capacity", "_maxCapacity");
        return capacity < 0 || capacity == Integer.MAX_VALUE ? null : Long.valueOf(capacity);
    }
}
