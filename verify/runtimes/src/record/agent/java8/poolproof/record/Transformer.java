package poolproof.record;

import java.lang.instrument.ClassFileTransformer;
import java.lang.instrument.Instrumentation;
import java.security.ProtectionDomain;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/**
 * Hooks each class as it is loaded, and redefines the loaded classes that need a hook.
 *
 * <p>To redefine a class, the JVM rebuilds the class file, and some JDKs leave attributes out of that file. The class then
 * lacks those attributes permanently, even if no agent changed it. Each class is therefore first read in a redefinition
 * that is made to fail. The class is really redefined only if it needs a hook and would lose nothing.
 */
final class Transformer implements ClassFileTransformer {
    /** How many classes are redefined at once. The JVM pauses for each batch. */
    private static final int BATCH = 200;
    /** The attributes that reflection shows and that some JDKs drop, each with a description for the user. */
    private static final String[][] FRAGILE = {{"MethodParameters", "parameter names"}, {"RuntimeVisibleTypeAnnotations", "type annotations"}};
    private static final byte[] NOT_A_CLASS_FILE = {0};

    private final Instrumentation instrumentation;
    private final Recording recording;
    private final Set<String> hooked = ConcurrentHashMap.newKeySet();
    private volatile boolean isHooking = true;

    /** The thread that redefines classes. No other thread uses the fields below. */
    private volatile Thread redefiner;
    /** The class whose redefinition is meant to fail, and the class file that the JVM offered for it. */
    private Class<?> reading;
    private byte[] read;
    /** For each class in the current batch, the original class file and the class file with hooks. */
    private final Map<Class<?>, byte[][]> prepared = new IdentityHashMap<>();

    Transformer(Instrumentation instrumentation, Recording recording) {
        this.instrumentation = instrumentation;
        this.recording = recording;
    }

    /** Hooks the classes that are already loaded, and every class that is loaded from now on. */
    void install() throws ClassNotFoundException {
        // The JVM does not show a transformer the classes that it loads itself, so the agent's own classes are loaded
        // first.
        Class.forName(Hook.class.getName());
        HookPlacement.mayHook(Object.class.getName(), recording);
        instrumentation.addTransformer(this, true);
        redefineLoadedClasses();
    }

    /** Removes all the hooks. */
    void uninstall() {
        isHooking = false;
        redefineLoadedClasses();
        instrumentation.removeTransformer(this);
    }

    private void redefineLoadedClasses() {
        redefiner = Thread.currentThread();
        Map<Class<?>, Boolean> seen = new IdentityHashMap<>();
        // The transformer is not shown the classes that it loads itself. The second round finds those.
        for (int round = 0; round < 2; round++) {
            for (Class<?> type : instrumentation.getAllLoadedClasses()) {
                if (seen.put(type, true) == null && isCandidate(type, round)) prepare(type);
                if (prepared.size() == BATCH) redefinePrepared();
            }
            redefinePrepared();
        }
        redefiner = null;
    }

    private boolean isCandidate(Class<?> type, int round) {
        String name = type.getName();
        if (type.isArray() || name.indexOf('/') >= 0 || !instrumentation.isModifiableClass(type)) return false;
        if (!isHooking) return hooked.contains(name);
        return HookPlacement.mayHook(name, recording) && (round == 0 || !hooked.contains(name));
    }

    /** Adds a loaded class to the batch, unless it needs no change or would be damaged. */
    private void prepare(Class<?> type) {
        byte[] original = classFileOf(type);
        if (original == null) return;
        try {
            ClassFile file = new ClassFile(original);
            byte[] rewritten = isHooking ? withHooks(file, type.getClassLoader(), true) : original;
            if (rewritten == null) return;
            for (String[] attribute : FRAGILE) {
                if (!file.hasLost(attribute[0])) continue;
                if (isHooking) recording.gap(file.name + " was left unwatched, because this JDK would erase its " + attribute[1] + "; record from the start of the JVM instead");
                return;
            }
            prepared.put(type, new byte[][] {original, rewritten});
        } catch (Throwable error) {
            cannotWatch(type.getName(), error);
        }
    }

    /**
     * Returns the class file that a redefinition would start from, or null if the JVM offers none. The class is not
     * changed.
     */
    private byte[] classFileOf(Class<?> type) {
        reading = type;
        read = null;
        try {
            instrumentation.retransformClasses(type);
        } catch (LinkageError | InternalError expected) {
            // The JVM rejected NOT_A_CLASS_FILE, or else the class failed to link or to initialise, and so cannot run.
        } catch (Throwable error) {
            if (read == null) cannotWatch(type.getName(), error);
        }
        reading = null;
        return read;
    }

    private void redefinePrepared() {
        if (!prepared.isEmpty()) redefine(new ArrayList<>(prepared.keySet()));
        prepared.clear();
    }

    private void redefine(List<Class<?>> classes) {
        try {
            instrumentation.retransformClasses(classes.toArray(new Class<?>[0]));
        } catch (Throwable error) {
            if (classes.size() > 1) {
                redefine(classes.subList(0, classes.size() / 2));
                redefine(classes.subList(classes.size() / 2, classes.size()));
            } else if (!(error instanceof NoClassDefFoundError)) {
                cannotWatch(classes.get(0).getName(), error);
            }
        }
    }

    @Override
    public byte[] transform(ClassLoader loader, String internalName, Class<?> loaded, ProtectionDomain domain, byte[] bytes) {
        // A class that is first loaded in the middle of a redefinition also comes with the redefined class as `loaded`.
        boolean isOurRedefinition = loaded != null && Thread.currentThread() == redefiner
                && loader == loaded.getClassLoader() && loaded.getName().replace('.', '/').equals(internalName);
        if (isOurRedefinition && loaded == reading) {
            read = bytes;
            return NOT_A_CLASS_FILE;
        }
        if (!isHooking) return null;
        String name = "a class";
        try {
            // A class loader may define a class without naming it.
            name = internalName == null ? new ClassFile(bytes).name : internalName.replace('/', '.');
            if (!HookPlacement.mayHook(name, recording) || internalName == null && name.contains("$$Lambda")) return null;
            byte[][] known = isOurRedefinition ? prepared.get(loaded) : null;
            byte[] rewritten = known != null && Arrays.equals(known[0], bytes) ? known[1] : withHooks(new ClassFile(bytes), loader, loaded != null);
            if (rewritten != null) hooked.add(name);
            return rewritten;
        } catch (Throwable error) {
            cannotWatch(name, error);
            return null;
        }
    }

    /** Returns the class file with its hooks, or null if the class needs none or cannot have them. */
    private byte[] withHooks(ClassFile file, ClassLoader loader, boolean isLoaded) {
        HookPlacement.place(file, recording, isLoaded);
        byte[] rewritten = file.write();
        if (rewritten == null || seesHook(loader)) return rewritten;
        recording.gap("the classes of a " + loader.getClass().getName() + " could not be watched: it hides the agent");
        return null;
    }

    /** Whether a loader can find {@link Hook}. If it cannot, the hooks would throw in the application's own code. */
    static boolean seesHook(ClassLoader loader) {
        try {
            return Class.forName(Hook.class.getName(), false, loader) == Hook.class;
        } catch (ClassNotFoundException hidden) {
            return false;
        }
    }

    private void cannotWatch(String className, Throwable error) {
        recording.gap(className + " could not be watched: " + describe(error));
    }

    /**
     * Describes an error. Only the JDK's own errors are asked for their message, because other classes may override that
     * method.
     */
    static String describe(Throwable error) {
        return error.getClass().getClassLoader() == null ? error.toString() : error.getClass().getName();
    }
}
