package poolproof.record;

import java.util.Collection;
import java.util.LinkedHashSet;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import poolproof.record.ClassFile.Member;

/**
 * The methods that wait for a condition. A healthy run may skip not only the wait but the call to such a method, as
 * in {@code if (free.isEmpty()) awaitFree()}, so the wait also counts for its caller.
 */
final class Guarded {
    private Guarded() {}

    /** A method of a class that is yet to be loaded is looked up later, if it has a name like these. */
    private static final String[] LIKELY = {"take", "await", "wait", "poll", "acquire", "borrow", "lease", "block"};
    private static final Map<String, Site> WAITS = new ConcurrentHashMap<>();

    static void add(String owner, Code method, Site wait) {
        WAITS.put(key(owner, method.name, method.descriptor), wait);
    }

    /** The keys of the methods that this one calls and that may wait. */
    static Set<String> calledBy(Code code, Collection<Member> calls, boolean classWaits, Recording recording) {
        Set<String> keys = new LinkedHashSet<>();
        for (Member call : calls) {
            // Only the class's own are sure to be known, whichever was loaded first.
            boolean isOwn = call.owner.equals(code.file.name);
            if (isOwn ? !classWaits : !isLikely(call.name) || !recording.watches(call.owner)) continue;
            String key = key(call.owner, call.name, call.descriptor);
            if (!isOwn || WAITS.containsKey(key)) keys.add(key);
        }
        return keys;
    }

    private static boolean isLikely(String name) {
        for (String verb : LIKELY) {
            if (name.startsWith(verb) && (name.length() == verb.length() || Character.isUpperCase(name.charAt(verb.length())))) return true;
        }
        return false;
    }

    static void mayCall(Actor actor, String key) {
        Site wait = WAITS.get(key);
        if (wait != null) Waits.block(actor, wait);
    }

    private static String key(String owner, String name, String descriptor) {
        return owner + "." + name + descriptor;
    }
}
