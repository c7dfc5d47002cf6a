package poolproof.record;

import java.util.concurrent.atomic.AtomicInteger;
import poolproof.shared.Fields;

/**
 * Follows paths of field names that are joined by dots. The agent looks at the application's objects only through their
 * fields, because even a getter that the JDK declares may have been overridden.
 */
final class FieldPaths {
    private FieldPaths() {}

    /** Returns the value at the end of the path, or the object itself for an empty path. */
    static Object follow(Object object, String path) {
        for (int from = 0, dot; from < path.length(); from = dot + 1) {
            dot = path.indexOf('.', from);
            if (dot < 0) dot = path.length();
            object = Fields.get(object, path.substring(from, dot));
        }
        return object;
    }

    /** Returns the number at the end of a path, or the length of the array there, or else {@code otherwise}. */
    static long number(Object object, String path, long otherwise) {
        Object value = follow(object, path);
        if (value instanceof Integer) return (Integer) value;
        if (value instanceof Long) return (Long) value;
        if (value instanceof AtomicInteger) return ((AtomicInteger) value).get();
        return value instanceof Object[] ? ((Object[]) value).length : otherwise;
    }
}
