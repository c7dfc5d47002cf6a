package poolproof.record;

import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.util.concurrent.Callable;
import java.util.concurrent.RunnableScheduledFuture;
import java.util.function.Supplier;
import poolproof.shared.Fields;

/** How to look through one class of task to the task that it wraps, as futures, adapters and decorators do. */
final class Body {
    private static final String COMPLETABLE = "java.util.concurrent.CompletableFuture$";
    private static final int MOST_WRAPPERS = 8;
    private static final ClassValue<Body> OF = new ClassValue<Body>() {
        @Override
        protected Body computeValue(Class<?> type) {
            return new Body(type);
        }
    };

    /** Whether it is part of the JDK's own workings rather than a task. */
    final boolean isInternal;
    private Field inner, completes;
    private Boolean isTrusted;

    private Body(Class<?> type) {
        String name = type.getName();
        boolean completable = name.startsWith(COMPLETABLE), isWorker = name.endsWith("ThreadPoolExecutor$Worker");
        isInternal = isWorker || name.startsWith("java.lang.VirtualThread") || completable && !name.startsWith(COMPLETABLE + "Async");
        if (isWorker || Stage.class.isAssignableFrom(type)) return;
        // The last field that fits is that of the class nearest to the task's own.
        for (Field field : Fields.all(type)) {
            Class<?> holds = field.getType();
            if (field.getDeclaringClass() == Thread.class || inner != null && inner.getDeclaringClass() == field.getDeclaringClass()) continue;
            boolean isTask = holds == Runnable.class || holds == Callable.class || holds == Supplier.class || holds == RunnableScheduledFuture.class
                    || completable && field.getName().equals("fn") || holds.getName().endsWith(".InterruptibleTask");
            if (isTask) inner = field;
        }
        if (completable) completes = Fields.named(type, "dep");
    }

    static Body of(Object task) {
        return OF.get(task.getClass());
    }

    /** The task inside this one, or null. */
    Object inner(Object task, int depth) {
        return inner == null || depth == MOST_WRAPPERS ? null : Fields.get(task, inner);
    }

    /** The CompletableFuture that this task completes, or null. */
    Object completes(Object task) {
        return completes == null ? null : Fields.get(task, completes);
    }

    /** A lambda counts as the class that it is written in. */
    static boolean isTrusted(Object function, Recording recording) {
        Body body = of(function);
        if (body.isTrusted == null) body.isTrusted = !recording.watches(function.getClass().getName());
        return body.isTrusted;
    }

    static Object innermost(Object task) {
        for (int depth = 0; ; depth++) {
            Object inner = of(task).inner(task, depth);
            if (inner == null) return task;
            task = inner;
        }
    }

    /** A class or a method, as a frame. */
    static String nameOf(Object body) {
        if (body instanceof Class) return Stacks.frame(((Class<?>) body).getName(), "", "", 0);
        return Stacks.frame(((Method) body).getDeclaringClass().getName(), ((Method) body).getName(), "", 0);
    }
}
