package poolproof.record;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashSet;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;

/**
 * One execution of a task, or one request of a thread outside the pools.
 *
 * <p>A run moves down the tree of {@link Step}s of its {@link TaskKind}. If it repeats a step with the same items
 * {@link Outstanding}, the repeat is only counted, so a loop of any length needs no more memory.
 */
final class TaskRun {
    /** A run remembers at most this many futures. A wait for an older future is unexplained. */
    private static final int MOST_FUTURES = 1 << 16;
    /**
     * After this many steps, a client with nothing outstanding begins a new request, even if it has made a latch or a
     * queue.
     */
    private static final int LONG_REQUEST = 100;
    /** Beyond this many completion services, the earlier services are forgotten, so that they can be garbage-collected. */
    private static final int MOST_SERVICES = 64;

    final TaskKind kind;
    /** The run that submitted this task, or null for a request. */
    final TaskRun parent;
    /** The run that continues on this thread when this run ends, and the depth of hooked calls at which this run began. */
    TaskRun interrupted;
    int depth;
    /** The submission that this run executes, or null. */
    FutureNode node;
    Outstanding outstanding;
    /** While this is above 0, the run is inside a library's call, and its submissions and waits are not recorded. */
    int suppressions;
    /** Whether the task is complete only when its children are, as a CountedCompleter is. */
    boolean followsChildren;
    /** Null until the task takes a lock. */
    HeldLocks locks;
    StageWrapper.PendingStage pendingStage;
    StageWrapper stage;
    FutureNode lastSubmitted;
    long submissions;
    /** The server request that this run or an ancestor serves, or null. */
    Sockets.ServedRequest served;
    /** The object of the run's latest wait that no hook follows, such as a Phaser. */
    Object lastUnfollowed;
    /** The promise that the run's latest wait for a future depended on, or null. */
    Resource lastPromise;
    volatile boolean hasEnded;
    /** The children that {@link TaskDelays} delays. Other threads read this field. */
    private volatile FutureNode[] delayed = FutureNode.NOTHING;

    /** The deepest step that the run has reached, and the step that it took last, which is an earlier one in a loop. */
    private Step position, latest;
    /** The count of each step on the run's path, indexed by the step's depth. */
    private long[] counts;
    /** The kinds of child that the run has submitted, and how many of each it has not yet waited for. */
    private TaskKind[] childKinds;
    private int[] childCounts;
    private int childKindCount;
    /** The resource of an attempt to acquire whose outcome is not yet known. */
    private Resource acquiring;
    private Object token;
    private List<Resource> createdResources;
    /**
     * The futures that the run has made. Descendants read the array and its count without a lock, and see every future that
     * was added before they were submitted.
     */
    private volatile FutureNode[] futures = FutureNode.NOTHING;
    private int futureCount;
    private long futuresKept;
    private int lastFound;
    /** For each call such as {@code invokeAll} that the run is inside, the value of {@code futuresKept} when the call began. */
    private long[] gathers;
    private int gatherCount;
    private Map<Object, Set<TaskKind>> services;

    TaskRun(TaskKind kind, TaskRun parent) {
        this.kind = kind;
        this.parent = parent;
        position = kind;
        outstanding = kind.recording.nothingOutstanding;
    }

    /** Returns a small object that identifies this run, for use in objects that outlive the run. */
    Object token() {
        return token == null ? token = new Object() : token;
    }

    boolean descendsFrom(Object ancestorsToken) {
        for (TaskRun run = this; run != null && ancestorsToken != null; run = run.parent) if (run.token == ancestorsToken) return true;
        return false;
    }

    boolean hasToken(Object other) {
        return other != null && token == other;
    }

    FutureNode[] delayed() {
        return delayed;
    }

    void delay(FutureNode child) {
        FutureNode[] more = Arrays.copyOf(delayed, delayed.length + 1);
        more[delayed.length] = child;
        delayed = more;
    }

    /** Records a step, or counts a repeat of a step that is already on the run's path. */
    void step(Verb verb, LogEntry object, long count) {
        step(verb, object, outstanding, count);
    }

