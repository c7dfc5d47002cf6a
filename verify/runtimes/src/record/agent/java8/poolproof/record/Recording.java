package poolproof.record;

import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;

/** All that the threads share during one recording. */
final class Recording {
    /** The most tasks, steps and states that are told apart. It bounds the agent's memory and its log. */
    private static final int MOST_ITEMS = 50_000;

    final Log log;
    final Pools pools = new Pools(this);
    /** The tasks that are submitted and not yet begun. */
    final WeakTable<Ticket> pending = new WeakTable<>();
    /** The semaphores, latches and queues that have been seen, and the locks: an object may be both. */
    final WeakTable<Instance> instances = new WeakTable<>(), locks = new WeakTable<>();
    final Stalls stalls = new Stalls();
    final Open nothingOpen = new Open(this);
    /** The parents of periodic tasks, and of those whose submission was not seen. */
    final Kind timer, outside;

    private final File trustFile;
    private final String[] trusted;
    private final Map<String, Kind> clients = new HashMap<>();
    private final Map<List<?>, Thing> things = new ConcurrentHashMap<>();
    private final Set<String> gaps = ConcurrentHashMap.newKeySet();
    private final AtomicInteger items = new AtomicInteger();

    Recording(File folder) throws IOException {
        trustFile = new File(folder, "trusted");
        trusted = Files.readAllLines(trustFile.toPath()).toArray(new String[0]);
        log = new Log(folder);
        log.declare("runtime", "name", "java", "version", System.getProperty("java.specification.version"));
        timer = new Kind(this, "timer");
        outside = new Kind(this, "outside");
    }

    boolean isWanted() {
        return trustFile.exists();
    }

    /** Whether a class's own locks and waits are taken to end. The first prefix that fits decides; "!" negates it. */
    boolean trusts(String className) {
        for (String prefix : trusted) {
            int from = prefix.startsWith("!") ? 1 : 0;
            if (className.regionMatches(0, prefix, from, prefix.length() - from)) return from == 0;
        }
        return false;
    }

    /** Counts one more item that is kept for good. */
    void grow() {
        if (items.incrementAndGet() <= MOST_ITEMS) return;
        items.decrementAndGet();
        throw new TooMuch("more than " + MOST_ITEMS + " different tasks and steps");
    }

    /** The threads whose names differ from this one only in their numbers. */
    synchronized Kind client(String threadName) {
        String name = withoutNumbers(threadName);
        if (!clients.containsKey(name) && clients.size() >= 500) name = "other";
        if (!clients.containsKey(name)) clients.put(name, new Kind(this, "client", "name", name));
        return clients.get(name);
    }

    /** Keeps the digits of a word such as "s3". */
    static String withoutNumbers(String name) {
        return name.replaceAll("(?<![A-Za-z0-9])[0-9]+|[0-9]{4,}|[0-9]+$", "#");
    }

    /** The objects that one place makes, for one kind of task, with one size. */
    Thing thing(String type, String name, String frame, Kind maker, long size) {
        List<?> key = Arrays.asList(type, name, name == null || type.equals("block") ? frame : null, maker, size);
        Thing thing = things.get(key);
        if (thing != null) return thing;
        synchronized (things) {
            if (!things.containsKey(key)) things.put(key, new Thing(this, type, name, frame, maker, size));
            return things.get(key);
        }
    }

    /** Says that something was missed, so that the recording is never taken for safe. */
    void gap(String why) {
        if (gaps.size() < 20 && gaps.add(why)) log.declare("gap", "name", why);
    }

    void failed(Throwable error) {
        try {
            if (error instanceof TooMuch) gap("the recording is not whole: it saw " + error.getMessage());
            else gap("the agent failed: " + error.getClass().getName() + " at " + Arrays.toString(Arrays.copyOf(error.getStackTrace(), 3)));
        } catch (Throwable again) {
            // The stack or the heap is full, as the application will learn for itself.
        }
    }

    /** A limit of the agent has been reached. */
    static final class TooMuch extends RuntimeException {
        private static final long serialVersionUID = 1;

        TooMuch(String what) {
            super(what, null, false, false);
        }
    }
}
