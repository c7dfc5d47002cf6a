package poolproof.diagnose;

import static poolproof.shared.Fields.className;
import static poolproof.shared.Fields.read;

import java.lang.reflect.Field;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.concurrent.locks.LockSupport;
import poolproof.shared.Fields;

/**
 * Finds the threads that wait for queued tasks. The search goes from each task to its waiters, because no field leads
 * from a waiting thread back to the task behind a CompletableFuture.
 */
final class Search {
    /** The budget of one report: how many queued tasks, stages and waiters it may visit in total. */
    private static final int MAX_WORK = 1_500_000;
    private static final int MAX_WRAPPERS = 6;
    private static final String STAGE = "java.util.concurrent.CompletableFuture$";

    private final Field futureWaiters = Fields.named(FutureTask.class, "waiters");
    private final Field dependents = Fields.named(CompletableFuture.class, "stack");
    /** The threads that are parked on each object, grouped by the object's class. */
    private final Map<Class<?>, Map<Object, List<Thread>>> parked = new IdentityHashMap<>();
    /**
     * For each waiting thread, the queued tasks that it needs. Each pool has at most one certain and one uncertain
     * entry.
     */
    final Map<Thread, Map<Integer, Json>> needs = new IdentityHashMap<>();
    /** The sizes of the HikariCP pools whose housekeeping tasks were found in a queue. */
    final TreeSet<Long> connections = new TreeSet<>();

    private int work;
    private Pool pool;
    private Class<?> kind;
    private boolean awaited;

    Search(List<Thread> threads) {
        for (Thread thread : threads) {
            Object blocker = LockSupport.getBlocker(thread);
            if (blocker == null) continue;
            Map<Object, List<Thread>> ofClass = parked.get(blocker.getClass());
            if (ofClass == null) parked.put(blocker.getClass(), ofClass = new IdentityHashMap<>());
            if (!ofClass.containsKey(blocker)) ofClass.put(blocker, new ArrayList<Thread>());
            ofClass.get(blocker).add(thread);
        }
    }

    /** Uses one unit of the budget. Returns false if the budget is used up. */
    boolean spend() {
        return work < MAX_WORK && ++work > 0;
    }

    /** Returns the class of a task after removing wrappers such as FutureTask. */
    static Class<?> kindOf(Object task) {
        for (int depth = 0; depth < MAX_WRAPPERS; depth++) {
            List<Field> code = Task.of(task.getClass()).code;
            Object inner = code.isEmpty() ? null : Fields.get(task, code.get(code.size() - 1));
            if (inner == null || inner == task) break;
            task = inner;
        }
        return task.getClass();
    }

    /** Records the threads that wait for a queued task, and returns whether there are any. */
    boolean queued(Object task, Pool in, Class<?> ofKind) {
        pool = in;
        kind = ofKind;
        awaited = false;
        runs(task, 0);
        return awaited;
    }

    /** Follows a task, and each task that it wraps, to the futures that running it would complete. */
    private void runs(Object task, int depth) {
        if (task == null || depth > MAX_WRAPPERS || task instanceof Thread) return;
        Task fields = Task.of(task.getClass());
        if (task instanceof CompletableFuture.AsynchronousCompletionTask) {
            completes(read(task, "dep"), true);
        } else if (className(task).equals("java.util.concurrent.ExecutorCompletionService$QueueingFuture")) {
            // Any task of the completion service would wake the thread in take(), but all its tasks use this same pool.
            Object service = read(task, "this$0");
            wakes(read(service == null ? task : service, "completionQueue", "notEmpty"), true);
        } else if (task instanceof Future) {
            completes(task, true);
        } else if (className(task).endsWith(".HikariPool$HouseKeeper")) {
            connections.add(Fields.number(read(task, "this$0", "config"), "maxPoolSize"));
        } else {
            // The task holds a future, but may only read it rather than complete it.
            for (Field field : fields.futures) completes(Fields.get(task, field), false);
        }
        for (Field field : fields.code) runs(Fields.get(task, field), depth + 1);
    }

    /** Records the threads that completing this future would wake. */
    private void completes(Object future, boolean certain) {
        if (future instanceof FutureTask) {
            for (Object node = Fields.get(future, futureWaiters); node != null && spend(); node = read(node, "next")) {
                waits(read(node, "thread"), certain);
            }
        } else if (future instanceof CompletableFuture) {
            if (Fields.get(future, dependents) != null) completesStages(future, certain);
        } else if (future instanceof Future) {
            wakes(future, certain);
        }
    }

    private void wakes(Object blocker, boolean certain) {
        Map<Object, List<Thread>> ofClass = blocker == null ? null : parked.get(blocker.getClass());
        List<Thread> threads = ofClass == null ? null : ofClass.get(blocker);
        for (int i = 0; threads != null && i < threads.size() && spend(); i++) waits(threads.get(i), certain);
    }

    /** Follows the stages that depend on a CompletableFuture, and records the threads that wait for any of them. */
    private void completesStages(Object first, boolean certain) {
        Map<Object, Boolean> reached = new IdentityHashMap<>();
        Deque<Object> pending = new ArrayDeque<>();
        reached.put(first, certain);
        for (Object future = first; future != null; future = pending.poll()) {
            if (read(future, "result") != null) continue;
            for (Object entry = Fields.get(future, dependents); entry != null && spend(); entry = read(entry, "next")) {
                Object stage = className(entry).equals(STAGE + "CoCompletion") ? read(entry, "base") : entry;
                String name = className(stage);
                // An "either" or "any" stage can also be completed by another source, so it does not certainly need
                // this future.
                boolean needed = reached.get(future) && !name.startsWith(STAGE + "Or") && !name.equals(STAGE + "AnyOf");
                Object dependent = read(stage, "dep");
                if (dependent == null) {
                    waits(read(stage, "thread"), needed);
                } else if (!reached.containsKey(dependent) || (needed && !reached.get(dependent))) {
                    reached.put(dependent, needed);
                    pending.add(dependent);
                }
            }
        }
    }

    private void waits(Object thread, boolean certain) {
        if (thread instanceof Thread) needs((Thread) thread, pool, kind, certain);
        awaited |= thread != null;
    }

    void needs(Thread thread, Pool in, Class<?> task, boolean certain) {
        if (!needs.containsKey(thread)) needs.put(thread, new TreeMap<Integer, Json>());
        Json need = new Json().put("pool", in.index).put("class", task.getName()).put("certain", certain);
        needs.get(thread).put(2 * in.index + (certain ? 0 : 1), need);
    }
}
