package poolproof.record;

import java.util.Arrays;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** The tasks that one parent submits to one pool with one body, or the threads of one name. */
final class Kind extends Step {
    /** Tasks nested deeper than this are taken for their own parent. */
    private static final int MOST_LEVELS = 64;
    private static final Kind[] NO_KINDS = {};

    /** The first kind that submitted it; null for threads. */
    final Kind parent;
    final Pool pool;
    /** Whether the application or a library submitted it, rather than a server or a tool. */
    final boolean isWatchedCode;
    private final Object body;
    private final int level;
    private volatile Kind[] children = {};
    private int alive, mostAlive;
    private volatile LogEntry[] related = {};
    /** For each wait: the kinds of child that have ended it. */
    private final Map<Resource, Kind[]> learned = new ConcurrentHashMap<>();
    /** How many more of these tasks are to be delayed. Threads race to count it down. */
    int delaysLeft;
    /** How many times these tasks have parked outside any hooked call. */
    int unhookedParks;

    Kind(Recording recording, String type, Object... facts) {
        super(recording, type, facts);
        parent = null;
        pool = null;
        body = null;
        level = 0;
        isWatchedCode = false;
    }

    private Kind(Kind parent, Pool pool, Object body) {
        super(parent.recording, "task", "parent", parent, "pool", pool, "name", Body.nameOf(body), "stack", Stacks.here());
        this.parent = parent;
        this.pool = pool;
        this.body = body;
        level = parent.level + 1;
        boolean isSubmitted = parent != recording.outside && parent != recording.timer;
        isWatchedCode = isSubmitted && Stacks.isCalledByWatchedCode(recording);
        if (isWatchedCode && recording.delays.areAllowed) delaysLeft = Delays.TASKS_OF_EACH_KIND;
    }

    /** The body is a class or a method. */
    Kind child(Pool pool, Object body) {
        Kind known = find(pool, body, level + 1);
        if (known != null) return known;
        if (level == MOST_LEVELS) return this;
        // A recursion gets one kind for each level, however it branches.
        Kind keeper = this;
        for (Kind above = this; above != null; above = above.parent) if (above.body == this.body) keeper = above;
        synchronized (recording) {
            known = keeper.find(pool, body, level + 1);
            if (known == null) keeper.adopt(known = new Kind(this, pool, body));
            if (find(pool, body, level + 1) == null) adopt(known);
            return known;
        }
    }

    boolean hasBody(Object other) {
        return other.equals(body);
    }

    private Kind find(Pool pool, Object body, int level) {
        for (Kind child : children) if (child.pool == pool && child.level == level && child.body.equals(body)) return child;
        return null;
    }

    private void adopt(Kind child) {
        Kind[] more = Arrays.copyOf(children, children.length + 1);
        more[children.length] = child;
        children = more;
    }

    /** Logs, once, a task that this stage follows or the pool that it runs on. */
    void relate(String relation, LogEntry other) {
        for (LogEntry known : related) if (known == other) return;
        synchronized (this) {
            LogEntry[] more = Arrays.copyOf(related, related.length + 1);
            more[related.length] = other;
            related = more;
            note(relation, other);
        }
    }

    Kind[] learned(Resource wait) {
        Kind[] known = learned.get(wait);
        return known == null ? NO_KINDS : known;
    }

    synchronized void learn(Resource wait, Kind child) {
        Kind[] known = learned(wait);
        for (Kind other : known) if (other == child) return;
        Kind[] more = Arrays.copyOf(known, known.length + 1);
        more[known.length] = child;
        learned.put(wait, more);
    }

    /** Counts its threads or timers, and logs the most at once. */
    synchronized void countAlive(int change) {
        alive += change;
        if (alive > mostAlive) note("most", mostAlive = alive);
    }
}
