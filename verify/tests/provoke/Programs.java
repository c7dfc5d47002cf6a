import java.util.concurrent.*;
import java.util.concurrent.atomic.AtomicBoolean;

/** Programs that finish at their pools' real sizes. The argument names the method that one client thread runs. */
public class Programs {
    static final ExecutorService POOL = Executors.newFixedThreadPool(4);
    static final Semaphore GATE = new Semaphore(2);
    static final BlockingQueue<Integer> EVENTS = new LinkedBlockingQueue<>();

    public static void main(String[] arguments) throws Exception {
        String name = arguments[0];
        if (name.equals("loopOwnsWorker")) POOL.submit(Programs::consume);
        if (name.equals("nestedAtStartUp")) POOL.submit(Programs::parent).get();
        if (name.equals("barrierAtStartUp")) meet();
        Thread client = new Thread(() -> {
            try {
                Programs.class.getDeclaredMethod(name).invoke(null);
            } catch (ReflectiveOperationException failure) {
                failure.printStackTrace();
                System.exit(1);
            }
        }, "client-1");
        client.start();
        client.join();
        System.exit(0);
    }

    static Object parent() throws Exception {
        return POOL.submit(() -> 1).get(); // the nested wait
    }

    static Object consume() throws Exception {
        for (; ; ) EVENTS.take();
    }

    static void meet() throws Exception {
        CyclicBarrier barrier = new CyclicBarrier(3);
        Callable<Integer> party = barrier::await;
        POOL.invokeAll(java.util.Arrays.asList(party, party, party));
    }

    static void nested() throws Exception {
        POOL.submit(Programs::parent).get();
    }

    static void polling() throws Exception {
        POOL.submit(() -> {
            AtomicBoolean done = new AtomicBoolean();
            POOL.execute(() -> done.set(true));
            while (!done.get()) Thread.sleep(5);
            return null;
        }).get();
    }

    static void loopOwnsWorker() throws Exception {
        POOL.submit(() -> EVENTS.add(1)).get();
    }

    static void nestedAtStartUp() throws Exception {
        POOL.submit(() -> 1).get();
    }

    static void barrierAtStartUp() throws Exception {
        POOL.submit(() -> 1).get();
    }

    static void behindSemaphore() throws Exception {
        GATE.acquire();
        try {
            POOL.submit(Programs::parent).get();
        } finally {
            GATE.release();
        }
    }

    /** When shrunk, the only worker waits for a slow thread while another task is queued. */
    static void slowSignal() throws Exception {
        CountDownLatch go = new CountDownLatch(1);
        Future<?> first = POOL.submit(() -> { go.await(); return null; }), second = POOL.submit(() -> 1);
        Thread.sleep(2000);
        go.countDown();
        first.get();
        second.get();
    }

    /** With one worker, the client waits four times as long as it did in the healthy run. */
    static void slowTasks() throws Exception {
        Callable<Object> task = () -> { Thread.sleep(700); return null; };
        POOL.invokeAll(java.util.Arrays.asList(task, task, task, task));
    }

    static void rejects() throws Exception {
        ExecutorService direct = new ThreadPoolExecutor(3, 3, 0, TimeUnit.SECONDS, new SynchronousQueue<>());
        direct.submit(() -> direct.submit(() -> 1).get()).get();
    }

    static void usesNoPool() {}

    /** Creates a second pool, but only the first time that it runs in a folder. */
    static void secondPoolOnlyOnce() throws Exception {
        POOL.submit(() -> 1).get();
        if (new java.io.File("ran-before").createNewFile()) Executors.newFixedThreadPool(3).submit(() -> 1).get();
    }

    /** A task on the common pool, which cannot be shrunk, waits for a task on a pool that can. */
    static void waitsOnCommonPool() throws Exception {
        CountDownLatch started = new CountDownLatch(1);
        Future<?> outer = ForkJoinPool.commonPool().submit(() -> {
            started.countDown();
            return POOL.submit(() -> 1).get();
        });
        started.await();
        outer.get();
    }

    /** A pool that the built-in table of libraries does not describe. */
    static final class Licences {
        int seats = 3, taken;

        synchronized void take() throws InterruptedException {
            while (taken >= seats) wait();
            taken++;
        }
    }

    static void ownPool() throws Exception {
        Licences licences = new Licences();
        licences.take();
        licences.take();
    }
}
