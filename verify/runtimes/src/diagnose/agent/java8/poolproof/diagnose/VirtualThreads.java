package poolproof.diagnose;

import java.lang.reflect.Method;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.Iterator;
import java.util.List;
import java.util.stream.Stream;
import poolproof.shared.Fields;

/** Finds the unmounted virtual threads, which a thread dump omits. */
final class VirtualThreads {
    private static final int MAX_THREADS = 20_000;

    private VirtualThreads() {}

    static boolean isVirtual(Object thread) {
        return Fields.className(thread).equals("java.lang.VirtualThread");
    }

    /**
     * Lists the unmounted virtual threads. Thread containers are internal to the JDK, so this calls no application
     * code.
     */
    static List<Thread> unmounted() throws ReflectiveOperationException {
        List<Thread> found = new ArrayList<>();
        Method root;
        try {
            root = Class.forName("jdk.internal.vm.ThreadContainers", false, null).getMethod("root");
        } catch (ClassNotFoundException before19) {
            return found;
        }
        Method threads = Fields.open(root.getReturnType().getMethod("threads"));
        Method children = Fields.open(root.getReturnType().getMethod("children"));
        Deque<Object> containers = new ArrayDeque<>();
        for (Object container = Fields.open(root).invoke(null); container != null; container = containers.poll()) {
            for (Iterator<?> all = iterate(threads, container); all.hasNext() && found.size() < MAX_THREADS; ) {
                Object thread = all.next();
                if (isVirtual(thread) && Fields.get(thread, "carrierThread") == null) found.add((Thread) thread);
            }
            for (Iterator<?> all = iterate(children, container); all.hasNext(); ) containers.add(all.next());
        }
        return found;
    }

    private static Iterator<?> iterate(Method method, Object container) throws ReflectiveOperationException {
        return ((Stream<?>) method.invoke(container)).iterator();
    }
}
