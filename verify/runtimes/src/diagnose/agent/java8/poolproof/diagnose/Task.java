package poolproof.diagnose;

import java.lang.reflect.Field;
import java.util.ArrayList;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.Future;
import java.util.function.Supplier;
import poolproof.shared.Fields;

/** The fields through which a task's class refers to other tasks and to futures. */
final class Task {
    private static final Map<Class<?>, Task> KNOWN = new IdentityHashMap<>();

    /** The fields that hold code to run. */
    final List<Field> code = new ArrayList<>();
    /** The fields that hold a future. */
    final List<Field> futures = new ArrayList<>();

    private Task(Class<?> type) {
        for (Field field : Fields.all(type)) {
            Class<?> held = field.getType();
            if (held == Runnable.class || held == Callable.class || held == Supplier.class) code.add(field);
            else if (Future.class.isAssignableFrom(held) || held == CompletionStage.class) futures.add(field);
        }
    }

    static Task of(Class<?> type) {
        Task task = KNOWN.get(type);
        if (task == null) KNOWN.put(type, task = new Task(type));
        return task;
    }
}
