package poolproof.record;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.TreeMap;
import poolproof.record.HookRules.Rule;

/**
 * The table of libraries. {@code methods.rs} writes it for the agent, with one line for each package and for each role of a
 * class.
 */
final class Libraries {
    /** How much of a package's own code is hooked. */
    enum Scope {
        /** The JDK, in which only the methods that {@link HookRules} lists have hooks. */
        RUNTIME,
        /** A build tool or a test runner, which is not part of the service. */
        TOOL,
        /** A server, driver or logger. Its waits are watched, but not its locks. */
        SERVER,
        /** The application and all other libraries. Their waits and their locks are watched. */
        FULL
    }

    /** A row of the table. It tells the hooks about the pool or the lock that the hooked methods belong to. */
    static final class Row {
        /** The row's name in the table. */
        final String name;
        /** Paths of fields: from {@code this} to the pool, from the pool to its name, and from the pool to its sizes. */
        final String objectPath, namePath;
        final String[] sizePaths;
        /** If not empty, the call counts only if its first argument is of this class. */
        final String argumentClass;
        final boolean timesOut, workersHandleIo;

        Row(String[] columns) {
            name = columns[4];
            objectPath = columns[5];
            argumentClass = columns[6];
            namePath = columns[7];
            sizePaths = columns[8].isEmpty() ? new String[0] : columns[8].split(" ");
            timesOut = columns[9].equals("true");
            workersHandleIo = columns[10].equals("true");
        }

        /**
         * Returns the smallest of the pool's sizes, {@link Integer#MAX_VALUE} if the pool is unbounded, or -1 if no size
         * can be read.
         */
        long size(Object pool) {
            long least = sizePaths.length == 0 ? Integer.MAX_VALUE : -1;
            for (String path : sizePaths) {
                long size = path.matches("[0-9]{1,9}") ? Long.parseLong(path) : FieldPaths.number(pool, path, Long.MIN_VALUE);
                if (size == Long.MIN_VALUE) continue;
                if (size <= 0) size = Integer.MAX_VALUE;
                least = least < 0 ? size : Math.min(least, size);
            }
            return least;
        }
    }

    /** The rules for each class, by its name. */
    final Map<String, List<Rule>> rules = new HashMap<>();
    /** The scope of each prefix of class names. */
    private final TreeMap<String, Scope> scopes = new TreeMap<>();

    Libraries(List<String> lines) {
        for (String line : lines) {
            String[] columns = line.split("\t", -1);
            if (columns[0].equals("package")) {
                scopes.putIfAbsent(columns[1], Scope.valueOf(columns[2].toUpperCase(Locale.ROOT)));
                continue;
            }
            Rule rule = new Rule(columns[2]).entry(Event.ofRole(columns[0]));
            rule.isOptional = columns[3].equals("true");
            rule.row = new Row(columns);
            if (!rules.containsKey(columns[1])) rules.put(columns[1], new ArrayList<Rule>());
            rules.get(columns[1]).add(rule);
            // The place where an executor is created shows whether each request has its own executor.
            if (rule.entry == Event.LIBRARY_SUBMIT && rule.row.objectPath.isEmpty()) rules.get(columns[1]).add(new Rule("<init>(").exit(Event.POOL_MADE));
        }
    }

    /** Returns the scope of the longest prefix that the name has. */
    Scope scope(String className) {
        for (String name = className, prefix; (prefix = scopes.floorKey(name)) != null; ) {
            if (name.startsWith(prefix)) return scopes.get(prefix);
            // Any shorter prefix of the name is also a prefix of this neighbour.
            int shared = 0;
            while (name.charAt(shared) == prefix.charAt(shared)) shared++;
            name = name.substring(0, shared);
        }
        return Scope.FULL;
    }
}
