package poolproof.record;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;

/** A node in the graph of futures. It stands for one submitted task, or for a future that is derived from other futures. */
final class FutureNode extends WeakTable.Entry {
    static final FutureNode[] NOTHING = {};
    private static final int MOST_STAGES = 256;

    /** The kind of the task, or null for a future that runs no code of its own. */
    TaskKind kind;
    /** Whether the task counts as a child of its owner. A stage that follows other children does not. */
    boolean isChild;
    /** The futures that must complete first. A null element stands for a future whose origin was not seen. */
    FutureNode[] dependencies;
    /** Whether it is enough for any one of the dependencies to complete. */
    final boolean needsAny;
    /** If the application completes this future itself, the promise that stands for the future. */
    ResourceInstance promise;
    /** The run that made the future. */
    TaskRun owner;
    /** Whether the owner has seen the future complete, and whether the owner no longer counts the task as running. */
    boolean isAwaited, isCounted;
    /** How many tasks the owner had submitted before this task, and how many when it saw this future complete. */
    long number, awaitedAt;
    /** Whether the future completes by itself after a while, as it does with {@code orTimeout}. */
    boolean timesOut;
    /** Whether the task was submitted to a library's executor. Passing it on to another executor is then no new submission. */
    boolean isLibraryTask;
    /** If this node is for a thread or a wrapper that will run a library's task, the node of that task. */
    FutureNode original;
    /** If the task is to be delayed, the thread that submitted it. The next field is the parent's wait that ended the delay. */
    ThreadState submitter;
    volatile Wakeups.BlockedWait releasedBy;
    volatile boolean hasEnded;
    /** Marks the node as visited by one traversal of the graph. */
    Object visit;

    FutureNode(Object future, FutureNode[] dependencies, boolean needsAny) {
        super(future);
        this.dependencies = dependencies;
        this.needsAny = needsAny;
    }

    FutureNode(Object task, TaskKind kind, TaskRun owner) {
        this(task, NOTHING, false);
        this.kind = kind;
        this.owner = owner;
        isChild = true;
    }

    /** Returns the kind of this child, or for a stage, the kinds of the owner's children that the stage follows. */
    List<TaskKind> children() {
        List<TaskKind> children = new ArrayList<>();
        List<FutureNode> found = new ArrayList<>(Collections.singleton(this));
        for (int i = 0; i < found.size() && i < MOST_STAGES; i++) {
            FutureNode next = found.get(i);
            if (next != null && next.isChild) children.add(next.kind);
            else if (next != null) Collections.addAll(found, next.dependencies);
        }
        return children;
    }
}
