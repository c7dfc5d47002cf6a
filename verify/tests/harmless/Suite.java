import java.io.*;
import java.lang.management.ManagementFactory;
import java.util.*;
import java.util.jar.*;
import org.junit.platform.engine.*;
import org.junit.platform.engine.discovery.*;
import org.junit.platform.launcher.*;
import org.junit.platform.launcher.core.*;

/**
 * Runs published tests, and writes the result of each test to a file.
 *
 * <p>The arguments are that file, a pattern for the names of the test classes, and a part of the name of the library's
 * jars. The program loads the library, prints "loaded", and waits for a line of input, so that an agent can attach. After
 * the tests it prints "finished" with their wall time, their CPU time and the JVM's whole CPU time, in seconds.
 */
public class Suite {
    public static void main(String[] arguments) throws Exception {
        List<DiscoverySelector> tests = new ArrayList<>();
        for (String path : System.getProperty("java.class.path").split(File.pathSeparator)) {
            if (!new File(path).getName().contains(arguments[2])) continue;
            try (JarFile jar = new JarFile(path)) {
                for (JarEntry entry : Collections.list(jar.entries())) {
                    if (!entry.getName().endsWith(".class") || entry.getName().contains("-")) continue;
                    String name = entry.getName().replaceAll("\\.class$", "").replace('/', '.');
                    if (name.matches(arguments[1])) tests.add(DiscoverySelectors.selectClass(name));
                    else if (!path.endsWith("-tests.jar")) load(name);
                }
            }
        }
        Launcher launcher = LauncherFactory.create();
        TestPlan plan = launcher.discover(LauncherDiscoveryRequestBuilder.request().selectors(tests).build());
        System.out.println("loaded");
        System.in.read();
        try (PrintStream results = new PrintStream(new FileOutputStream(arguments[0]), true, "UTF-8")) {
            long start = System.nanoTime(), cpuBefore = cpu();
            launcher.execute(plan, new TestExecutionListener() {
                @Override
                public void executionFinished(TestIdentifier test, TestExecutionResult result) {
                    TestIdentifier top = test;
                    while (plan.getParent(top).flatMap(plan::getParent).isPresent()) top = plan.getParent(top).get();
                    String cause = result.getThrowable().map(error -> error.getClass().getName()).orElse("");
                    results.println(String.join("\t", top.getLegacyReportingName(), test.getUniqueId().replaceAll("\\s", " "), result.getStatus() + " " + cause));
                }
            });
            System.out.printf("%nfinished %s %s %s%n", (System.nanoTime() - start) / 1e9, (cpu() - cpuBefore) / 1e9, cpu() / 1e9);
        }
        System.exit(0);
    }

    static void load(String name) throws ClassNotFoundException {
        try {
            Class.forName(name, false, Suite.class.getClassLoader());
        } catch (LinkageError optionalDependency) {
            // No test can use the class either.
        }
    }

    static long cpu() {
        return ((com.sun.management.OperatingSystemMXBean) ManagementFactory.getOperatingSystemMXBean()).getProcessCpuTime();
    }
}
