import clojure.java.api.Clojure;
import clojure.lang.IFn;
import com.sun.management.OperatingSystemMXBean;
import com.zaxxer.hikari.HikariDataSource;
import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.BufferedInputStream;
import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.net.Socket;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.sql.Connection;
import java.sql.ResultSet;
import java.sql.Statement;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.function.LongSupplier;
import org.apache.catalina.startup.Tomcat;

/**
 * The programs that {@link Compare} measures: "request", "task", "lock" or "monitor".
 *
 * <p>Each line of input starts one round. After the round, the program prints the CPU time of one operation in
 * nanoseconds, and the CPU time of the whole process in milliseconds.
 */
public final class Workload {
    private static final ExecutorService POOL = Executors.newFixedThreadPool(2);
    private static final Map<Integer, Long> TOTALS = new HashMap<>();

    private interface Round {
        void run(int operations) throws Exception;
    }

    private Workload() {}

    public static void main(String[] arguments) throws Exception {
        switch (arguments[0]) {
            case "request" -> measure(requests(), 1_000, Workload::serverTime);
            case "task" -> measure(count -> ManyTasks.run(POOL, count), 100_000, Workload::allThreadsTime);
            case "lock" -> measure(locks(), 200_000, Workload::allThreadsTime);
            case "monitor" -> measure(Workload::monitors, 1_000_000, Workload::allThreadsTime);
            default -> throw new IllegalArgumentException("there is no workload called " + arguments[0]);
        }
        System.exit(0);
    }

    /** What the JVM does in the background between two rounds counts towards the second round. */
    private static void measure(Round round, int operations, LongSupplier clock) throws Exception {
        for (long before = clock.getAsLong(), after; System.in.read() >= 0; before = after) {
            round.run(operations);
            after = clock.getAsLong();
            System.out.println((double) (after - before) / operations + " " + processTime() / 1_000_000);
        }
    }

    /** Locks short-lived objects. Clojure locks each cell of a lazy sequence, and this sum makes three cells for each number. */
    private static Round locks() {
        IFn sum = (IFn) Clojure.var("clojure.core", "load-string").invoke("#(reduce + (map inc (filter odd? (take % (iterate inc 0)))))");
        return sum::invoke;
    }

    /** Enters the same two monitors again and again, one inside the other, and does little else. */
    private static void monitors(int count) {
        for (int i = 0; i < count; i++) {
            synchronized (TOTALS) {
                add(i % 100);
            }
        }
    }

    private static synchronized void add(int key) {
        TOTALS.merge(key, 1L, Long::sum);
    }

    /** Sends requests to Tomcat. The servlet hands a database query to a pool and waits for the result. */
    private static Round requests() throws Exception {
        HikariDataSource database = new HikariDataSource();
        database.setJdbcUrl("jdbc:h2:mem:cost");
        Callable<Integer> query = () -> {
            try (Connection connection = database.getConnection(); Statement statement = connection.createStatement();
                    ResultSet rows = statement.executeQuery("select 1")) {
                return rows.next() ? rows.getInt(1) : 0;
            }
        };
        Tomcat tomcat = new Tomcat();
        tomcat.setBaseDir(Files.createTempDirectory("tomcat").toString());
        tomcat.setPort(0);
        tomcat.getConnector().setProperty("address", "127.0.0.1");
        tomcat.getConnector().setProperty("maxKeepAliveRequests", "-1");
        Tomcat.addServlet(tomcat.addContext("", null), "cost", new HttpServlet() {
            private static final long serialVersionUID = 1;

            @Override
            protected void doGet(HttpServletRequest request, HttpServletResponse response) throws IOException {
                try {
                    response.getWriter().print(POOL.submit(query).get() + "$");
                } catch (Exception e) {
                    throw new IOException(e);
                }
            }
        }).addMapping("/*");
        tomcat.start();

        Socket socket = new Socket("127.0.0.1", tomcat.getConnector().getLocalPort());
        InputStream in = new BufferedInputStream(socket.getInputStream());
        byte[] request = "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n".getBytes(StandardCharsets.US_ASCII);
        return count -> {
            for (int i = 0; i < count; i++) {
                socket.getOutputStream().write(request);
                for (int read = 0; read != '$'; read = in.read()) if (read < 0) throw new IOException("the server did not answer");
            }
        };
    }

    /** The CPU time of all live threads, with the garbage collector's. Linux counts it in nanoseconds. */
    private static long allThreadsTime() {
        long sum = 0;
        for (File thread : new File("/proc/self/task").listFiles()) {
            try {
                sum += Long.parseLong(Files.readString(thread.toPath().resolve("schedstat")).split(" ")[0]);
            } catch (IOException threadHasEnded) {
                // A compiler thread ends when it has no work.
            }
        }
        return sum;
    }

    /** The CPU time of the whole process, in steps of 10 ms. */
    private static long processTime() {
        return ((OperatingSystemMXBean) ManagementFactory.getOperatingSystemMXBean()).getProcessCpuTime();
    }

    /** The CPU time of all Java threads except the calling thread, which is the client. */
    private static long serverTime() {
        ThreadMXBean threads = ManagementFactory.getThreadMXBean();
        return Arrays.stream(threads.getAllThreadIds()).map(threads::getThreadCpuTime).sum() - threads.getCurrentThreadCpuTime();
    }
}
