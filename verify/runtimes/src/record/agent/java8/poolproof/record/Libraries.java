package poolproof.record;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import poolproof.record.Rules.Rule;

/** The table of libraries, as {@code methods.rs} writes it for the agent: one line for each package and each role of a class. */
final class Libraries {
    /** How much of a package's own code is hooked. */
    enum Scope {
        /** The JDK, in which only the methods of {@link Rules} have hooks. */
        RUNTIME,
        /** A build tool or a test runner, which is no part of the service. */
        TOOL,
        /** A server, driver or logger. Its waits are watched, but not its locks. */
        SERVER,
        FULL
    }

    /** What the hooks of some methods need to know of the pool or the lock that the methods belong to. */
    static final class Row {
        /** The row's name in the table. */
        final String name;
        /** Paths of fields: from {@code this} to the pool, from the pool to its name, and from the pool to its sizes. */
        final String objectPath, namePath;
        final String[] sizePaths;
        /** If not empty, the call counts only if its first argument is of this class. */
        final String argumentClass;
        final boolean timesOut, workersServe;

        Row(String[] columns) {
            name = columns[4];
            objectPath = columns[5];
            argumentClass = columns[6];
            namePath = columns[7];
            sizePaths = columns[8].isEmpty() ? new String[0] : columns[8].split(" ");
            timesOut = columns[9].equals("true");
            workersServe = columns[10].equals("true");
        }

        /** The least of the pool's sizes, {@link Integer#MAX_VALUE} if it has no bound, or -1 if none can be read. */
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

    /** By class. */
    final Map<String, List<Rule>> rules = new HashMap<>();
    /** The longest come first. */
    private final List<String> prefixes = new ArrayList<>();
    private final List<Scope> scopes = new ArrayList<>();

    Libraries(List<String> lines) {
        for (String line : lines) {
            String[] columns = line.split("\t", -1);
            if (columns[0].equals("package")) {
                prefixes.add(columns[1]);
                scopes.add(Scope.valueOf(columns[2].toUpperCase(Locale.ROOT)));
                continue;
            }
            Rule rule = new Rule(columns[2]).entry(Event.valueOf(columns[0].toUpperCase(Locale.ROOT)));
            rule.isOptional = columns[3].equals("true");
            rule.row = new Row(columns);
            if (!rules.containsKey(columns[1])) rules.put(columns[1], new ArrayList<Rule>());
            rules.get(columns[1]).add(rule);
            // Where an executor is made tells whether each request has its own.
            if (rule.entry == Event.LIBRARY_SUBMIT && rule.row.objectPath.isEmpty()) rules.get(columns[1]).add(new Rule("<init>(").exit(Event.POOL_MADE));
        }
    }

    Scope scope(String className) {
        for (int i = 0; i < prefixes.size(); i++) if (className.startsWith(prefixes.get(i))) return scopes.get(i);
        return Scope.FULL;
    }
}
