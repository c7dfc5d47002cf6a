package poolproof.record;

import java.util.LinkedHashSet;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import poolproof.record.ClassFile.Member;

/**
 * The methods that wait for a condition. A healthy run may skip the call to such a method, as in
 * {@code if (free.isEmpty()) awaitFree()}, so the wait is also recorded for the method's callers.
 */
final class WaitingMethods {
    private WaitingMethods() {}

    /**
     * A callee in another class may not be loaded yet. If its name begins with one of these words, it is looked up at run
     * time.
     */
    private static final String[] WAITING_VERBS = {"take", "await", "wait", "poll", "acquire", "borrow", "lease", "block"};
    private static final Map<String, HookSite> WAITS = new ConcurrentHashMap<>();

    static void add(String owner, MethodCode method, HookSite wait) {
        WAITS.put(key(owner, method.name, method.descriptor), wait);
    }

    /** Returns the keys of the methods that {@code code} calls and that may wait. */
    static Set<String> calledBy(MethodCode code, boolean classWaits, Recording recording) {
        Set<String> keys = new LinkedHashSet<>();
        for (int pc : code.calls()) {
            Member call = code.member(pc);
            // Only the class's own methods are sure to be known by now, whatever the order in which classes are loaded.
            boolean isOwn = call.owner.equals(code.file.name);
            if (isOwn ? !classWaits : !soundsLikeWait(call.name) || !recording.watches(call.owner)) continue;
            String key = key(call.owner, call.name, call.descriptor);
            if (!isOwn || WAITS.containsKey(key)) keys.add(key);
        }
        return keys;
    }

    private static boolean soundsLikeWait(String name) {
        for (String verb : WAITING_VERBS) {
            if (name.charAt(0) == verb.charAt(0) && name.startsWith(verb) && (name.length() == verb.length() || Character.isUpperCase(name.charAt(verb.length())))) return true;
        }
        return false;
    }

    static void mayCall(ThreadState state, String key) {
        HookSite wait = WAITS.get(key);
        if (wait != null) Waits.block(state, wait);
    }

    private static String key(String owner, String name, String descriptor) {
        return owner + "." + name + descriptor;
    }
}
