package poolproof.shared;

import java.lang.instrument.Instrumentation;
import java.lang.reflect.AccessibleObject;
import java.lang.reflect.Field;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Member;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;

/**
 * Reads the private fields of any object without running the application's code.
 *
 * <p>{@code Class.getDeclaredFields} would load the type of every field, through a class loader that the application
 * may have written. So the fields of the application's classes are found in their constant pools, and a field is used
 * only once its class's loader has loaded the field's type. Until then the field reads as null.
 */
public final class Fields {
    private Fields() {}

    /** Must be set before the first use. */
    public static volatile Instrumentation instrumentation;

    /**
     * The instance fields that each class declares, by name. A value is a Field, or the index in the constant pool of
     * a field whose type was not loaded yet. The values are the JDK's own types, so that they do not keep the agent loaded.
     */
    private static final ClassValue<Map<String, Object>> DECLARED = new ClassValue<Map<String, Object>>() {
        @Override
        protected Map<String, Object> computeValue(Class<?> type) {
            return declaredIn(type);
        }
    };

    /** The fields that were found in each class or in its superclasses, by name. */
    private static final ClassValue<Map<String, Field>> FOUND = new ClassValue<Map<String, Field>>() {
        @Override
        protected Map<String, Field> computeValue(Class<?> type) {
            return new ConcurrentHashMap<>();
        }
    };

    /** Returns the field with this name, or null. If a subclass hides the field, the field of the topmost class is returned. */
    public static Field named(Class<?> type, String name) {
        Map<String, Field> found = FOUND.get(type);
        Field field = found.get(name);
        if (field != null) return field;
        if (type.getSuperclass() != null) field = named(type.getSuperclass(), name);
        if (field == null) field = declared(type, name);
        if (field != null) found.put(name, field);
        return field;
    }

    /**
     * Returns the instance fields that can be read. The fields of superclasses come first, and each class's fields are
     * sorted by name.
     */
    public static List<Field> all(Class<?> type) {
        List<Field> fields = type.getSuperclass() == null ? new ArrayList<Field>() : all(type.getSuperclass());
        List<String> names = new ArrayList<>(DECLARED.get(type).keySet());
        Collections.sort(names);
        for (String name : names) {
            Field field = declared(type, name);
            if (field != null) fields.add(field);
        }
        return fields;
    }

    /** The value of a field, or null if the object is null or has no such field. */
    public static Object get(Object object, String name) {
        return object == null ? null : get(object, named(object.getClass(), name));
    }

    /** Returns the value of a field that came from this class, or null if {@code field} is null. */
    public static Object get(Object object, Field field) {
        try {
            return field == null ? null : field.get(object);
        } catch (IllegalAccessException impossible) {
            throw new IllegalStateException(impossible);
        }
    }

    /** Follows a path of fields, and returns null if any of the fields is null or missing. */
    public static Object read(Object object, String... path) {
        for (String name : path) object = get(object, name);
        return object;
    }

    /** The first of these fields that holds a number, or -1. */
    public static long number(Object object, String... names) {
        for (String name : names) {
            Object value = get(object, name);
            // AtomicInteger.get is final.
            if (value instanceof AtomicInteger) return ((AtomicInteger) value).get();
            if (value instanceof Integer || value instanceof Long) return ((Number) value).longValue();
        }
        return -1;
    }

    /** The first of these fields that holds an array of objects, or an empty array. */
    public static Object[] array(Object object, String... names) {
        for (String name : names) {
            Object value = get(object, name);
            if (value instanceof Object[]) return (Object[]) value;
        }
        return new Object[0];
    }

    /** The name of an object's class, or "" for null. */
    public static String className(Object object) {
        return object == null ? "" : object.getClass().getName();
    }

    private static Map<String, Object> declaredIn(Class<?> type) {
        Map<String, Object> fields = new ConcurrentHashMap<>();
        // The types that a lambda captures were loaded when the lambda was linked.
        if (type.getClassLoader() == null || (type.isSynthetic() && type.getName().contains("$$Lambda"))) {
            try {
                for (Field field : type.getDeclaredFields()) keep(fields, field);
            } catch (LinkageError missingType) {
                // Another agent has put an incomplete library on the boot class path.
            }
        } else if (!type.isArray()) {
            Object constants = call(Jdk.CONSTANTS, type);
            String self = type.getName().replace('.', '/');
            for (int index = 1, size = (Integer) call(Jdk.SIZE, constants); index < size; index++) {
                String[] member = (String[]) call(Jdk.MEMBER, constants, index);
                if (member != null && member[0].equals(self) && !member[2].startsWith("(")) fields.put(member[1], index);
            }
        }
        return fields;
    }

