import java.util.concurrent.*;
import java.util.concurrent.locks.*;

/**
 * Loops that take the same locks often enough for the agent to stop recording each acquisition. With the argument "true",
 * each loop does something once, late, that can deadlock.
 */
public class RareEvents {
    /** The rare iteration lies between two of the agent's samples. */
    static final int ITERATIONS = 20_000, RARE = ITERATIONS - 10;
    static boolean hasRareEvents;

    static class Account {}

    static class Cache {}

    static class Outer {}

    static class Inner {}

    static class Stripe extends ReentrantLock {}

    public static void main(String[] arguments) throws Exception {
        hasRareEvents = Boolean.parseBoolean(arguments[0]);
        Account a = new Account(), b = new Account();
        twice(Executors.newFixedThreadPool(2), () -> {
            for (int i = 0; i < ITERATIONS; i++) transfer(isRare(i) ? b : a, isRare(i) ? a : b);
            return null;
        });
        Cache cache = new Cache();
        ExecutorService cachePool = Executors.newFixedThreadPool(3);
        twice(cachePool, () -> {
            for (int i = 0; i < ITERATIONS; i++) refresh(cache, cachePool, i);
            return null;
        });
        Outer outer = new Outer();
        Inner inner = new Inner();
        twice(Executors.newFixedThreadPool(4), () -> {
            for (int i = 0; i < ITERATIONS; i++) nest(outer, inner, i);
            return null;
        });
        Stripe[] stripes = new Stripe[40];
        for (int i = 0; i < stripes.length; i++) stripes[i] = new Stripe();
        ExecutorService stripePool = Executors.newFixedThreadPool(5);
        twice(stripePool, () -> {
            holdMany(stripes, stripePool);
            return null;
        });
        System.exit(0);
    }

    static boolean isRare(int iteration) {
        return hasRareEvents && iteration == RARE;
    }

    /** The same sites take the same two objects in the other order. */
    static void transfer(Account from, Account to) {
        synchronized (from) {
            synchronized (to) {}
        }
    }

    /** A wait happens inside a lock whose acquisition was deferred. */
    static void refresh(Cache cache, ExecutorService pool, int iteration) throws Exception {
        synchronized (cache) {
            if (isRare(iteration)) pool.submit(() -> {}).get();
        }
    }

    /** A known site takes a known object, but inside another lock than before. */
    static void nest(Outer outer, Inner inner, int iteration) {
        synchronized (outer) {
            synchronized (inner) {}
        }
        touch(outer);
        synchronized (inner) {
            if (isRare(iteration)) touch(outer);
        }
    }

    static void touch(Outer outer) {
        synchronized (outer) {}
    }

    /** A wait happens after the task has released more locks of one resource than the agent counts, but not all. */
    static void holdMany(Stripe[] stripes, ExecutorService pool) throws Exception {
        for (Stripe stripe : stripes) stripe.lock();
        for (int i = 1; i < stripes.length; i++) stripes[i].unlock();
        if (hasRareEvents) pool.submit(() -> {}).get();
        stripes[0].unlock();
    }

    /** Runs a task twice in a row, so that its locks are shared between tasks and yet nothing deadlocks. */
    static void twice(ExecutorService pool, Callable<?> task) throws Exception {
        for (int i = 0; i < 2; i++) pool.submit(task).get();
    }
}
