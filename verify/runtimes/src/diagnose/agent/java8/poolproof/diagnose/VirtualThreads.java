package poolproof.diagnose;

import java.lang.reflect.Method;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.Iterator;
import java.util.List;
import java.util.stream.Stream;
import poolproof.shared.Fields;

/** Finds the virtual threads that are on no carrier, which a thread dump leaves out. */
final class VirtualThreads {
    private static final int MOST = 20_000;

    private VirtualThreads() {}

    static boolean isVirtual(Object thread) {
        return Fields.className(thread).equals("java.lang.VirtualThread");
    }

    /** Thread containers are internal to the JDK, so the application has written none of the methods called here. */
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
            for (Iterator<?> all = iterate(threads, container); all.hasNext() && found.size() < MOST; ) {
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
