package poolproof.diagnose;

import java.io.DataInputStream;
import java.io.File;
import java.io.IOException;
import java.io.PrintStream;
import java.lang.instrument.Instrumentation;
import java.util.zip.ZipEntry;
import java.util.zip.ZipFile;

/**
 * The agent's entry point.
 *
 * <p>This is the only class that stays loaded in the JVM, so a later version of poolproof may find this version of it
 * there. Do not change the method that it calls.
 *
 * <p>It loads the other classes itself, so that the JDK's internals are opened only to those classes and not to the
 * application. It cannot use a URLClassLoader for that, which would call the application's URL handlers.
 */
public final class Agent extends ClassLoader {
    private final ZipFile jar;

    private Agent(ZipFile jar) {
        super(null);
        this.jar = jar;
    }

    /**
     * Writes a report, or the exception that prevented it, to the file {@code path}. That file's folder holds
     * agent.jar.
     */
    public static void agentmain(String path, Instrumentation instrumentation) throws Exception {
        // A custom security manager is application code, and reading a field or even writing an error would call it.
        SecurityManager manager = System.getSecurityManager();
        if (manager != null && manager.getClass() != SecurityManager.class) return;
        try (PrintStream out = new PrintStream(path, "UTF-8")) {
            try (ZipFile jar = new ZipFile(new File(new File(path).getParentFile(), "agent.jar"))) {
                out.print(new Agent(jar).loadClass("poolproof.diagnose.Inspector")
                        .getMethod("report", Instrumentation.class, String.class)
                        .invoke(null, instrumentation, new File(path).getName()));
            } catch (Throwable failure) {
                out.print(failure.getCause() == null ? failure : failure.getCause());
            }
        }
    }

    @Override
    protected Class<?> findClass(String name) throws ClassNotFoundException {
        ZipEntry entry = jar.getEntry(name.replace('.', '/') + ".class");
        if (entry == null) throw new ClassNotFoundException(name);
        try (DataInputStream in = new DataInputStream(jar.getInputStream(entry))) {
            byte[] bytes = new byte[(int) entry.getSize()];
            in.readFully(bytes);
            return defineClass(name, bytes, 0, bytes.length);
        } catch (IOException failure) {
            throw new ClassNotFoundException(name, failure);
        }
    }
}
