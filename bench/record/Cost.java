import clojure.java.api.Clojure;
import clojure.lang.IFn;
import com.zaxxer.hikari.HikariDataSource;
import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.BufferedInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.net.Socket;
import java.nio.file.Files;
import java.sql.Connection;
import java.sql.ResultSet;
import java.sql.Statement;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.apache.catalina.startup.Tomcat;

/** Prints the CPU time of one "request", "task" or "lock", as the median of rounds after a warm-up, to compare with and without the agent. */
public final class Cost {
    private static final int ROUNDS = 10;
    private static final ExecutorService POOL = Executors.newFixedThreadPool(2);

    private Cost() {}

    public static void main(String[] args) throws Exception {
        if (args[0].equals("request")) requests();
        else if (args[0].equals("lock")) locks(Integer.parseInt(args[1]));
        else tasks(Integer.parseInt(args[1]));
        System.exit(0);
    }

    /** So many tasks, a thousand at a time. The CPU time is the whole process's, with its garbage collection. */
    private static void tasks(int count) throws Exception {
        long[] times = new long[ROUNDS], heaps = new long[ROUNDS];
        for (int round = 0; round < ROUNDS; round++) {
            long start = processTime();
            for (int batch = 0; batch < count / ROUNDS / 1000; batch++) {
                List<Future<Integer>> futures = new ArrayList<>();
                for (int i = 0; i < 1000; i++) {
                    int value = i;
                    futures.add(POOL.submit(() -> value));
                }
                for (Future<Integer> future : futures) future.get();
            }
            times[round] = (processTime() - start) / (count / ROUNDS);
            System.gc();
            heaps[round] = ManagementFactory.getMemoryMXBean().getHeapMemoryUsage().getUsed() / 1024;
        }
        System.out.println(median(times) + " ns a task; heap " + heaps[0] + " KiB after a tenth of them, " + heaps[ROUNDS - 1] + " KiB after all");
    }

    /** Locks so many short-lived objects: Clojure locks each cell of a lazy sequence, and this one has three cells a number. */
    private static void locks(int count) {
        IFn sum = (IFn) Clojure.var("clojure.core", "load-string").invoke("#(reduce + (map inc (filter odd? (take % (iterate inc 0)))))");
        long[] times = new long[ROUNDS];
        for (int round = 0; round < ROUNDS; round++) {
            long start = processTime();
            sum.invoke(count / ROUNDS);
            times[round] = (processTime() - start) / (count / ROUNDS);
        }
        System.out.println(median(times) + " ns a number; " + processTime() / 1_000_000 + " ms for the whole process");
    }

    /** Each request hands a query to a pool and waits for it. The CPU time is that of all Java threads but the client. */
    private static void requests() throws Exception {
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

        int requests = Integer.getInteger("requests", 10_000), warmUp = 10;
        long[] times = new long[warmUp + ROUNDS];
        try (Socket socket = new Socket("127.0.0.1", tomcat.getConnector().getLocalPort())) {
            InputStream in = new BufferedInputStream(socket.getInputStream());
            for (int round = 0; round < times.length; round++) {
                long start = serverTime();
                for (int i = 0; i < requests; i++) {
                    socket.getOutputStream().write("GET / HTTP/1.1\r\nHost: localhost\r\n\r\n".getBytes("US-ASCII"));
                    for (int read = 0; read != '$'; read = in.read()) if (read < 0) throw new IOException("no answer");
                }
                times[round] = (serverTime() - start) / requests;
            }
        }
        System.out.println(median(Arrays.copyOfRange(times, warmUp, times.length)) + " ns a request");
    }

    private static long processTime() {
        return ((com.sun.management.OperatingSystemMXBean) ManagementFactory.getOperatingSystemMXBean()).getProcessCpuTime();
    }

    private static long serverTime() {
        ThreadMXBean threads = ManagementFactory.getThreadMXBean();
        return Arrays.stream(threads.getAllThreadIds()).map(threads::getThreadCpuTime).sum() - threads.getCurrentThreadCpuTime();
    }

    private static long median(long[] values) {
        Arrays.sort(values);
        return values[values.length / 2];
    }
}
