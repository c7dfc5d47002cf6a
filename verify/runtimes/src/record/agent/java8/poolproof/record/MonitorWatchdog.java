package poolproof.record;

import java.lang.management.ManagementFactory;
import java.lang.management.ThreadInfo;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.WeakHashMap;

/**
 * Finds threads that are blocked on entering a synchronized method. The hook of such a method runs only after the monitor
 * has been acquired, so a deadlock there would otherwise go unrecorded.
 */
final class MonitorWatchdog {
    private final Map<ThreadState, Boolean> states = new WeakHashMap<>();
    private Map<ThreadState, TaskRun> blocked = new HashMap<>();

    synchronized void watch(ThreadState state) {
        states.put(state, true);
    }

    /** Logs the monitor of each thread that is blocked now and was also blocked at the previous check. */
    void checkThreads() throws NoSuchMethodException {
        Map<ThreadState, TaskRun> before = blocked;
        blocked = new HashMap<>();
        List<ThreadState> all;
        synchronized (this) {
            all = new ArrayList<>(states.keySet());
        }
        for (ThreadState state : all) {
            TaskRun run = state.run;
            if (run == null || !Threads.isBlockedOnMonitor(state.thread)) continue;
            blocked.put(state, run);
            long id = before.get(state) == run ? Threads.managementId(state.thread) : -1;
            if (id < 0) continue;
            ThreadInfo info = ManagementFactory.getThreadMXBean().getThreadInfo(id, Stacks.MOST_FRAMES);
            if (info == null || info.getThreadState() != Thread.State.BLOCKED || info.getLockInfo() == null) continue;
            ResourceInstance monitor = run.kind.recording.locks.withHash(info.getLockInfo().getIdentityHashCode());
            if (monitor == null || run != state.run) continue;
            monitor.resource.mark(LogEntry.Flag.SHARED);
            DeferredLocks deferred = state.deferred;
            run.lock(monitor.resource, deferred == null ? run.outstanding : deferred.addTo(run.outstanding), info.getStackTrace(), false);
        }
    }
}
