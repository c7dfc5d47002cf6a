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
import java.util.regex.Pattern;

/** All that the threads share during one recording. */
final class Recording {
    /** The most tasks, steps and states that are told apart. This limit bounds the agent's memory and its log. */
    private static final int MOST_ITEMS = 50_000;
    private static final Pattern NUMBER = Pattern.compile("(?<![A-Za-z0-9])[0-9]+|[0-9]{4,}|[0-9]+$");

    final Log log;
    final ThreadStates threads = new ThreadStates(this);
    final Pools pools = new Pools(this);
    final PendingTasks pending = new PendingTasks();
    /**
     * The semaphores, latches and queues that have been seen. Locks have a table of their own, because an object may be
     * both.
     */
    final WeakTable<ResourceInstance> instances = new WeakTable<>(), locks = new WeakTable<>();
    final MonitorWatchdog watchdog = new MonitorWatchdog();
    final Outstanding nothingOutstanding = new Outstanding(this);
    /** The artificial parents of periodic tasks, and of tasks whose submission was not seen. */
    final TaskKind timer, outside;

    final Libraries libraries;
    final Wakeups wakeups = new Wakeups(this);
    final Sockets sockets = new Sockets();
    final TaskDelays delays;
    /** Whether any task has been submitted to a library's executor. */
    volatile boolean hasLibraryTasks;
    /** Whether the shutdown hooks have started. Threads that begin later are not doing the service's work. */
    volatile boolean isExiting;

    private final File methodsFile;
    private final Map<String, TaskKind> clients = new HashMap<>();
    private final Map<List<?>, Resource> resources = new ConcurrentHashMap<>();
    private final Set<String> gaps = ConcurrentHashMap.newKeySet();
    private final AtomicInteger items = new AtomicInteger();

    Recording(File folder) throws IOException {
        methodsFile = new File(folder, "methods");
        libraries = new Libraries(Files.readAllLines(methodsFile.toPath()));
        delays = new TaskDelays(new File(folder, "may-delay").exists());
        log = new Log(folder);
        log.declare("runtime", "name", "java", "version", System.getProperty("java.specification.version"),
                "size", Runtime.getRuntime().availableProcessors());
        timer = new TaskKind(this, "timer");
        outside = new TaskKind(this, "outside");
    }

    /** The command ends a recording by deleting its folder. */
    boolean isActive() {
        return methodsFile.exists();
    }

    /** Whether all of a class's own locks and waits are watched. */
    boolean watches(String className) {
        return libraries.scope(className) == Libraries.Scope.FULL;
    }

    /** Counts one more item that stays in memory until the recording ends, and throws at the limit. */
    void countItem() {
        if (items.incrementAndGet() <= MOST_ITEMS) return;
        items.decrementAndGet();
        throw new LimitExceeded("more than " + MOST_ITEMS + " different tasks and steps");
    }

    /**
     * Returns the kind of the threads whose names differ from this name only in their numbers. Work inside tests has its
     * own kind.
     */
    synchronized TaskKind client(String threadName, boolean isInTest) {
        String name = withoutNumbers(threadName);
        if (!clients.containsKey(name) && clients.size() >= 500) name = "other";
        String key = isInTest ? name + "\n" : name;
        if (!clients.containsKey(key)) clients.put(key, new TaskKind(this, "client", "name", name, "in_test", isInTest));
        return clients.get(key);
    }

    /** Replaces each number in a thread's name by "#", but keeps the digits of a word such as "s3". */
    static String withoutNumbers(String name) {
        return NUMBER.matcher(name).replaceAll("#");
    }

    /** Returns the resource for the objects of one size that one kind of task creates at one place. */
    Resource resource(String type, String name, String frame, TaskKind maker, long size) {
        List<?> key = Arrays.asList(type, name, name == null || type.equals("block") ? frame : null, maker, size);
        Resource resource = resources.get(key);
        if (resource != null) return resource;
        synchronized (resources) {
            if (!resources.containsKey(key)) resources.put(key, new Resource(this, type, name, frame, maker, size));
            return resources.get(key);
        }
    }

    /** Logs that something was missed, so that the recording is never judged safe. */
    void gap(String why) {
        if (gaps.size() < 20 && gaps.add(why)) log.declare("gap", "name", why);
    }

    void failed(Throwable error) {
        try {
            if (error instanceof LimitExceeded) gap("the recording is not whole: it saw " + error.getMessage());
            else if (error.getClass().getClassLoader() != null) gap("the agent failed: " + error.getClass().getName());
            else gap("the agent failed: " + error.getClass().getName() + " at " + Arrays.toString(Arrays.copyOf(error.getStackTrace(), 3)));
        } catch (Throwable again) {
            // The stack or the heap is full, which the application will find out for itself.
        }
    }

    /** A limit of the agent has been reached. */
    static final class LimitExceeded extends RuntimeException {
        private static final long serialVersionUID = 1;

        LimitExceeded(String what) {
            super(what, null, false, false);
        }
    }
}
