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

    final Libraries libraries;
    final Wakeups wakeups = new Wakeups(this);
    final Sockets sockets = new Sockets();
    final Delays delays;
    /** Whether any task has gone to a library's pool. */
    volatile boolean hasPlacedTasks;
    /** Whether the shutdown hooks have started. What new threads do from then on is not the service's work. */
    volatile boolean isExiting;

    private final File methodsFile;
    private final Map<String, Kind> clients = new HashMap<>();
    private final Map<List<?>, Resource> resources = new ConcurrentHashMap<>();
    private final Set<String> gaps = ConcurrentHashMap.newKeySet();
    private final AtomicInteger items = new AtomicInteger();

    Recording(File folder) throws IOException {
        methodsFile = new File(folder, "methods");
        libraries = new Libraries(Files.readAllLines(methodsFile.toPath()));
        delays = new Delays(new File(folder, "may-delay").exists());
        log = new Log(folder);
        log.declare("runtime", "name", "java", "version", System.getProperty("java.specification.version"),
                "size", Runtime.getRuntime().availableProcessors());
        timer = new Kind(this, "timer");
        outside = new Kind(this, "outside");
    }

    boolean isWanted() {
        return methodsFile.exists();
    }

    /** Whether all of a class's own locks and waits are watched. */
    boolean watches(String className) {
        return libraries.scope(className) == Libraries.Scope.FULL;
    }

    /** Counts one more item that is kept for good. */
    void grow() {
        if (items.incrementAndGet() <= MOST_ITEMS) return;
        items.decrementAndGet();
        throw new TooMuch("more than " + MOST_ITEMS + " different tasks and steps");
    }

    /** The threads whose names differ from this one only in their numbers. What they do inside tests is kept apart. */
    synchronized Kind client(String threadName, boolean isInTest) {
        String name = withoutNumbers(threadName);
        if (!clients.containsKey(name) && clients.size() >= 500) name = "other";
        String key = isInTest ? name + "\n" : name;
        if (!clients.containsKey(key)) clients.put(key, new Kind(this, "client", "name", name, "in_test", isInTest));
        return clients.get(key);
    }

    /** Keeps the digits of a word such as "s3". */
    static String withoutNumbers(String name) {
        return name.replaceAll("(?<![A-Za-z0-9])[0-9]+|[0-9]{4,}|[0-9]+$", "#");
    }

    /** The objects that one place makes, for one kind of task, with one size. */
    Resource resource(String type, String name, String frame, Kind maker, long size) {
        List<?> key = Arrays.asList(type, name, name == null || type.equals("block") ? frame : null, maker, size);
        Resource resource = resources.get(key);
        if (resource != null) return resource;
        synchronized (resources) {
            if (!resources.containsKey(key)) resources.put(key, new Resource(this, type, name, frame, maker, size));
            return resources.get(key);
        }
    }

    /** Says that something was missed, so that the recording is never taken for safe. */
    void gap(String why) {
        if (gaps.size() < 20 && gaps.add(why)) log.declare("gap", "name", why);
    }

    void failed(Throwable error) {
        try {
            if (error instanceof TooMuch) gap("the recording is not whole: it saw " + error.getMessage());
            else if (error.getClass().getClassLoader() != null) gap("the agent failed: " + error.getClass().getName());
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