    private static Field declared(Class<?> type, String name) {
        Map<String, Object> fields = DECLARED.get(type);
        Object entry = fields.get(name);
        if (entry instanceof Integer) {
            Object constants = call(Jdk.CONSTANTS, type);
            String[] member = (String[]) call(Jdk.MEMBER, constants, entry);
            // Another agent may have redefined the class, and so moved its constants.
            if (member == null || !member[1].equals(name) || !isLoaded(member[2], type, name)) return null;
            Field field = (Field) call(Jdk.FIELD, constants, entry);
            if (field == null || field.getDeclaringClass() != type || !keep(fields, field)) fields.remove(name, entry);
            entry = fields.get(name);
        }
        return entry instanceof Field ? (Field) entry : null;
    }

    /** Whether the JVM can resolve the type of a field without a call to one of the application's class loaders. */
    private static boolean isLoaded(String descriptor, Class<?> type, String name) {
        if (!descriptor.endsWith(";")) return true;
        String held = descriptor.substring(descriptor.indexOf('L') + 1, descriptor.length() - 1).replace('/', '.');
        // A constant may name an inherited field, whose type is resolved by the loader of the class that declares it.
        for (Class<?> owner = type; owner != null && owner.getClassLoader() != null; owner = owner.getSuperclass()) {
            ClassLoader loader = owner.getClassLoader();
            boolean isBuiltIn = loader == ClassLoader.getSystemClassLoader() && loader.getClass().getClassLoader() == null;
            if (isBuiltIn && held.startsWith("java.") || !DECLARED.get(owner).containsKey(name)) continue;
            if (call(Jdk.LOADED, loader, held) == null) return false;
        }
        return true;
    }

    private static boolean keep(Map<String, Object> fields, Field field) {
        if (Modifier.isStatic(field.getModifiers())) return false;
        fields.put(field.getName(), open(field));
        return true;
    }

    /** Makes a field or method accessible to the agent alone, whichever module it is in. */
    public static <T extends AccessibleObject & Member> T open(T member) {
        try {
            member.setAccessible(true);
            return member;
        } catch (RuntimeException closedModule) {
            String owner = member.getDeclaringClass().getName();
            try {
                Method moduleOf = Class.class.getMethod("getModule");
                Map<?, ?> opens = Collections.singletonMap(
                        owner.substring(0, owner.lastIndexOf('.')), Collections.singleton(moduleOf.invoke(Fields.class)));
                Instrumentation.class
                        .getMethod("redefineModule", moduleOf.getReturnType(), Set.class, Map.class, Map.class, Set.class, Map.class)
                        .invoke(instrumentation, moduleOf.invoke(member.getDeclaringClass()), Collections.emptySet(),
                                Collections.emptyMap(), opens, Collections.emptySet(), Collections.emptyMap());
            } catch (ReflectiveOperationException failure) {
                throw new IllegalStateException(failure);
            }
            member.setAccessible(true);
            return member;
        }
    }

    /**
     * Calls one of the methods in {@link Jdk}. Returns null if the method throws, as it does for a constant of another
     * kind.
     */
    private static Object call(Method method, Object target, Object... arguments) {
        try {
            return method.invoke(target, arguments);
        } catch (InvocationTargetException wrongKind) {
            return null;
        } catch (IllegalAccessException impossible) {
            throw new IllegalStateException(impossible);
        }
    }

    /** Internal methods of the JDK, none of which the application can override. */
    private static final class Jdk {
        static final Method CONSTANTS = method(Class.class, "getConstantPool");
        static final Method SIZE = method(CONSTANTS.getReturnType(), "getSize");
        static final Method MEMBER = method(CONSTANTS.getReturnType(), "getMemberRefInfoAt", int.class);
        static final Method FIELD = method(CONSTANTS.getReturnType(), "getFieldAt", int.class);
        static final Method LOADED = method(ClassLoader.class, "findLoadedClass", String.class);

        private static Method method(Class<?> owner, String name, Class<?>... parameters) {
            try {
                return open(owner.getDeclaredMethod(name, parameters));
            } catch (NoSuchMethodException unknownJdk) {
                throw new IllegalStateException(unknownJdk);
            }
        }
    }
}
