package poolproof.record;

import java.lang.ref.WeakReference;
import java.util.ArrayList;
import java.util.List;

/**
 * A hash table whose keys are the application's objects. It compares them by identity, calls none of their methods, and
 * does not keep them alive.
 */
final class WeakTable<E extends WeakTable.Entry> {
    /** What is known of one object. */
    static class Entry extends WeakReference<Object> {
        int hash;
        Entry next;

        Entry(Object object) {
            super(object);
        }
    }

    private static final class Stripe {
        Entry[] buckets = new Entry[16];
        int count;
    }

    private static final int STRIPE_BITS = 5;
    private final Stripe[] stripes = new Stripe[1 << STRIPE_BITS];

    WeakTable() {
        for (int i = 0; i < stripes.length; i++) stripes[i] = new Stripe();
    }

    private Stripe stripe(int hash) {
        return stripes[hash & stripes.length - 1];
    }

    private static int bucket(int hash, Entry[] buckets) {
        return hash >>> STRIPE_BITS & buckets.length - 1;
    }

    /** Adds an entry, which hides any earlier one for the same object. */
    void put(Object object, E entry) {
        Stripe stripe = stripe(entry.hash = System.identityHashCode(object));
        synchronized (stripe) {
            if (++stripe.count > stripe.buckets.length) sweep(stripe);
            link(entry, stripe.buckets);
        }
    }

    private static void link(Entry entry, Entry[] buckets) {
        int bucket = bucket(entry.hash, buckets);
        entry.next = buckets[bucket];
        buckets[bucket] = entry;
    }

    /** Drops the entries of dead objects, and leaves the stripe at most half full. */
    private static void sweep(Stripe stripe) {
        Entry live = null;
        stripe.count = 1;
        for (Entry entry : stripe.buckets) {
            for (Entry next; entry != null; entry = next) {
                next = entry.next;
                if (entry.get() == null) continue;
                entry.next = live;
                live = entry;
                stripe.count++;
            }
        }
        Entry[] buckets = new Entry[Math.max(16, 4 * Integer.highestOneBit(stripe.count))];
        for (Entry next; live != null; live = next) {
            next = live.next;
            link(live, buckets);
        }
        stripe.buckets = buckets;
    }

    /**
     * Returns the latest entry for an object, or null. A hit needs no lock. A miss may come from a race, so it is checked
     * under the lock.
     */
    E get(Object object) {
        int hash = System.identityHashCode(object);
        Stripe stripe = stripe(hash);
        E found = find(stripe.buckets, object, hash, 8);
        if (found != null) return found;
        synchronized (stripe) {
            return find(stripe.buckets, object, hash, Integer.MAX_VALUE);
        }
    }

    @SuppressWarnings("unchecked")
    private E find(Entry[] buckets, Object object, int hash, int hops) {
        for (Entry entry = buckets[bucket(hash, buckets)]; entry != null && hops-- > 0; entry = entry.next) {
            if (entry.hash == hash && entry.get() == object) return (E) entry;
        }
        return null;
    }

    /** Returns an entry for an object of which only the identity hash is known, or null. */
    @SuppressWarnings("unchecked")
    E withHash(int hash) {
        Stripe stripe = stripe(hash);
        synchronized (stripe) {
            Entry entry = stripe.buckets[bucket(hash, stripe.buckets)];
            while (entry != null && (entry.hash != hash || entry.get() == null)) entry = entry.next;
            return (E) entry;
        }
    }

    /** Returns all the entries for one object. */
    @SuppressWarnings("unchecked")
    List<E> getAll(Object object) {
        int hash = System.identityHashCode(object);
        Stripe stripe = stripe(hash);
        List<E> all = new ArrayList<>();
        synchronized (stripe) {
            for (Entry entry = stripe.buckets[bucket(hash, stripe.buckets)]; entry != null; entry = entry.next) {
                if (entry.get() == object) all.add((E) entry);
            }
        }
        return all;
    }

    /** Returns the objects that are still alive. */
    List<Object> keys() {
        List<Object> keys = new ArrayList<>();
        for (Stripe stripe : stripes) {
            synchronized (stripe) {
                for (Entry first : stripe.buckets) {
                    for (Entry entry = first; entry != null; entry = entry.next) {
                        Object key = entry.get();
                        if (key != null) keys.add(key);
                    }
                }
            }
        }
        return keys;
    }

    E remove(Object object) {
        return remove(System.identityHashCode(object), object, null);
    }

    void removeEntry(E entry) {
        remove(entry.hash, null, entry);
    }

    @SuppressWarnings("unchecked")
    private E remove(int hash, Object object, Entry wanted) {
        Stripe stripe = stripe(hash);
        synchronized (stripe) {
            int bucket = bucket(hash, stripe.buckets);
            for (Entry entry = stripe.buckets[bucket], last = null; entry != null; last = entry, entry = entry.next) {
                if (wanted != null ? entry != wanted : entry.hash != hash || entry.get() != object) continue;
                if (last == null) stripe.buckets[bucket] = entry.next;
                else last.next = entry.next;
                entry.next = null;
                stripe.count--;
                return (E) entry;
            }
            return null;
        }
    }
}
