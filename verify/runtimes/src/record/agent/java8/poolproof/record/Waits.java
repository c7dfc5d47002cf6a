package poolproof.record;

import java.util.ArrayDeque;
import java.util.Deque;
import poolproof.shared.Fields;

/** Attributes each wait to the tasks that it is for, or says that it cannot. */
final class Waits {
    private Waits() {}

    private static final int ALWAYS_LOOKED_AT = 256, LOOK_PERIOD = 64;

    static void forFuture(Actor actor, Object future, boolean timed) {
        Run run = actor.run();
        if (run.hushed > 0) return;
        Ticket ticket = ticketOf(run, future);
        Resource unknown = wait(run, ticket, timed, false, false) ? null : forUnknown(actor, "a future from elsewhere");
        // A completion service reports the future that it hands out, outside any call to that future.
        if (actor.call == null) return;
        actor.call.isRecorded = true;
        actor.call.waitsOn = unknown != null ? unknown : run.lastPromise;
        run.lastPromise = null;
    }

    /** The future will complete by itself after a while, so every wait for it has a time-out. */
    static void timeOut(Actor actor, Object future) {
        Run run = actor.run();
        Ticket ticket = new Ticket(future, new Ticket[] {ticketOf(run, future)}, false);
        ticket.timesOut = true;
        run.keep(ticket);
        actor.call.hush(run);
    }

    static void gather(Actor actor) {
        actor.opening(null).gather();
        actor.call.isRecorded = true;
    }

    static void forThread(Actor actor, Object thread, boolean timed, Site site) {
        Run run = actor.run();
        if (run.hushed == 0 && !wait(run, run.find(thread), timed, false, false)) block(actor, "Thread.join()", site.frame);
    }

    static void forGathered(Run run, boolean timed, boolean any) {
        for (Ticket ticket : run.gathered()) if (ticket.isChild) wait(run, ticket, timed, any, false);
    }

    static void forPool(Actor actor, Object executor) {
        actor.call.isRecorded = true;
        if (actor.run == null || actor.run.open.isEmpty()) return;
        Pool pool = actor.recording.pools.behind(executor, 3);
        for (Kind child : actor.run.childKinds()) {
            // Executors that start a thread for each task are not told apart.
            boolean isIts = pool != null && (child.pool == pool || child.pool != null && child.pool.isUnlimited && pool.isUnlimited);
            if (isIts || pool == null) actor.run.waitForAll(child, isIts ? Verb.WAIT : Verb.WAIT_SOME);
        }
    }

    static void enlist(Run run, Object service, Object future) {
        Counters.ignore(run.kind.recording, Fields.get(service, "completionQueue"));
        Ticket ticket = run.find(future);
        if (ticket != null) run.enlisted(service).add(ticket.isChild ? ticket.kind : ticket.needs[0].kind);
    }

    static void forAnyOf(Actor actor, Object service) {
        Run run = actor.run();
        actor.call.isRecorded = true;
        for (Kind child : run.enlisted(service)) run.waitForAll(child, Verb.WAIT_SOME);
        if (run.enlisted(service).isEmpty()) forUnknown(actor, "a completion service that others submit to");
    }

    /** Finding the caller is slow, so a run does it once for each stretch of calls to one object. */
    static void on(Actor actor, Object unfollowed) {
        actor.call.isRecorded = true;
        if (actor.run().lastUnfollowed == unfollowed) return;
        actor.run.lastUnfollowed = unfollowed;
        String name = unfollowed.getClass().getName();
        forUnknown(actor, name.substring(name.lastIndexOf('.') + 1));
    }

    /** A wait in the JDK. It counts if watched code asked for it, or if it is itself the task, as a method reference is. */
    private static Resource forUnknown(Actor actor, String what) {
        if (actor.run().hushed > 0) return null;
        String caller = Stacks.caller(actor.recording);
        if (caller == null && actor.run.kind.isWatchedCode) caller = "";
        return caller == null ? null : block(actor, what, caller);
    }

