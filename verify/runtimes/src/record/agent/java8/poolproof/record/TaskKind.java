package poolproof.record;

import java.util.Arrays;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/**
 * A group of tasks that the recording does not tell apart: the tasks with the same code that one kind of parent submits to
 * one pool. Client threads with the same name also form a kind.
 */
final class TaskKind extends Step {
    /** A task that is nested deeper than this is given the kind of its parent. */
    private static final int MOST_LEVELS = 64;
    private static final TaskKind[] NO_KINDS = {};

    /** The kind that first submitted such a task, or null for client threads. */
    final TaskKind parent;
    final Pool pool;
    /** Whether the tasks were submitted by the application or a library, rather than by a server or a tool. */
    final boolean isWatchedCode;
    private final Object body;
    private final int level;
    private volatile TaskKind[] children = {};
    private int alive, mostAlive;
    private volatile LogEntry[] related = {};
    /** For each wait, the kinds of child that have ended that wait. */
    private final Map<Resource, TaskKind[]> learned = new ConcurrentHashMap<>();
    /** How many more tasks of this kind are to be delayed. Threads race to count it down, which does no harm. */
    int delaysLeft;

    TaskKind(Recording recording, String type, Object... facts) {
        super(recording, type, facts);
        parent = null;
        pool = null;
        body = null;
        level = 0;
        isWatchedCode = false;
    }

    private TaskKind(TaskKind parent, Pool pool, Object body) {
        super(parent.recording, "task", "parent", parent, "pool", pool, "name", TaskClass.nameOf(body), "stack", Stacks.here());
        this.parent = parent;
        this.pool = pool;
        this.body = body;
        level = parent.level + 1;
        boolean isSubmitted = parent != recording.outside && parent != recording.timer;
        isWatchedCode = isSubmitted && Stacks.isCalledByWatchedCode(recording);
        if (isWatchedCode && recording.delays.areAllowed) delaysLeft = TaskDelays.TASKS_OF_EACH_KIND;
    }

    /** Returns the kind of a child. {@code body} identifies the child's code, and is a Class or a Method. */
    TaskKind child(Pool pool, Object body) {
        TaskKind known = find(pool, body, level + 1);
        if (known != null) return known;
        if (level == MOST_LEVELS) return this;
        // A recursion gets one kind for each level, however it branches.
        TaskKind outermost = this;
        for (TaskKind above = this; above != null; above = above.parent) if (above.body == this.body) outermost = above;
        synchronized (recording) {
            known = outermost.find(pool, body, level + 1);
            if (known == null) outermost.addChild(known = new TaskKind(this, pool, body));
            if (find(pool, body, level + 1) == null) addChild(known);
            return known;
        }
    }

    boolean hasBody(Object other) {
        return other.equals(body);
    }

    private TaskKind find(Pool pool, Object body, int level) {
        for (TaskKind child : children) if (child.pool == pool && child.level == level && child.body.equals(body)) return child;
        return null;
    }

    private void addChild(TaskKind child) {
        TaskKind[] more = Arrays.copyOf(children, children.length + 1);
        more[children.length] = child;
        children = more;
    }

    /** Logs a task that this stage follows, or the pool that the stage runs on, and returns whether that is new. */
    boolean relate(String relation, LogEntry other) {
        for (LogEntry known : related) if (known == other) return false;
        synchronized (this) {
            LogEntry[] more = Arrays.copyOf(related, related.length + 1);
            more[related.length] = other;
            related = more;
            note(relation, other);
        }
        return true;
    }

    TaskKind[] learned(Resource wait) {
        TaskKind[] known = learned.get(wait);
        return known == null ? NO_KINDS : known;
    }

    synchronized void learn(Resource wait, TaskKind child) {
        TaskKind[] known = learned(wait);
        for (TaskKind other : known) if (other == child) return;
        TaskKind[] more = Arrays.copyOf(known, known.length + 1);
        more[known.length] = child;
        learned.put(wait, more);
    }

    /** Counts the live threads or timers of this kind, and logs each new maximum. */
    synchronized void countAlive(int change) {
        alive += change;
        if (alive > mostAlive) note("most", mostAlive = alive);
    }
}
