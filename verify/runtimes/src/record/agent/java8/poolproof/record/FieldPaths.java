package poolproof.record;

import java.util.concurrent.atomic.AtomicInteger;
import poolproof.shared.Fields;

/**
 * Follows field names that are joined by dots. Fields are the only way in which the agent looks at the application's
 * objects: a getter, even one that the JDK declares, may have been overridden.
 */
final class FieldPaths {
    private FieldPaths() {}

    /** The value at the end of the path, or the object itself for an empty path. */
    static Object follow(Object object, String path) {
        for (int from = 0, dot; from < path.length(); from = dot + 1) {
            dot = path.indexOf('.', from);
            if (dot < 0) dot = path.length();
            object = Fields.get(object, path.substring(from, dot));
        }
        return object;
    }

    /** The number or the length of the array at the end of a path, or {@code otherwise} if there is neither. */
    static long number(Object object, String path, long otherwise) {
        Object value = follow(object, path);
        if (value instanceof Integer) return (Integer) value;
        if (value instanceof Long) return (Long) value;
        if (value instanceof AtomicInteger) return ((AtomicInteger) value).get();
        return value instanceof Object[] ? ((Object[]) value).length : otherwise;
    }
}
