package poolproof.record;

import java.util.Arrays;

/** A place in watched code. Its number is compiled into a hook, and outlives the recording. */
final class Site {
    private static volatile Site[] all = new Site[1024];
    private static int count = 1;

    /** The place, as a frame of a stack. */
    final String frame;
    /** The field that holds the object, or the call that may block, or null. */
    final String subject;
    /** Whether that field is static. */
    final boolean isStatic;
    /** For a method that the table of libraries names. */
    Libraries.Row row;
    /** For a wait: its resource in the latest recording. */
    volatile Resource wait;
    /** How many more times an executor that is stored here is looked at. */
    int looksLeft = 64;
    /** Null until a lock is taken here. */
    Locks.Usage usage;

    private Site(String frame, String subject, boolean isStatic) {
        this.frame = frame;
        this.subject = subject;
        this.isStatic = isStatic;
    }

    static synchronized int add(String frame, String subject, boolean isStatic) {
        Site[] sites = count == all.length ? Arrays.copyOf(all, 2 * count) : all;
        sites[count] = new Site(frame, subject, isStatic);
        all = sites;
        return count++;
    }

    static Site numbered(int number) {
        return all[number];
    }
}
