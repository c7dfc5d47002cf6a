package poolproof.record;

import java.util.ArrayDeque;
import java.util.Deque;

/** Attributes each wait to the tasks that it is for, or says that it cannot. */
final class Waits {
    private Waits() {}

    static void forFuture(Actor actor, Object future, boolean timed) {
        Run run = actor.run();
        if (run.hushed == 0 && !wait(run, ticketOf(run, future), timed, false, false)) forUnknown(actor, "a future from elsewhere");
    }

    static void forThread(Actor actor, Object thread, boolean timed, Site site) {
        Run run = actor.run();
        if (!wait(run, run.find(thread), timed, false, false)) block(actor, "Thread.join()", site.frame);
    }

    static void forGathered(Run run, boolean timed, boolean any) {
        for (Ticket ticket : run.gathered()) if (ticket.isChild) wait(run, ticket, timed, any, false);
    }

    static void forPool(Actor actor, Object executor) {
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
        for (Kind child : run.enlisted(service)) run.waitForAll(child, Verb.WAIT_SOME);
        if (run.enlisted(service).isEmpty()) forUnknown(actor, "a completion service that others submit to");
    }

    /** Finding the caller is slow, so a run does it once for each stretch of calls to one object. */
    static void on(Actor actor, Object unfollowed) {
        if (actor.run().lastUnfollowed == unfollowed) return;
        actor.run.lastUnfollowed = unfollowed;
        String name = unfollowed.getClass().getName();
        forUnknown(actor, name.substring(name.lastIndexOf('.') + 1));
    }

    /** It counts unless the caller is trusted. */
    private static void forUnknown(Actor actor, String what) {
        String caller = Stacks.untrustedCaller(actor.recording);
        if (caller != null) block(actor, what, caller);
    }

    /** A thread that polls outside any task, with no permit or lock, keeps nobody waiting. */
    static void inLoop(Actor actor, Site site) {
        Run run = actor.run;
        if (actor.isInTask() || run != null && (run.open.held > 0 || run.locks != null)) block(actor, site.subject, site.frame);
    }

    static void block(Actor actor, String what, String frame) {
        actor.run().step(Verb.BLOCK, actor.recording.thing("block", what, frame, null, 0), 1);
    }

    /** Null for a future from elsewhere. */
    static Ticket ticketOf(Run run, Object future) {
        Ticket ticket = run.find(future);
        if (ticket != null) return ticket;
        Instance promise = run.kind.recording.instances.get(future);
        if (promise == null || promise.thing == null) return null;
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
            return !follows;
        }
        boolean isOwn = ticket.keeper == run;
        if (isOwn ? ticket.isAwaited : ticket == run.ticket || run.comesAfter(ticket)) return true;
        if (isOwn && !timed && !maybe) {
            ticket.isAwaited = true;
            ticket.awaitedAt = run.submissions;
        }
        if (ticket.kind == null) return true;
        ticket.kind.mark(Item.Flag.AWAITED);
        if (!ticket.isChild) return true;
        if (!isOwn && follows) return false;
        if (!isOwn) run.step(timed ? Verb.AWAIT_TIMED : Verb.AWAIT, ticket.kind, 1);
        else if (follows) run.waitForAll(ticket.kind, Verb.FOLLOW);
        else run.waitFor(ticket, timed, maybe);
        return true;
    }
}
