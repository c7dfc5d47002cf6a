package poolproof.diagnose;

import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Supplier;

/** The fields of a class. Objects are only ever read this way, as a method might take a lock or be overridden. */
final class Fields {
    static final String[] OPENED = {
        "java.lang", "java.util", "java.util.concurrent", "java.util.concurrent.atomic", "java.util.concurrent.locks",
    };
    /** Opened too, on a JDK that has virtual threads. */
    static final String CONTINUATIONS = "jdk.internal.vm";

    private static final String[] LIBRARIES = {
        "org.apache.tomcat.", "org.eclipse.jetty.", "org.springframework.", "com.google.common.", "com.zaxxer.", "io.netty.",
    };
    private static final Map<Class<?>, Fields> KNOWN = new IdentityHashMap<>();

    /** A superclass's come first, so that a subclass cannot hide them. */
    private final List<Field> all = new ArrayList<>();
    /** Those that hold code to run. */
    final List<Field> code = new ArrayList<>();
    /** Those that hold a future. */
    final List<Field> futures = new ArrayList<>();

    private Fields(Class<?> type) {
        if (type.getSuperclass() != null) all.addAll(of(type.getSuperclass()).all);
        try {
            for (Field field : isSafeToReflectOn(type) ? type.getDeclaredFields() : new Field[0]) {
                if (Modifier.isStatic(field.getModifiers())) continue;
                field.setAccessible(true);
                all.add(field);
            }
        } catch (RuntimeException | LinkageError closed) {
            // Its module is closed to us, or the type of a field is missing.
        }
        for (Field field : all) {
            Class<?> held = field.getType();
            if (held == Runnable.class || held == Callable.class || held == Supplier.class) code.add(field);
            else if (Future.class.isAssignableFrom(held) || held == CompletionStage.class) futures.add(field);
        }
    }

    static Fields of(Class<?> type) {
        Fields fields = KNOWN.get(type);
        if (fields == null) KNOWN.put(type, fields = new Fields(type));
        return fields;
    }

    /** Listing fields loads their types, which must not call on a loader of the application for classes of its own. */
    private static boolean isSafeToReflectOn(Class<?> type) {
        String name = type.getName();
        if (type.getClassLoader() == null) {
            String inPackage = name.substring(0, Math.max(0, name.lastIndexOf('.')));
            return Arrays.asList(OPENED).contains(inPackage) || inPackage.equals(CONTINUATIONS);
        }
        for (String library : LIBRARIES) {
            if (name.startsWith(library)) return true;
        }
        return type.isSynthetic() || type.getClassLoader().getClass().getClassLoader() == null;
    }

    /** The field of that name, or null. */
    Field named(String name) {
        for (Field field : all) {
            if (field.getName().equals(name)) return field;
        }
        return null;
    }

    static Field find(Object object, String name) {
        return object == null ? null : of(object.getClass()).named(name);
    }

    /** Follows a path of fields, and gives null where one is null or missing. */
    static Object read(Object object, String... path) {
        for (String name : path) object = get(find(object, name), object);
        return object;
    }

    static Object get(Field field, Object object) {
        try {
            return field == null ? null : field.get(object);
        } catch (IllegalAccessException impossible) {
            throw new IllegalStateException(impossible);
        }
    }

    /** The first of these fields that holds a number, or -1. */
    static long number(Object object, String... names) {
        for (String name : names) {
            Object value = read(object, name);
            if (value instanceof AtomicInteger) return ((AtomicInteger) value).get();
            if (value instanceof Integer || value instanceof Long) return ((Number) value).longValue();
        }
        return -1;
    }

    /** The first of these fields that holds an array of objects, or an empty one. */
    static Object[] array(Object object, String... names) {
        for (String name : names) {
            Object value = read(object, name);
            if (value instanceof Object[]) return (Object[]) value;
        }
        return new Object[0];
    }

    static String className(Object object) {
        return object == null ? "" : object.getClass().getName();
    }
}
