package poolproof.record;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/**
 * An immutable list of what a task has outstanding, oldest first: the resources that it holds, and the kinds of child that
 * it has yet to wait for. Equal lists are the same object, so they are compared by identity.
 */
final class Outstanding {
    /** A list counts at most this many holds of one resource. */
    private static final int MOST_ALIKE = 32;

    /** How many of the items are held resources. */
    final int held;
    private final Recording recording;
    private final Outstanding rest;
    private final LogEntry last;
    private final Map<LogEntry, Outstanding> with = new ConcurrentHashMap<>(), without = new ConcurrentHashMap<>();
    /** Caches the latest result of {@link #with}. Threads race to write the field, and any of their results is valid. */
    private Outstanding latest;

    /** Creates the empty list. */
    Outstanding(Recording recording) {
        this.recording = recording;
        rest = null;
        last = null;
        held = 0;
    }

    private Outstanding(Outstanding rest, LogEntry last) {
        recording = rest.recording;
        recording.countItem();
        this.rest = rest;
        this.last = last;
        held = rest.held + (last instanceof Resource ? 1 : 0);
    }

    boolean isEmpty() {
        return last == null;
    }

    boolean contains(LogEntry item) {
        return without(item) != this;
    }

    /** Returns this list with one more item, or this list itself if it already counts {@link #MOST_ALIKE} such items. */
    Outstanding with(LogEntry item) {
        Outstanding known = latest;
        if (known != null && known.last == item) return known;
        known = with.get(item);
        if (known != null) return known == this ? this : (latest = known);
        int alike = 0;
        for (Outstanding prefix = this; prefix != null; prefix = prefix.rest) if (prefix.last == item) alike++;
        with.putIfAbsent(item, alike < MOST_ALIKE ? new Outstanding(this, item) : this);
        return with.get(item);
    }

    /** Returns this list without its latest such item, or this list itself if it has none. */
    Outstanding without(LogEntry item) {
        if (last == null) return this;
        if (last == item) return rest;
        Outstanding known = without.get(item);
        if (known != null) return known;
        Outstanding shorter = rest.without(item);
        without.put(item, known = shorter == rest ? this : shorter.with(last));
        return known;
    }

    @Override
    public String toString() {
        List<String> ids = new ArrayList<>();
        for (Outstanding prefix = this; prefix.last != null; prefix = prefix.rest) ids.add(0, prefix.last.toString());
        return String.join(" ", ids);
    }
}