    private void step(Verb verb, LogEntry object, Outstanding before, long count) {
        if (locks != null) Locks.holdAcrossStep(locks);
        Step step = position;
        while (step != kind && !step.is(verb, object, before)) step = step.previous;
        if (step == kind) {
            step = position = position.then(verb, object, before);
            if (counts == null) counts = new long[4];
            if (counts.length == step.depth) counts = Arrays.copyOf(counts, 2 * step.depth);
        } else if (step != latest && verb.adds()) {
            step.mark(LogEntry.Flag.INTERLEAVED);
        }
        if (kind.parent == null && count == 1 && !step.is(LogEntry.Flag.REPEATED)) step.mark(step.is(LogEntry.Flag.BEGAN) ? LogEntry.Flag.REPEATED : LogEntry.Flag.BEGAN);
        latest = step;
        step.recordCount(counts[step.depth] = verb.adds() ? counts[step.depth] + count : Math.max(counts[step.depth], count));
    }

    boolean holdsLocks() {
        return locks != null && locks.size > 0;
    }

    /** Records that the task takes a lock while it has {@code before} outstanding. A null stack stands for the current thread's. */
    void lock(Resource lock, Outstanding before, StackTraceElement[] stack, boolean isFirst) {
        position.thenLock(isFirst ? Verb.ACQUIRE_FIRST : Verb.ACQUIRE, lock, before, stack);
    }

    void end() {
        for (int i = 0; followsChildren && i < childKindCount; i++) waitForAll(childKinds[i], Verb.FOLLOW);
        for (Step step = position; step != kind; step = step.previous) step.recordFinalCount(counts[step.depth]);
        position.then(Verb.END, null, outstanding);
    }

    /** Whether a client thread that is about to submit, acquire or create {@code next} has finished its previous request. */
    boolean endsRequestBefore(LogEntry next) {
        if (outstanding.held > 0 || gatherCount > 0 || suppressions > 0 || pendingStage != null || holdsLocks()) return false;
        if (position.depth > LONG_REQUEST && outstanding.isEmpty()) return true;
        if (createdResources != null && createdResources.contains(next)) return position != kind && latest.verb != Verb.SUBMIT;
        if (position == kind || createdResources != null) return false;
        if (outstanding.isEmpty()) return true;
        Step first = position;
        while (first.previous != kind) first = first.previous;
        return first.object == next && (latest.verb == Verb.WAIT || latest.verb == Verb.WAIT_TIMED);
    }

    void created(Resource resource) {
        if (createdResources == null) createdResources = new ArrayList<>();
        if (!createdResources.contains(resource)) createdResources.add(resource);
    }

    void acquire(Verb verb, Resource resource, long count) {
        step(verb, resource, count);
        Outstanding before = outstanding;
        outstanding = outstanding.with(resource);
        acquiring = outstanding == before ? null : resource;
        if (acquiring == null) resource.mark(LogEntry.Flag.INEXACT);
    }

    /** Records the outcome of the latest attempt to acquire. */
    void acquired(boolean succeeded) {
        if (!succeeded && acquiring != null) release(acquiring);
        acquiring = null;
    }

    /** Releases a resource, and returns whether the run held it. */
    boolean release(Resource resource) {
        Outstanding before = outstanding;
        return (outstanding = outstanding.without(resource)) != before;
    }

    private int indexOf(TaskKind child) {
        for (int i = 0; i < childKindCount; i++) if (childKinds[i] == child) return i;
        if (childKinds == null || childKindCount == childKinds.length) {
            childKinds = childKinds == null ? new TaskKind[2] : Arrays.copyOf(childKinds, 2 * childKindCount);
            childCounts = childCounts == null ? new int[2] : Arrays.copyOf(childCounts, 2 * childKindCount);
        }
        childKinds[childKindCount] = child;
        return childKindCount++;
    }

    List<TaskKind> childKinds() {
        return childKinds == null ? new ArrayList<TaskKind>() : Arrays.asList(childKinds).subList(0, childKindCount);
    }

