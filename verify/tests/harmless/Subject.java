import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.annotation.*;
import java.lang.ref.*;
import java.lang.reflect.*;
import java.util.*;
import java.util.concurrent.*;

/** A program for the tests to watch. Each argument is a request. Without arguments, each line of input is a request. */
public class Subject {
    @Retention(RetentionPolicy.RUNTIME)
    @Target(ElementType.TYPE_USE)
    @interface NotBlank {}

    public static class NeedsNoHook {
        public List<@NotBlank String> tags;

        public void find(String customerId) {}
    }

    public static class NeedsHook {
        public List<@NotBlank String> tags;

        public synchronized void find(String customerId) {}
    }

    public static void main(String[] arguments) throws Exception {
        for (String argument : arguments) System.out.println(answer(argument.split(" ")));
        if (arguments.length > 0) return;
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) System.out.println(answer(line.split(" ")));
    }

    static Object answer(String[] words) throws Exception {
        switch (words[0]) {
            case "get": return System.getProperty(words[1]);
            case "set": return System.setProperty(words[1], words[2]);
            case "load": System.load(words[1]); return "loaded";
            case "threads": return Thread.activeCount();
            case "reflect": return reflect(NeedsNoHook.class) + "; " + reflect(NeedsHook.class);
            case "redefinitions": return redefinitions(Class.forName(words[1]));
            case "loadAll": return loadAll();
            case "work": return work();
            case "watchRecording": return watchRecording();
            case "collectRecording": return collectRecording();
            default: return "alive";
        }
    }

    static String reflect(Class<?> type) throws Exception {
        AnnotatedType tag = ((AnnotatedParameterizedType) type.getField("tags").getAnnotatedType()).getAnnotatedActualTypeArguments()[0];
        return type.getMethod("find", String.class).getParameters()[0].getName() + " " + tag.getAnnotations().length;
    }

    static Object redefinitions(Class<?> type) throws Exception {
        Field count = Class.class.getDeclaredField("classRedefinedCount");
        count.setAccessible(true);
        return count.get(type);
    }

    /** Loads the JDK's classes that have hooks, so that the agent checks their methods. */
    static Object loadAll() throws Exception {
        List<String> names = new ArrayList<>();
        for (String name : ("ThreadPoolExecutor ScheduledThreadPoolExecutor ForkJoinPool ForkJoinTask FutureTask CompletableFuture "
                + "AbstractExecutorService ExecutorCompletionService ThreadPerTaskExecutor Semaphore CountDownLatch CyclicBarrier Phaser Exchanger "
                + "ArrayBlockingQueue LinkedBlockingQueue LinkedBlockingDeque LinkedTransferQueue SynchronousQueue PriorityBlockingQueue "
                + "DelayQueue SubmissionPublisher ThreadPoolExecutor$CallerRunsPolicy locks.LockSupport").split(" ")) names.add("java.util.concurrent." + name);
        names.addAll(Arrays.asList("java.lang.VirtualThread", "sun.nio.ch.SocketChannelImpl", "sun.nio.ch.NioSocketImpl", "jdk.internal.net.http.HttpClientImpl"));
        for (String name : names) {
            try {
                Class.forName(name, false, Subject.class.getClassLoader());
            } catch (ClassNotFoundException notInThisJdk) {
                // The newer classes are missing from older JDKs.
            }
        }
        return "loaded";
    }

    static Reference<?> recording;

    static Object watchRecording() throws Exception {
        Field current = Class.forName("poolproof.record.Hook").getDeclaredField("recording");
        current.setAccessible(true);
        synchronized (Subject.class) {
            recording = new WeakReference<>(current.get(null));
        }
        return recording.get() != null;
    }

    /** Waits for the agent's thread to end, and says whether the recording can then be collected. */
    static Object collectRecording() throws Exception {
        for (Thread thread : Thread.getAllStackTraces().keySet()) if (thread.getName().equals("poolproof-recorder")) thread.join();
        for (int i = 0; i < 10 && recording.get() != null; i++) System.gc();
        return recording.get() == null;
    }

    static Object work() throws Exception {
        ExecutorService pool = Executors.newFixedThreadPool(2);
        try {
            return pool.submit(() -> pool.submit(() -> "worked").get()).get();
        } finally {
            pool.shutdown();
        }
    }
}
