package poolproof.record;

import java.io.File;
import java.lang.instrument.Instrumentation;
import poolproof.shared.Fields;

/**
 * The recording agent. It hooks a JVM for as long as the recording's folder exists, and then restores the JVM's classes.
 *
 * <p>The agent draws no conclusions. It logs each pool, task and step when it first sees one, and the command reads the
 * log.
 *
 * <p>The code has two halves. The first half adds the hooks: {@link Transformer} receives each class, {@link HookPlacement}
 * applies {@link HookRules} and the table in {@link Libraries} to it, and {@link Rewriter} inserts the calls. The second
 * half runs in the application's threads: {@link Hook} passes each {@link Event} to a handler such as {@link Tasks},
 * {@link Waits} or {@link Locks}. The handler advances the thread's {@link TaskRun} through the tree of {@link Step}s of
 * its {@link TaskKind}, and whatever is new goes to the {@link Log}.
 */
public final class Agent extends Thread {
    /** The newest JDK that the hooks are tested on. A newer one may do its work in methods that have no hook. */
    private static final int NEWEST_TESTED_JDK = 25;
    private static final long PAUSE_MILLIS = 250;

    private final Transformer transformer;
    private final Recording recording;

    private Agent(Transformer transformer, Recording recording) {
        super(systemGroup(), "poolproof-recorder");
        setDaemon(true);
        this.transformer = transformer;
        this.recording = recording;
    }

    /**
     * Returns the group of the JVM's own threads. An application that counts or interrupts its threads does not reach this
     * group.
     */
    private static ThreadGroup systemGroup() {
        ThreadGroup group = Thread.currentThread().getThreadGroup();
        while (group.getParent() != null) group = group.getParent();
        return group;
    }

    /** Starts the agent together with the JVM. The method must not throw, because an exception would end the JVM. */
    public static void premain(String folder, Instrumentation instrumentation) {
        try {
            // A process that outlived the recording still names the agent to each JVM that it starts.
            if (!new File(folder).exists()) return;
            boolean isShrinking = PoolShrinker.start(new File(folder), instrumentation);
            if (!isShrinking) agentmain(folder, instrumentation);
        } catch (Throwable error) {
            System.err.println("poolproof: this JVM is not recorded: " + Transformer.describe(error));
        }
    }

    /** Starts the agent in a running JVM, after waiting briefly for an earlier recording to end. */
    public static synchronized void agentmain(String folder, Instrumentation instrumentation) throws Exception {
        for (int tries = 0; Hook.recording != null; tries++) {
            if (tries == 20) throw new IllegalStateException("another poolproof is recording this JVM");
            Agent.class.wait(PAUSE_MILLIS);
        }
        Recording recording = new Recording(new File(folder));
        Transformer transformer = new Transformer(instrumentation, recording);
        try {
            if (Agent.class.getClassLoader() != null) throw new IllegalStateException("the JDK's classes cannot see the agent");
            String jdk = System.getProperty("java.specification.version");
            if (!jdk.equals("1.8") && Integer.parseInt(jdk) > NEWEST_TESTED_JDK) {
                recording.gap("JDK " + jdk + " is newer than any that this poolproof was tested on (" + NEWEST_TESTED_JDK + "), so events may be missing");
            }
            Fields.instrumentation = instrumentation;
            Agent agent = new Agent(transformer, recording);
            transformer.install();
            Hook.recording = recording;
            agent.start();
        } catch (Throwable error) {
            recording.gap("the agent could not start: " + Transformer.describe(error));
            Hook.recording = null;
            transformer.uninstall();
        }
    }

    @Override
    public void run() {
        while (recording.isActive()) {
            try {
                recording.watchdog.checkThreads();
            } catch (Throwable error) {
                recording.failed(error);
            }
            try {
                Thread.sleep(PAUSE_MILLIS);
            } catch (InterruptedException notMeantForTheAgent) {
                // Some applications interrupt every thread that they find.
            }
        }
        synchronized (Agent.class) {
            Hook.recording = null;
            transformer.uninstall();
            recording.log.close();
            recording.threads.forgetAll();
            HookSite.forgetRecording();
        }
    }
}
