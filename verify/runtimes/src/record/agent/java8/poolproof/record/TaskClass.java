package poolproof.record;

import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.util.concurrent.Callable;
import java.util.concurrent.RunnableScheduledFuture;
import java.util.function.Supplier;
import poolproof.shared.Fields;

/**
 * Describes one class of task. Futures, adapters and decorators wrap another task, and this class knows the field that
 * holds it.
 */
final class TaskClass {
    private static final String COMPLETABLE = "java.util.concurrent.CompletableFuture$";
    private static final int MOST_WRAPPERS = 8;
    private static final ClassValue<TaskClass> OF = new ClassValue<TaskClass>() {
        @Override
        protected TaskClass computeValue(Class<?> type) {
            return new TaskClass(type);
        }
    };

    /** Whether objects of the class are part of the JDK's own machinery, rather than tasks. */
    final boolean isInternal;
    private Field inner, completes;
    private Boolean isTrusted;

    private TaskClass(Class<?> type) {
        String name = type.getName();
        boolean completable = name.startsWith(COMPLETABLE), isWorker = name.endsWith("ThreadPoolExecutor$Worker");
        isInternal = isWorker || name.startsWith("java.lang.VirtualThread") || completable && !name.startsWith(COMPLETABLE + "Async");
        if (isWorker || StageWrapper.class.isAssignableFrom(type)) return;
        // Superclasses come first, so a field of a subclass replaces a field of its superclass.
        for (Field field : Fields.all(type)) {
            Class<?> holds = field.getType();
            if (field.getDeclaringClass() == Thread.class || inner != null && inner.getDeclaringClass() == field.getDeclaringClass()) continue;
            boolean isTask = holds == Runnable.class || holds == Callable.class || holds == Supplier.class || holds == RunnableScheduledFuture.class
                    || completable && field.getName().equals("fn") || holds.getName().endsWith(".InterruptibleTask");
            if (isTask) inner = field;
        }
        if (completable) completes = Fields.named(type, "dep");
    }

    static TaskClass of(Object task) {
        return OF.get(task.getClass());
    }

    /** Returns the task that {@code task} wraps, or null. {@code depth} counts the wrappers so far, to stop at a cycle. */
    Object inner(Object task, int depth) {
        return inner == null || depth == MOST_WRAPPERS ? null : Fields.get(task, inner);
    }

    /** Returns the CompletableFuture that the task completes, or null. */
    Object completes(Object task) {
        return completes == null ? null : Fields.get(task, completes);
    }

    /**
     * Whether the object's class is outside the code that is watched in full. A lambda belongs to the class that contains
     * it.
     */
    static boolean isTrusted(Object function, Recording recording) {
        TaskClass body = of(function);
        if (body.isTrusted == null) body.isTrusted = !recording.watches(function.getClass().getName());
        return body.isTrusted;
    }

    /** Returns the task's body, which is the task without any of its wrappers. */
    static Object innermost(ThreadState state, Object task) {
        for (int depth = 0; ; depth++) {
            Object inner = state.classOf(task).inner(task, depth);
            if (inner == null) return task;
            task = inner;
        }
    }

    /** Formats a Class or a Method as a frame. */
    static String nameOf(Object body) {
        if (body instanceof Class) return Stacks.frame(((Class<?>) body).getName(), "", "", 0);
        return Stacks.frame(((Method) body).getDeclaringClass().getName(), ((Method) body).getName(), "", 0);
    }
}
