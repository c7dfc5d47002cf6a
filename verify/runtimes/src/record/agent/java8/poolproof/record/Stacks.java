package poolproof.record;

/** Stacks as the log has them. Taking one is slow, so it is done only for what is new. */
final class Stacks {
    private Stacks() {}

    static final int MOST_FRAMES = 200;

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

    /** The innermost frame of the application's, or none. */
    static String firstUntrusted(Recording recording) {
        for (StackTraceElement frame : new Throwable().getStackTrace()) if (!recording.trusts(frame.getClassName())) return frame(frame);
        return "";
    }

    /** The frame that called into the JDK, or null if that is trusted code. */
    static String untrustedCaller(Recording recording) {
        for (StackTraceElement frame : new Throwable().getStackTrace()) {
            String name = frame.getClassName();
            if (name.startsWith("poolproof.record.") || name.startsWith("java.") || name.startsWith("sun.nio.ch.")
                    || name.startsWith("com.google.common.util.concurrent.")) continue;
            return recording.trusts(name) ? null : frame(frame);
        }
        return null;
    }
}
