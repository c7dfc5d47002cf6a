package poolproof.record;

import java.lang.instrument.Instrumentation;
import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.util.Collections;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/** Reads private fields, which runs none of the application's code. */
final class Fields {
    private Fields() {}

    static volatile Instrumentation instrumentation;

    private static final ClassValue<Map<String, Field>> KNOWN = new ClassValue<Map<String, Field>>() {
        @Override
        protected Map<String, Field> computeValue(Class<?> type) {
            return new ConcurrentHashMap<>();
        }
    };

    /** The field of that name in the topmost class that has one, as a subclass may hide it; null if none has. */
    static Object get(Object object, String name) {
        if (object == null) return null;
        Map<String, Field> known = KNOWN.get(object.getClass());
        Field field = known.get(name);
        if (field != null) return get(object, field);
        for (Class<?> type = object.getClass(); type != null; type = type.getSuperclass()) {
            for (Field declared : declaredIn(type)) if (declared.getName().equals(name)) field = declared;
        }
        if (field == null) return null;
        known.put(name, open(field));
        return get(object, field);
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
