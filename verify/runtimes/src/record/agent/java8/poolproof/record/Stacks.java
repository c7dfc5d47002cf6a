package poolproof.record;

import poolproof.record.Libraries.Scope;

/**
 * Formats stacks for the log, and finds callers. Walking a stack is slow, so the agent avoids it for paths that it has
 * seen.
 */
final class Stacks {
    private Stacks() {}

    static final int MOST_FRAMES = 400;

    static String frame(String className, String method, String file, int line) {
        return append(new StringBuilder(), className, method, file, line).toString();
    }

    private static StringBuilder append(StringBuilder text, String className, String method, String file, int line) {
        return text.append(className).append('|').append(method).append('|').append(file == null ? "" : file).append('|').append(Math.max(line, 0)).append(';');
    }

    private static String frame(StackTraceElement frame) {
        return frame(frame.getClassName(), frame.getMethodName(), frame.getFileName(), frame.getLineNumber());
    }

    /** Formats the current thread's stack, with the innermost frame first. */
    static String here() {
        return of(new Throwable().getStackTrace());
    }

    static String of(StackTraceElement[] stack) {
        StringBuilder text = new StringBuilder(128 * Math.min(stack.length, MOST_FRAMES));
        int frames = 0;
        for (StackTraceElement frame : stack) {
            if (frames == 0 && frame.getClassName().startsWith("poolproof.record.")) continue;
            if (frame.getClassName().contains("$$Lambda")) continue;
            if (++frames > MOST_FRAMES) break;
            append(text, frame.getClassName(), frame.getMethodName(), frame.getFileName(), frame.getLineNumber());
        }
        return text.toString();
    }

    /** Returns the innermost frame whose class is watched in full, or "". */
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

    /**
     * Returns the frame that called into the JDK. The result is null unless code that is watched in full is on the stack,
     * with no frame of a build tool or a test runner above it.
     */
    static String caller(Recording recording) {
        return caller(recording, new Throwable().getStackTrace());
    }

    static String caller(Recording recording, StackTraceElement[] stack) {
        String caller = null;
        for (StackTraceElement frame : stack) {
            Scope scope = recording.libraries.scope(frame.getClassName());
            if (scope == Scope.RUNTIME) continue;
            if (scope == Scope.TOOL) return null;
            if (caller == null) caller = frame(frame);
            if (scope == Scope.FULL) return caller;
        }
        return null;
    }

    /**
     * Returns the name of the JDK's method that other code called, which is the outermost of the JDK's frames at the top of
     * the stack.
     */
    static String jdkMethod(Recording recording, StackTraceElement[] stack) {
        String method = "";
        for (StackTraceElement frame : stack) {
            String name = frame.getClassName();
            if (recording.libraries.scope(name) != Scope.RUNTIME) break;
            method = name.substring(name.lastIndexOf('.') + 1) + "." + frame.getMethodName() + "()";
        }
        return method;
    }
}
