package poolproof.record;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashSet;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;

/**
 * One task, or one request of a thread outside the pools, on its way down its kind's tree. A step that it repeats with
 * the same resources open is only counted, so a loop of any length takes no room.
 */
final class Run {
    /** A wait for a future older than this many is not attributed. */
    private static final int MOST_FUTURES = 1 << 16;
    /** After this many steps, a thread that has nothing open begins another request, even if it has made a latch or a queue. */
    private static final int LONG_REQUEST = 100;
    /** Past this many completion services, the earlier ones are forgotten, so that they can be collected. */
    private static final int MOST_SERVICES = 64;

    final Kind kind;
    /** The run that submitted it; null for a request. */
    final Run parent;
    /** The run that this one interrupted on its thread, and how many hooked calls deep. */
    Run below;
    int depth;
    /** Its own ticket. */
    Ticket ticket;
    Open open;
    /** While above 0, what it submits and waits for is some library's own business. */
    int hushed;
    /** Whether it ends only when its children have, as a CountedCompleter does. */
    boolean followsChildren;
    Locks.Held locks;
    Stage.Adding adding;
    Stage stage;
    Ticket lastSubmitted;
    long submissions;
    /** Where the request came in that it or an ancestor serves, or null. */
    Sockets.Server served;
    Object lastUnfollowed;
    /** The promise that its latest wait for a future came down to. */
    Resource lastPromise;
    volatile boolean hasEnded;
    /** Its children that were delayed. Other threads read it. */
    private volatile Ticket[] delayed = Ticket.NOTHING;

    private Step at, latest;
    private long[] counts;
    private Kind[] childKinds;
    private int[] childCounts;
    private int childKindCount;
    private Resource acquiring;
    private Object token;
    private List<Resource> made;
    /** Descendants read these two without a lock. They see all that was kept before they were submitted. */
    private volatile Ticket[] futures = Ticket.NOTHING;
    private int futureCount;
    private long futuresKept;
    private int lastFound;
    private long[] gathers;
    private int gatherCount;
    private Map<Object, Set<Kind>> services;

    Run(Kind kind, Run parent) {
        this.kind = kind;
        this.parent = parent;
        at = kind;
        open = kind.recording.nothingOpen;
    }

    /** Stands for this run in objects that outlive it. */
    Object token() {
        return token == null ? token = new Object() : token;
    }

    boolean descendsFrom(Object ancestorsToken) {
        for (Run run = this; run != null && ancestorsToken != null; run = run.parent) if (run.token == ancestorsToken) return true;
        return false;
    }

    boolean hasToken(Object other) {
        return other != null && token == other;
    }

    Ticket[] delayed() {
        return delayed;
    }

    void delay(Ticket child) {
        Ticket[] more = Arrays.copyOf(delayed, delayed.length + 1);
        more[delayed.length] = child;
        delayed = more;
    }

    void step(Verb verb, LogEntry object, long count) {
        step(verb, object, open, count);
    }

    private void step(Verb verb, LogEntry object, Open before, long count) {
        Locks.holdAcrossStep(locks);
        Step step = at;
        while (step != kind && !step.is(verb, object, before)) step = step.previous;
        if (step == kind) {
            step = at = at.then(verb, object, before);
            if (counts == null) counts = new long[4];
            if (counts.length == step.depth) counts = Arrays.copyOf(counts, 2 * step.depth);
        } else if (step != latest && verb.adds()) {
            step.mark(LogEntry.Flag.INTERLEAVED);
        }
        if (kind.parent == null && count == 1 && !step.is(LogEntry.Flag.REPEATED)) step.mark(step.is(LogEntry.Flag.BEGAN) ? LogEntry.Flag.REPEATED : LogEntry.Flag.BEGAN);
        latest = step;
        step.reach(counts[step.depth] = verb.adds() ? counts[step.depth] + count : Math.max(counts[step.depth], count));
    }

    /** The stack is null for this thread's own. */
    void lock(Resource lock, StackTraceElement[] stack, boolean isFirst) {
        at.thenLock(isFirst ? Verb.ACQUIRE_FIRST : Verb.ACQUIRE, lock, open, stack);
    }

    void end() {
        for (int i = 0; followsChildren && i < childKindCount; i++) waitForAll(childKinds[i], Verb.FOLLOW);
        for (Step step = at; step != kind; step = step.previous) step.settle(counts[step.depth]);
        at.then(Verb.END, null, open);
    }

    /** Whether a thread that is about to submit, take or make {@code next} has begun another request. */
    boolean isOverBefore(LogEntry next) {
        if (open.held > 0 || gatherCount > 0 || hushed > 0 || adding != null || locks != null) return false;
        if (at.depth > LONG_REQUEST && open.isEmpty()) return true;
        if (made != null && made.contains(next)) return at != kind && latest.verb != Verb.SUBMIT;
        if (at == kind || made != null) return false;
        if (open.isEmpty()) return true;
        Step first = at;
        while (first.previous != kind) first = first.previous;
        return first.object == next && (latest.verb == Verb.WAIT || latest.verb == Verb.WAIT_TIMED);
    }

