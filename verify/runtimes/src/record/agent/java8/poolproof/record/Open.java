package poolproof.record;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** What a task has open, oldest first: what it holds, and the kinds of child that it has yet to wait for. Interned. */
final class Open {
    /** Holding more of one resource than this is not told apart. */
    private static final int MOST_ALIKE = 32;

    /** How many of the items are held resources. */
    final int held;
    private final Recording recording;
    private final Open rest;
    private final LogEntry last;
    private final Map<LogEntry, Open> with = new ConcurrentHashMap<>(), without = new ConcurrentHashMap<>();
    /** The latest answer of {@link #with}. Threads race to write it, and any answer will do. */
    private Open latest;

    /** Nothing. */
    Open(Recording recording) {
        this.recording = recording;
        rest = null;
        last = null;
        held = 0;
    }

    private Open(Open rest, LogEntry last) {
        recording = rest.recording;
        recording.grow();
        this.rest = rest;
        this.last = last;
        held = rest.held + (last instanceof Resource ? 1 : 0);
    }

    boolean isEmpty() {
        return last == null;
    }

    Open with(LogEntry item) {
        Open known = latest;
        if (known != null && known.last == item) return known;
        known = with.get(item);
        if (known != null) return known == this ? this : (latest = known);
        int alike = 0;
        for (Open open = this; open != null; open = open.rest) if (open.last == item) alike++;
        with.putIfAbsent(item, alike < MOST_ALIKE ? new Open(this, item) : this);
        return with.get(item);
    }

    /** Without the latest such item; the same if there is none. */
    Open without(LogEntry item) {
        if (last == null) return this;
        if (last == item) return rest;
        Open known = without.get(item);
        if (known != null) return known;
        Open shorter = rest.without(item);
        without.put(item, known = shorter == rest ? this : shorter.with(last));
        return known;
    }

    @Override
    public String toString() {
        List<String> ids = new ArrayList<>();
        for (Open open = this; open.last != null; open = open.rest) ids.add(0, open.last.toString());
        return String.join(" ", ids);
    }
}
