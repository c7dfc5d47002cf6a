package poolproof.record;

import java.util.Arrays;

/** The tasks that one parent submits to one pool with one body, or the threads of one name. */
final class Kind extends Step {
    /** Tasks nested deeper than this are taken for their own parent. */
    private static final int MOST_LEVELS = 64;

    /** The first kind that submitted it; null for threads. */
    final Kind parent;
    final Pool pool;
    private final Object body;
    private final int level;
    private volatile Kind[] children = {};
    private int alive, mostAlive;
    private volatile Item[] related = {};

    Kind(Recording recording, String type, Object... facts) {
        super(recording, type, facts);
        parent = null;
        pool = null;
        body = null;
        level = 0;
    }

    private Kind(Kind parent, Pool pool, Object body) {
        super(parent.recording, "task", "parent", parent, "pool", pool, "name", Body.nameOf(body), "stack", Stacks.here());
        this.parent = parent;
        this.pool = pool;
        this.body = body;
        level = parent.level + 1;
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
    void relate(String relation, Item other) {
        for (Item known : related) if (known == other) return;
        synchronized (this) {
            Item[] more = Arrays.copyOf(related, related.length + 1);
            more[related.length] = other;
            related = more;
            note(relation, other);
        }
    }

    /** Counts its threads or timers, and logs the most at once. */
    synchronized void countAlive(int change) {
        alive += change;
        if (alive > mostAlive) note("most", mostAlive = alive);
    }
}