    /**
     * A thread parks outside every hooked call. Finding out where is slow, and a server's threads may do it for each
     * request, so after the first few times it is done only now and then.
     */
    static Resource unhooked(Actor actor) {
        int parks = actor.run.kind.unhookedParks++;
        if (parks > ALWAYS_LOOKED_AT && parks % LOOK_PERIOD != 0 || Stacks.caller(actor.recording) == null) return null;
        return forUnknown(actor, Stacks.jdkMethod(actor.recording));
    }

    /** A thread that polls outside any task, with no permit or lock, keeps nobody waiting. */
    static void inLoop(Actor actor, Site site) {
        Run run = actor.run;
        if (actor.isInTask() || run != null && (run.open.held > 0 || run.locks != null)) block(actor, site);
    }

    /** Records a wait that no hook follows, and returns its resource, or null if the run is hushed. */
    static Resource block(Actor actor, Site site) {
        Run run = actor.run();
        if (run.hushed > 0) return null;
        Resource resource = site.wait;
        if (resource == null || resource.recording != actor.recording) site.wait = resource = actor.recording.resource("block", site.subject, site.frame, null, 0);
        run.step(Verb.BLOCK, resource, 1);
        return resource;
    }

    static Resource block(Actor actor, String what, String frame) {
        Resource resource = actor.recording.resource("block", what, frame, null, 0);
        actor.run().step(Verb.BLOCK, resource, 1);
        return resource;
    }

    /** Null for a future from elsewhere. */
    static Ticket ticketOf(Run run, Object future) {
        Ticket ticket = run.find(future);
        if (ticket != null) return ticket;
        Instance promise = run.kind.recording.instances.get(future);
        if (promise == null || promise.resource == null) return null;
        ticket = new Ticket(future, Ticket.NOTHING, false);
        ticket.promise = promise;
        return ticket;
    }

    /** Waits for all that a future needs, or only follows it without a thread. Says whether all of that is known. */
    static boolean wait(Run run, Ticket ticket, boolean timed, boolean maybe, boolean follows) {
        if (ticket == null) return false;
        if (ticket.needs.length == 0) return waitForOne(run, ticket, timed, maybe, follows);
        boolean isKnown = true;
        Deque<Ticket> left = new ArrayDeque<>();
        Object visit = new Object();
        for (left.add(ticket); !left.isEmpty(); ) {
            Ticket next = left.remove();
            if (next.visit == visit || next.isAwaited && next.keeper == run) continue;
            next.visit = visit;
            maybe |= next.needsAny;
            // A callback cannot be given a time-out in a scenario.
            isKnown &= !(next.timesOut && follows);
            timed |= next.timesOut;
            isKnown &= waitForOne(run, next, timed, maybe, follows);
            for (Ticket need : next.needs) {
                if (need == null) isKnown = false;
                else left.add(need);
            }
        }
        return isKnown;
    }

    private static boolean waitForOne(Run run, Ticket ticket, boolean timed, boolean maybe, boolean follows) {
        if (ticket.promise != null) {
            if (!follows) Counters.await(run, ticket.promise, timed);
            if (!follows) run.lastPromise = ticket.promise.resource;
            return !follows;
        }
        boolean isOwn = ticket.keeper == run;
        if (isOwn ? ticket.isAwaited : ticket == run.ticket || run.comesAfter(ticket)) return true;
        if (isOwn && !timed && !maybe) {
            ticket.isAwaited = true;
            ticket.awaitedAt = run.submissions;
        }
        if (ticket.kind == null) return true;
        ticket.kind.mark(LogEntry.Flag.AWAITED);
        if (!ticket.isChild) return true;
        if (!isOwn && follows) return false;
        if (!isOwn) run.step(timed ? Verb.AWAIT_TIMED : Verb.AWAIT, ticket.kind, 1);
        else if (follows) run.waitForAll(ticket.kind, Verb.FOLLOW);
        else run.waitFor(ticket, timed, maybe);
        return true;
    }
}
