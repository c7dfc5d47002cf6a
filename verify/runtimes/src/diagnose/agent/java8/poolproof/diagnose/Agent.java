package poolproof.diagnose;

import java.io.File;
import java.io.PrintStream;
import java.lang.instrument.Instrumentation;
import java.net.URL;
import java.net.URLClassLoader;

/**
 * The only class that stays in the JVM, and so the one that a later version finds there: do not change what it calls.
 * The others get a loader of their own, so that the JDK's internals are opened to them and not to the application.
 */
public final class Agent {
    private Agent() {}

    /** Writes a report to the file given, which is beside agent.jar. */
    public static void agentmain(String path, Instrumentation instrumentation) throws Exception {
        URL[] jar = {new File(new File(path).getParentFile(), "agent.jar").toURI().toURL()};
        try (PrintStream out = new PrintStream(path, "UTF-8")) {
            try (URLClassLoader loader = new URLClassLoader(jar, null)) {
                out.print(loader.loadClass("poolproof.diagnose.Inspector")
                        .getMethod("report", Instrumentation.class, String.class)
                        .invoke(null, instrumentation, new File(path).getName()));
            } catch (Throwable failure) {
                out.print(failure.getCause() == null ? failure : failure.getCause());
            }
        }
    }
}
