package poolproof.record;

import poolproof.shared.Fields;

/** Reads the properties of a thread from its fields, because an application may override {@code getState} and {@code getId}. */
final class Threads {
    private Threads() {}

    /** Bits of a thread's status, as JVMTI defines them. */
    private static final int RUNNABLE = 0x4, BLOCKED_ON_MONITOR = 0x400;

    static boolean isVirtual(Object thread) {
        return thread.getClass().getName().equals("java.lang.VirtualThread");
    }

    /** Whether a platform thread is runnable. The result is false for a virtual thread, which has no such status. */
    static boolean isRunning(Thread thread) {
        return (status(thread) & RUNNABLE) != 0;
    }

    static boolean isBlockedOnMonitor(Thread thread) {
        return (status(thread) & BLOCKED_ON_MONITOR) != 0;
    }

    private static long status(Thread thread) {
        return FieldPaths.number(holder(thread), "threadStatus", 0);
    }

    /** Returns the Runnable that the thread was given, or null. */
    static Object task(Object thread) {
        Object holder = holder(thread);
        return Fields.get(holder, holder == thread ? "target" : "task");
    }

    /** From JDK 19 on, a platform thread keeps some fields in a second object. */
    private static Object holder(Object thread) {
        Object holder = Fields.get(thread, "holder");
        return holder != null && holder.getClass().getName().equals("java.lang.Thread$FieldHolder") ? holder : thread;
    }

    /**
     * Returns the thread's id, or -1 if the JDK's management code would call an overridden {@code getId} when asked about
     * the thread.
     */
    static long managementId(Thread thread) throws NoSuchMethodException {
        return thread.getClass().getMethod("getId").getDeclaringClass() == Thread.class ? FieldPaths.number(thread, "tid", -1) : -1;
    }
}