    void make(Resource resource) {
        if (made == null) made = new ArrayList<>();
        if (!made.contains(resource)) made.add(resource);
    }

    void acquire(Verb verb, Resource resource, long count) {
        step(verb, resource, count);
        Open before = open;
        open = open.with(resource);
        acquiring = open == before ? null : resource;
        if (acquiring == null) resource.mark(LogEntry.Flag.INEXACT);
    }

    /** The outcome of the latest attempt to acquire. */
    void acquired(boolean succeeded) {
        if (!succeeded && acquiring != null) release(acquiring);
        acquiring = null;
    }

    /** Says whether it was held. */
    boolean release(Resource resource) {
        Open before = open;
        return (open = open.without(resource)) != before;
    }

    private int indexOf(Kind child) {
        for (int i = 0; i < childKindCount; i++) if (childKinds[i] == child) return i;
        if (childKinds == null || childKindCount == childKinds.length) {
            childKinds = childKinds == null ? new Kind[2] : Arrays.copyOf(childKinds, 2 * childKindCount);
            childCounts = childCounts == null ? new int[2] : Arrays.copyOf(childCounts, 2 * childKindCount);
        }
        childKinds[childKindCount] = child;
        return childKindCount++;
    }

    List<Kind> childKinds() {
        return childKinds == null ? new ArrayList<Kind>() : Arrays.asList(childKinds).subList(0, childKindCount);
    }

    void submit(Kind child) {
        int index = indexOf(child);
        if (childCounts[index] < Integer.MAX_VALUE) childCounts[index]++;
        step(Verb.SUBMIT, child, open.without(child), childCounts[index]);
        if (childCounts[index] == 1) open = open.with(child);
    }

    /** Waits for one child, which is then counted off unless it may not be the one that ends the wait. */
    void waitFor(Ticket child, boolean timed, boolean maybe) {
        int index = indexOf(child.kind);
        if (!maybe && !child.isCounted && childCounts[index] > 0) childCounts[index]--;
        child.isCounted |= !maybe;
        Open others = open.without(child.kind);
        if (childCounts[index] > 0) step(timed ? Verb.WAIT_SOME_TIMED : Verb.WAIT_SOME, child.kind, others, 1);
        else step(timed ? Verb.WAIT_TIMED : Verb.WAIT, child.kind, open = others, 1);
    }

    void waitForAll(Kind child, Verb verb) {
        int index = indexOf(child);
        if (childCounts[index] == 0) return;
        if (verb != Verb.WAIT_SOME) childCounts[index] = 0;
        step(verb, child, open.without(child), 1);
        if (verb != Verb.WAIT_SOME) open = open.without(child);
    }

    /** Counts off all the children of one kind, with no step. */
    void forget(Kind child) {
        for (int i = 0; i < childKindCount; i++) if (childKinds[i] == child) childCounts[i] = 0;
        open = open.without(child);
    }

    /** Remembers a future, for a wait by this run or a descendant. */
    void keep(Ticket future) {
        Ticket[] kept = futures;
        if (futureCount == MOST_FUTURES) futures = kept = Arrays.copyOfRange(kept, futureCount /= 2, 3 * futureCount);
        else if (futureCount == kept.length) futures = kept = Arrays.copyOf(kept, Math.max(4, 2 * futureCount));
        futuresKept++;
        future.keeper = this;
        kept[futureCount++] = future;
    }

    Ticket find(Object future) {
        for (Run run = this; run != null; run = run.parent) {
            Ticket[] kept = run.futures;
            // Futures are mostly awaited in order, or at once.
            int next = lastFound + 1;
            if (next < kept.length && kept[next] != null && kept[next].get() == future) return kept[++lastFound];
            for (int i = Math.min(run.futureCount, kept.length) - 1; i >= 0; i--) {
                if (kept[i] != null && kept[i].get() == future) return kept[lastFound = i];
            }
        }
        return null;
    }

    /** Whether an ancestor's future has always ended by the time that this run begins. */
    boolean comesAfter(Ticket future) {
        for (Run run = this; run != null && run.ticket != null; run = run.parent) {
            if (run.stage != null && run.stage.comesAfter(future)) return true;
            if (future.keeper == run.parent) return future.isAwaited && future.awaitedAt <= run.ticket.number;
        }
        return false;
    }

    /** The kinds of child that went through a completion service. */
    Set<Kind> enlisted(Object service) {
        if (services == null || services.size() > MOST_SERVICES) services = new IdentityHashMap<>();
        if (!services.containsKey(service)) services.put(service, new HashSet<Kind>());
        return services.get(service);
    }

    /** Begins a call that returns when what it submits has ended. */
    void gather() {
        if (gathers == null || gatherCount == gathers.length) gathers = gathers == null ? new long[2] : Arrays.copyOf(gathers, 2 * gatherCount);
        gathers[gatherCount++] = futuresKept;
    }

    List<Ticket> gathered() {
        int count = gatherCount == 0 ? 0 : (int) Math.min(futureCount, futuresKept - gathers[--gatherCount]);
        return Arrays.asList(futures).subList(futureCount - count, futureCount);
    }
}