    void submit(TaskKind child) {
        int index = indexOf(child);
        if (childCounts[index] < Integer.MAX_VALUE) childCounts[index]++;
        step(Verb.SUBMIT, child, outstanding.without(child), childCounts[index]);
        if (childCounts[index] == 1) outstanding = outstanding.with(child);
    }

    /**
     * Records a wait for one child. With {@code maybe}, another future may end the wait, so the child still counts as
     * running.
     */
    void waitFor(FutureNode child, boolean timed, boolean maybe) {
        int index = indexOf(child.kind);
        if (!maybe && !child.isCounted && childCounts[index] > 0) childCounts[index]--;
        child.isCounted |= !maybe;
        Outstanding others = outstanding.without(child.kind);
        if (childCounts[index] > 0) step(timed ? Verb.WAIT_SOME_TIMED : Verb.WAIT_SOME, child.kind, others, 1);
        else step(timed ? Verb.WAIT_TIMED : Verb.WAIT, child.kind, outstanding = others, 1);
    }

    void waitForAll(TaskKind child, Verb verb) {
        int index = indexOf(child);
        if (childCounts[index] == 0) return;
        if (verb != Verb.WAIT_SOME) childCounts[index] = 0;
        step(verb, child, outstanding.without(child), 1);
        if (verb != Verb.WAIT_SOME) outstanding = outstanding.without(child);
    }

    /** Treats all the children of one kind as ended, without recording a step. */
    void forget(TaskKind child) {
        for (int i = 0; i < childKindCount; i++) if (childKinds[i] == child) childCounts[i] = 0;
        outstanding = outstanding.without(child);
    }

    /** Remembers a future, so that a later wait by this run or a descendant can be explained. */
    void remember(FutureNode future) {
        FutureNode[] kept = futures;
        if (futureCount == MOST_FUTURES) futures = kept = Arrays.copyOfRange(kept, futureCount /= 2, 3 * futureCount);
        else if (futureCount == kept.length) futures = kept = Arrays.copyOf(kept, Math.max(4, 2 * futureCount));
        futuresKept++;
        future.owner = this;
        kept[futureCount++] = future;
    }

    /** Returns the node of a future that this run or an ancestor made, or null. */
    FutureNode find(Object future) {
        for (TaskRun run = this; run != null; run = run.parent) {
            FutureNode[] kept = run.futures;
            // Most futures are awaited either in order or immediately.
            int next = lastFound + 1;
            if (next < kept.length && kept[next] != null && kept[next].get() == future) return kept[++lastFound];
            for (int i = Math.min(run.futureCount, kept.length) - 1; i >= 0; i--) {
                if (kept[i] != null && kept[i].get() == future) return kept[lastFound = i];
            }
        }
        return null;
    }

    /** Whether an ancestor's future has always ended by the time that this run begins. */
    boolean comesAfter(FutureNode future) {
        for (TaskRun run = this; run != null && run.node != null; run = run.parent) {
            if (run.stage != null && run.stage.comesAfter(future)) return true;
            if (future.owner == run.parent) return future.isAwaited && future.awaitedAt <= run.node.number;
        }
        return false;
    }

    /** Returns the kinds of child that the run has submitted through a completion service. */
    Set<TaskKind> submittedTo(Object service) {
        if (services == null || services.size() > MOST_SERVICES) services = new IdentityHashMap<>();
        if (!services.containsKey(service)) services.put(service, new HashSet<TaskKind>());
        return services.get(service);
    }

    /** Begins a call such as {@code invokeAll}, which returns when the tasks that it submits have ended. */
    void gather() {
        if (gathers == null || gatherCount == gathers.length) gathers = gathers == null ? new long[2] : Arrays.copyOf(gathers, 2 * gatherCount);
        gathers[gatherCount++] = futuresKept;
    }

    /** Ends the innermost such call, and returns the futures that were made inside it. */
    List<FutureNode> gathered() {
        int count = gatherCount == 0 ? 0 : (int) Math.min(futureCount, futuresKept - gathers[--gatherCount]);
        return Arrays.asList(futures).subList(futureCount - count, futureCount);
    }
}
