package poolproof.shared;

import java.lang.instrument.Instrumentation;
import java.lang.reflect.Method;
import java.util.Collections;
import java.util.HashMap;
import java.util.Map;
import java.util.Set;

/** Lets an agent read the JDK's private fields. Written with reflection, so that JDK 8 can load it. */
public final class Access {
    private Access() {}

    /** Opens packages of java.base to the classes that this class's loader defines. JDK 8 hides nothing. */
    public static void open(Instrumentation instrumentation, String... packages) throws ReflectiveOperationException {
        Method moduleOf;
        try {
            moduleOf = Class.class.getMethod("getModule");
        } catch (NoSuchMethodException jdk8) {
            return;
        }
        Map<String, Set<Object>> opens = new HashMap<>();
        for (String name : packages) opens.put(name, Collections.singleton(moduleOf.invoke(Access.class)));
        Instrumentation.class
                .getMethod("redefineModule", moduleOf.getReturnType(), Set.class, Map.class, Map.class, Set.class, Map.class)
                .invoke(instrumentation, moduleOf.invoke(Object.class), Collections.emptySet(), Collections.emptyMap(),
                        opens, Collections.emptySet(), Collections.emptyMap());
    }
}
