package poolproof.record;

/** One submitted task, or a future that is made from others. */
final class Ticket extends WeakTable.Entry {
    static final Ticket[] NOTHING = {};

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
}
