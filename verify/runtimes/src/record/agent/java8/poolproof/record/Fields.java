package poolproof.record;

import java.lang.instrument.Instrumentation;
import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.util.Collections;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;

/**
 * Reads private fields. This is the only way in which the agent looks at the application's objects: a getter, even one
 * that the JDK declares, may have been overridden, and calling it could change what the application does.
 */
final class Fields {
    private Fields() {}

    static volatile Instrumentation instrumentation;

    private static final ClassValue<Map<String, Optional<Field>>> KNOWN = new ClassValue<Map<String, Optional<Field>>>() {
        @Override
        protected Map<String, Optional<Field>> computeValue(Class<?> type) {
            return new ConcurrentHashMap<>();
        }
    };

    /** The value of the field of that name in the topmost class that has one, as a subclass may hide it; null if none has. */
    static Object get(Object object, String name) {
        if (object == null) return null;
        Map<String, Optional<Field>> known = KNOWN.get(object.getClass());
        Optional<Field> field = known.get(name);
        if (field == null) known.put(name, field = find(object.getClass(), name));
        return field.isPresent() ? get(object, field.get()) : null;
    }

    private static Optional<Field> find(Class<?> subclass, String name) {
        Field found = null;
        for (Class<?> type = subclass; type != null; type = type.getSuperclass()) {
            for (Field declared : declaredIn(type)) if (declared.getName().equals(name)) found = declared;
        }
        return Optional.ofNullable(found == null ? null : open(found));
    }

    /** The value at the end of field names that are joined by dots, or the object itself for an empty path. */
    static Object follow(Object object, String path) {
        for (int from = 0, dot; from < path.length(); from = dot + 1) {
            dot = path.indexOf('.', from);
            if (dot < 0) dot = path.length();
            object = get(object, path.substring(from, dot));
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

    static Object get(Object object, Field field) {
        try {
            return field.get(object);
        } catch (IllegalAccessException e) {
            throw new IllegalStateException(e);
        }
    }

    /** None, if one of them has a type that is missing. */
    static Field[] declaredIn(Class<?> type) {
        try {
            return type.getDeclaredFields();
        } catch (NoClassDefFoundError optionalDependency) {
            return new Field[0];
        }
    }

    /** Makes a field readable by the agent alone, whichever module it is in. */
    static Field open(Field field) {
        try {
            Method moduleOf = Class.class.getMethod("getModule");
            String owner = field.getDeclaringClass().getName();
            Map<?, ?> opens = Collections.singletonMap(owner.substring(0, Math.max(0, owner.lastIndexOf('.'))), Collections.singleton(moduleOf.invoke(Fields.class)));
            Instrumentation.class.getMethod("redefineModule", moduleOf.getReturnType(), Set.class, Map.class, Map.class, Set.class, Map.class)
                    .invoke(instrumentation, moduleOf.invoke(field.getDeclaringClass()), Collections.emptySet(), Collections.emptyMap(),
                            opens, Collections.emptySet(), Collections.emptyMap());
        } catch (ReflectiveOperationException jdk8) {
            // It has no modules.
        }
        field.setAccessible(true);
        return field;
    }
}
