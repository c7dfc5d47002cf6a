package poolproof.record;

import poolproof.record.Libraries.Scope;

/** Stacks as the log has them. Taking one is slow, so it is done only for what is new. */
final class Stacks {
    private Stacks() {}

    static final int MOST_FRAMES = 400;

    static String frame(String className, String method, String file, int line) {
        return className + "|" + method + "|" + (file == null ? "" : file) + "|" + Math.max(line, 0) + ";";
    }

    private static String frame(StackTraceElement frame) {
        return frame(frame.getClassName(), frame.getMethodName(), frame.getFileName(), frame.getLineNumber());
    }

    /** Innermost first. */
    static String here() {
        return of(new Throwable().getStackTrace());
    }

    static String of(StackTraceElement[] stack) {
        StringBuilder text = new StringBuilder();
        int frames = 0;
        for (StackTraceElement frame : stack) {
            if (frames == 0 && frame.getClassName().startsWith("poolproof.record.")) continue;
            if (frame.getClassName().contains("$$Lambda")) continue;
            if (++frames > MOST_FRAMES) break;
            text.append(frame(frame));
        }
        return text.toString();
    }

    /** The innermost frame whose class is watched in full, or "". */
    static String firstWatched(Recording recording) {
        for (StackTraceElement frame : new Throwable().getStackTrace()) if (recording.watches(frame.getClassName())) return frame(frame);
        return "";
    }

    /** Whether the code that called into the JDK is watched in full. */
    static boolean isCalledByWatchedCode(Recording recording) {
        for (StackTraceElement frame : new Throwable().getStackTrace()) {
            Scope scope = recording.libraries.scope(frame.getClassName());
            if (scope != Scope.RUNTIME) return scope == Scope.FULL;
        }
        return false;
    }

    /** The frame that called into the JDK. Null if that is a tool, or a server at work for no watched code, or if there is none. */
    static String caller(Recording recording) {
        String caller = null;
        for (StackTraceElement frame : new Throwable().getStackTrace()) {
            Scope scope = recording.libraries.scope(frame.getClassName());
            if (scope == Scope.RUNTIME) continue;
            if (scope == Scope.TOOL) return null;
            if (caller == null) caller = frame(frame);
            if (scope == Scope.FULL) return caller;
        }
        return null;
    }

    /** The outermost of the JDK's methods at the top of the stack, which is the one that other code called. */
    static String jdkMethod(Recording recording) {
        String method = "";
        for (StackTraceElement frame : new Throwable().getStackTrace()) {
            String name = frame.getClassName();
            if (recording.libraries.scope(name) != Scope.RUNTIME) break;
            method = name.substring(name.lastIndexOf('.') + 1) + "." + frame.getMethodName() + "()";
        }
        return method;
    }
}
