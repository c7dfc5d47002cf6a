import java.util.*;

/**
 * A careless hook. It calls the application's methods in each way that Overridable.java must report, and also uses the
 * application's objects in harmless ways.
 */
public final class Careless {
    private static final Map<Object, String> NAMES = new HashMap<>();
    private static final Map<Object, String> BY_IDENTITY = new IdentityHashMap<>();
    private static final List<Object> KEPT = new ArrayList<>();

    public static void at(Object self, Object arguments) {
        iterates(((Object[]) arguments)[0]);
        NAMES.put(self, Thread.currentThread().getState().name());
        BY_IDENTITY.put(self, self.getClass().getName() + Thread.currentThread().getName());
        KEPT.add(self);
    }

    private static void iterates(Object futures) {
        ((Iterable<?>) futures).iterator();
    }

    static String printsLater() {
        return new StringBuilder().append(KEPT.get(0)).toString();
    }
}
