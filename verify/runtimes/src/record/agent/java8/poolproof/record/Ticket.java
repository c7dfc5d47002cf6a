package poolproof.record;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;

/** One submitted task, or a future that is made from others. */
final class Ticket extends WeakTable.Entry {
    static final Ticket[] NOTHING = {};
    private static final int MOST_STAGES = 256;

    /** Null for a future that has no code of its own. */
    Kind kind;
    /** Whether it counts among its parent's children, rather than following some. */
    boolean isChild;
    /** What must end first. A null among them is a future from elsewhere. */
    Ticket[] needs;
    /** Whether one of those is enough. */
    final boolean needsAny;
    /** A promise that the application completes itself. */
    Instance promise;
    /** The run whose future it is. */
    Run keeper;
    /** Whether its keeper has seen it end, and whether it has counted it off. */
    boolean isAwaited, isCounted;
    /** How many tasks its keeper had submitted before it, and when it saw it end. */
    long number, awaitedAt;
    /** Whether its future completes by itself after a while, as with {@code orTimeout}. */
    boolean timesOut;
    /** Whether a library's pool has taken the task. The executor that the library then hands it to does not count. */
    boolean isPlaced;
    /** For the thread or the wrapper that will run a placed task: that task's ticket. */
    Ticket original;
    /** For a task that is to be delayed: the thread that submitted it, and later the wait that ended the delay. */
    Actor submitter;
    volatile Wakeups.Blocked releasedBy;
    volatile boolean hasEnded;
    /** The latest search that came by. */
    Object visit;

    Ticket(Object future, Ticket[] needs, boolean needsAny) {
        super(future);
        this.needs = needs;
        this.needsAny = needsAny;
    }

    Ticket(Object task, Kind kind, Run keeper) {
        this(task, NOTHING, false);
        this.kind = kind;
        this.keeper = keeper;
        isChild = true;
    }

    /** The kinds of the keeper's children that this task is, or that this stage follows. */
    List<Kind> children() {
        List<Kind> children = new ArrayList<>();
        List<Ticket> found = new ArrayList<>(Collections.singleton(this));
        for (int i = 0; i < found.size() && i < MOST_STAGES; i++) {
            Ticket next = found.get(i);
            if (next != null && next.isChild) children.add(next.kind);
            else if (next != null) Collections.addAll(found, next.needs);
        }
        return children;
    }
}
