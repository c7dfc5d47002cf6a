package poolproof.record;

import java.lang.management.ManagementFactory;
import java.lang.management.ThreadInfo;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.WeakHashMap;

/** Finds the threads that are stuck at the door of a synchronized method, whose hook lies beyond it. */
final class Stalls {
    private final Map<Actor, Boolean> actors = new WeakHashMap<>();
    private Map<Actor, Run> blocked = new HashMap<>();

    synchronized void watch(Actor actor) {
        actors.put(actor, true);
    }

    /** Logs the monitor of each thread that was blocked at the last look too. */
    void look() throws NoSuchMethodException {
        Map<Actor, Run> before = blocked;
        blocked = new HashMap<>();
        List<Actor> all;
        synchronized (this) {
            all = new ArrayList<>(actors.keySet());
        }
        for (Actor actor : all) {
            Run run = actor.run;
            if (run == null || !Threads.isBlockedOnMonitor(actor.thread)) continue;
            blocked.put(actor, run);
            long id = before.get(actor) == run ? Threads.managementId(actor.thread) : -1;
            if (id < 0) continue;
            ThreadInfo info = ManagementFactory.getThreadMXBean().getThreadInfo(id, Stacks.MOST_FRAMES);
            if (info == null || info.getThreadState() != Thread.State.BLOCKED || info.getLockInfo() == null) continue;
            Instance monitor = run.kind.recording.locks.withHash(info.getLockInfo().getIdentityHashCode());
            if (monitor == null || run != actor.run) continue;
            monitor.resource.mark(LogEntry.Flag.SHARED);
            run.lock(monitor.resource, info.getStackTrace(), false);
        }
    }
}
