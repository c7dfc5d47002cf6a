package poolproof.record;

import java.util.Arrays;

/** A place in watched code. The site's number is compiled into a hook, so a site outlives its recording. */
final class HookSite {
    private static volatile HookSite[] all = new HookSite[1024];
    private static int count = 1;

    /** The place, formatted as a frame of a stack. */
    final String frame;
    /** The field that holds the hooked object, or the name of the call that may block, or null. */
    final String subject;
    /** Whether that field is static. */
    final boolean isStatic;
    /** If the table of libraries names the method, its row. */
    Libraries.Row row;
    /** If the site is a wait, the resource that stands for the wait in the latest recording. */
    volatile Resource wait;
    /** If the site stores an executor in a field, how many more of those stores are inspected. */
    int inspectionsLeft = 64;
    /** What is known of the locks that are taken here, or null until one is taken. */
    Locks.SiteUsage usage;

    private HookSite(String frame, String subject, boolean isStatic) {
        this.frame = frame;
        this.subject = subject;
        this.isStatic = isStatic;
    }

    static synchronized int add(String frame, String subject, boolean isStatic) {
        HookSite[] sites = count == all.length ? Arrays.copyOf(all, 2 * count) : all;
        sites[count] = new HookSite(frame, subject, isStatic);
        all = sites;
        return count++;
    }

    /** Drops what each site knows of a recording that has ended. */
    static void forgetRecording() {
        for (HookSite site : all) {
            if (site == null) continue;
            site.wait = null;
            site.usage = null;
        }
    }

    static HookSite numbered(int number) {
        return all[number];
    }
}
