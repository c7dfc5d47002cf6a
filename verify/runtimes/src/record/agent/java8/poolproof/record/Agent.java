package poolproof.record;

import java.io.File;
import java.lang.instrument.ClassFileTransformer;
import java.lang.instrument.Instrumentation;
import java.security.ProtectionDomain;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/**
 * Hooks a JVM for as long as the recording's folder lasts, and then puts its classes back.
 *
 * <p>The agent decides nothing. It logs each pool, task and step when it first sees it, and {@code log.rs} reads that.
 */
public final class Agent extends Thread implements ClassFileTransformer {
    /** Classes redefined at once. The JVM pauses for each batch. */
    private static final int BATCH = 200;

    private final Instrumentation instrumentation;
    private final Recording recording;
    private final Set<String> hooked = ConcurrentHashMap.newKeySet();

    private Agent(Instrumentation instrumentation, Recording recording) {
        super("poolproof-recorder");
        setDaemon(true);
        this.instrumentation = instrumentation;
        this.recording = recording;
    }

    /** Starts with the JVM, which an exception from here would end. */
    public static void premain(String folder, Instrumentation instrumentation) {
        try {
            agentmain(folder, instrumentation);
        } catch (Throwable error) {
            System.err.println("poolproof: this JVM is not recorded: " + error);
        }
    }

    /** Joins a running JVM. */
    public static synchronized void agentmain(String folder, Instrumentation instrumentation) throws Exception {
        for (int tries = 0; Hook.recording != null; tries++) {
            if (tries == 20) throw new IllegalStateException("another poolproof is recording this JVM");
            Agent.class.wait(250);
        }
        Recording recording = new Recording(new File(folder));
        try {
            if (Agent.class.getClassLoader() != null) throw new IllegalStateException("the JDK's classes cannot see the agent");
            Fields.instrumentation = instrumentation;
            // A class that is first loaded from inside a transformer is never shown to it.
            Class.forName(Rules.class.getName());
            Class.forName(Hook.class.getName());
            Agent agent = new Agent(instrumentation, recording);
            instrumentation.addTransformer(agent, true);
            agent.redefine(false);
            Hook.recording = recording;
            agent.start();
        } catch (Throwable error) {
            recording.gap("the agent could not start: " + error);
        }
    }

    @Override
    public void run() {
        try {
            for (; recording.isWanted(); Thread.sleep(250)) lookForStalls();
        } catch (InterruptedException e) {
            recording.gap("the application stopped the agent's thread");
        }
        synchronized (Agent.class) {
            Hook.recording = null;
            instrumentation.removeTransformer(this);
            redefine(true);
            recording.log.close();
        }
    }

    private void lookForStalls() {
        try {
            recording.stalls.look();
        } catch (Throwable error) {
            recording.failed(error);
        }
    }

    private void redefine(boolean onlyHooked) {
        List<Class<?>> classes = new ArrayList<>();
        for (Class<?> type : instrumentation.getAllLoadedClasses()) {
            String name = type.getName();
            boolean wanted = onlyHooked ? hooked.contains(name) : isWatched(name);
            if (wanted && instrumentation.isModifiableClass(type) && name.indexOf('/') < 0) classes.add(type);
        }
        for (int from = 0; from < classes.size(); from += BATCH) redefine(classes.subList(from, Math.min(from + BATCH, classes.size())));
    }

    private void redefine(List<Class<?>> classes) {
        try {
            instrumentation.retransformClasses(classes.toArray(new Class<?>[0]));
        } catch (Throwable error) {
            if (classes.size() > 1) {
                redefine(classes.subList(0, classes.size() / 2));
                redefine(classes.subList(classes.size() / 2, classes.size()));
            } else if (hooked.contains(classes.get(0).getName()) && !(error instanceof NoClassDefFoundError)) {
                recording.gap(classes.get(0).getName() + " could not be watched: " + error);
            }
        }
    }

    private boolean isWatched(String name) {
        return Rules.METHODS.containsKey(name) || !recording.trusts(name);
    }

    @Override
    public byte[] transform(ClassLoader loader, String internalName, Class<?> old, ProtectionDomain domain, byte[] bytes) {
        if (internalName == null) return null;
        String name = internalName.replace('/', '.');
        try {
            byte[] rewritten = isWatched(name) ? Rewriter.rewrite(bytes, recording) : null;
            if (rewritten == null) return null;
            // A loader that hides the hook would make the application's own calls throw.
            if (Class.forName(Hook.class.getName(), false, loader) != Hook.class) throw new ClassNotFoundException();
            hooked.add(name);
            return rewritten;
        } catch (ClassNotFoundException hidden) {
            recording.gap("the classes of a " + loader.getClass().getName() + " could not be watched: it hides the agent");
        } catch (Throwable error) {
            recording.gap(name + " could not be watched: " + error);
        }
        return null;
    }
}
