package poolproof.record;

import static poolproof.record.Opcodes.*;

import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import poolproof.record.ClassFile.Member;
import poolproof.record.Libraries.Scope;
import poolproof.record.Rewriter.Value;
import poolproof.record.Rules.Rule;

/** Decides where the hooks of one class go. {@link Rewriter} inserts them. */
final class Placement {
    private final ClassFile file;
    private final Recording recording;
    private final Scope scope;
    /** The class's own methods wait, as far as they have been read. */
    private boolean classWaits;

    private Placement(ClassFile file, Recording recording) {
        this.file = file;
        this.recording = recording;
        scope = recording.libraries.scope(file.name);
    }

    /** Loads the rules, and logs a gap for each class of the JDK that they need and that does not exist. */
    static void prepare(Recording recording) {
        for (Map.Entry<String, List<Rule>> rules : Rules.METHODS.entrySet()) Targets.checkExists(rules.getKey(), rules.getValue(), recording);
        mayHook(Object.class.getName(), recording);
    }

    /** Whether a class of this name is worth reading. */
    static boolean mayHook(String className, Recording recording) {
        recording.delays.loader = Thread.currentThread();
        Scope scope = recording.libraries.scope(className);
        return scope == Scope.FULL || scope == Scope.SERVER || Rules.METHODS.containsKey(className) || recording.libraries.rules.containsKey(className);
    }

    /** Adds all the hooks that the class needs. */
    static void place(ClassFile file, Recording recording) {
        new Placement(file, recording).place();
    }

    private void place() {
        List<Rule> rules = new ArrayList<>();
        if (Rules.METHODS.containsKey(file.name)) rules.addAll(Rules.METHODS.get(file.name));
        if (recording.libraries.rules.containsKey(file.name)) rules.addAll(recording.libraries.rules.get(file.name));
        Targets.check(file, rules, recording);
        Map<Code, Map<Integer, Member>> watched = new LinkedHashMap<>();
        for (Code code : file.methods) {
            if (code.isBridge()) continue;
            boolean isDescribed = false;
            for (Rule rule : rules) {
                if (!rule.matches(code.name, code.descriptor)) continue;
                if (rule.row == null) hookMethod(code, rule);
                else hookLibraryMethod(code, rule);
                isDescribed |= rule.row != null && rule.entry != Event.HOLD_LOCK;
            }
            // The table says all that there is to say about the method's own waits and locks.
            if (!isDescribed && (scope == Scope.FULL || scope == Scope.SERVER)) watched.put(code, code.calls());
        }
        for (Map.Entry<Code, Map<Integer, Member>> method : watched.entrySet()) watchWaits(method.getKey(), method.getValue());
        for (Map.Entry<Code, Map<Integer, Member>> method : watched.entrySet()) {
            watchSkippedWaits(method.getKey(), method.getValue());
            if (scope == Scope.FULL) watch(method.getKey());
        }
        if (scope == Scope.FULL) noteTaskQueue(watched);
    }

    /**
     * Logs a class that takes tasks and can put them in a queue, with its methods that take a task. Such a class may limit
     * how many tasks run at once, although a healthy run never reaches the limit.
     */
    private void noteTaskQueue(Map<Code, Map<Integer, Member>> methods) {
        StringBuilder frames = new StringBuilder();
        boolean queues = false;
        for (Map.Entry<Code, Map<Integer, Member>> method : methods.entrySet()) {
            Code code = method.getKey();
            if (!takesTask(code.descriptor) || code.isConstructor() || code.name.startsWith("lambda$")) continue;
            frames.append(frame(code, 0));
            for (Member call : method.getValue().values()) {
                boolean isQueue = call.owner.endsWith("Queue") || call.owner.endsWith("Deque") || call.owner.endsWith("LinkedList");
                queues |= isQueue && (call.name.startsWith("add") || call.name.startsWith("offer") || call.name.startsWith("put") || call.name.equals("push"));
            }
        }
        if (queues) recording.log.declare("task queue", "calls", frames);
    }

    private static boolean takesTask(String descriptor) {
        for (String type : new String[] {"Ljava/lang/Runnable;", "Ljava/util/concurrent/Callable;", "Ljava/util/function/Supplier;"}) {
            if (descriptor.lastIndexOf(type, descriptor.indexOf(')')) >= 0) return true;
        }
        return false;
    }

    private static Rule find(List<Rule> rules, String name, String descriptor) {
        for (Rule rule : rules == null ? Collections.<Rule>emptyList() : rules) {
            if (rule.matches(name, descriptor)) return rule;
        }
        return null;
    }

    private static void hookMethod(Code code, Rule rule) {
        Rewriter rewriter = new Rewriter(code);
        int flags = timed(code.descriptor), closes = rule.isCall ? Hook.CLOSES : 0;
        if (rule.entry != null) rewriter.atEntry(rule.entryValue, hook(rule.entry, flags | (rule.isCall ? Hook.OPENS : 0)));
        if (rule.exit != null) rewriter.atReturn(rule.exitValue, hook(rule.exit, flags | closes));
        else if (rule.isCall) atReturns(code, hook(Event.NOTHING, closes));
        if (rule.thrown != null || rule.isCall) rewriter.atThrow(hook(rule.thrown != null ? rule.thrown : Event.NOTHING, flags | closes));
    }

    private void hookLibraryMethod(Code code, Rule rule) {
        // A trusted wait needs no hook. It is enough that the method is not watched.
        if (rule.entry == Event.NOTHING) return;
        Rewriter rewriter = new Rewriter(code);
        if (rule.entry == Event.TEST) {
            rewriter.atEntry(Value.NOTHING, hook(Event.TEST, 0));
            atReturns(code, hook(Event.TEST_ENDS, 0));
            return;
        }
        int site = Site.add(frame(code, 0), rule.row.name, false);
        Site.numbered(site).row = rule.row;
        if (rule.entry == Event.WORKER) {
            for (Map.Entry<Integer, Member> call : code.calls().entrySet()) {
                if (!call.getValue().name.equals("run") || !call.getValue().descriptor.equals("()V") || code.opcode(call.getKey()) == INVOKESTATIC) continue;
                rewriter.beforeCall(call.getKey(), hook(Event.WORKER, 0));
                rewriter.after(call.getKey(), hook(Event.WORKER_RESTS, 0));
            }
            return;
        }
        boolean runs = rule.entry == Event.LIBRARY_RUN;
        boolean takesTask = runs || rule.entry == Event.LIBRARY_SUBMIT;
        Value value = takesTask ? taskArgument(code) : rule.row.argumentClass.isEmpty() ? Value.NOTHING : Value.FIRST;
        rewriter.atEntry(value, hook(rule.entry, Hook.site(site) | (runs ? 0 : Hook.OPENS)));
        int end = runs ? hook(Event.RAN, 0) : hook(Event.NOTHING, Hook.CLOSES);
        atReturns(code, end);
        rewriter.atThrow(rule.entry == Event.BORROW ? hook(Event.BORROW_FAILED, Hook.CLOSES) : end);
    }

    /** The first Runnable or Callable, or else the first argument. */
    private static Value taskArgument(Code code) {
        List<String> types = Code.parameters(code.descriptor);
        for (int i = 0; i < types.size(); i++) if (types.get(i).endsWith("/Runnable;") || types.get(i).endsWith("/Callable;")) return Value.argument(i);
        return Value.FIRST;
    }

    private static void atReturns(Code code, int hook) {
        for (int pc = 0; pc < code.length; pc = code.next(pc)) if (isReturn(code.opcode(pc))) new Rewriter(code).before(pc, hook);
    }

    private static int hook(Event event, int flags) {
        return event.ordinal() | flags;
    }

    private static int timed(String descriptor) {
        return descriptor.contains("/TimeUnit;") || descriptor.contains("/Duration;") || descriptor.startsWith("(J") ? Hook.TIMED : 0;
    }

    /** A method that may block on something that no rule follows counts as that wait, even in a run that skips the wait. */
    private void watchWaits(Code code, Map<Integer, Member> calls) {
        Rewriter rewriter = new Rewriter(code);
        int site = 0, latchFlags = -1;
        for (Map.Entry<Integer, Member> entry : calls.entrySet()) {
            int pc = entry.getKey();
            Member call = entry.getValue();
            boolean hasReceiver = code.opcode(pc) != INVOKESTATIC;
            if (site == 0 && Rules.waits(call)) site = Site.add(frame(code, pc), describe(call, ".") + "()", false);
            if (hasReceiver && Rules.isObjectWait(call)) {
                rewriter.beforeCall(pc, Value.FIRST, hook(Event.MONITOR_WAIT, 0));
                rewriter.after(pc, hook(Event.RESUMED, 0));
            } else if (hasReceiver && Rules.isNotify(call)) {
                rewriter.beforeCall(pc, hook(Event.NOTIFY, 0));
            } else if (call.name.equals("await")) {
                latchFlags = Math.max(latchFlags, timed(call.descriptor));
            } else if (call.name.equals("availableProcessors")) {
                recording.log.declare("processors", "name", file.name);
            }
        }
        for (Map.Entry<Integer, Member> entry : calls.entrySet()) {
            boolean asksCount = latchFlags >= 0 && entry.getValue().name.equals("getCount") && code.opcode(entry.getKey()) != INVOKESTATIC;
            if (asksCount) rewriter.beforeCall(entry.getKey(), hook(Event.AWAIT_IF_LATCH, latchFlags | Hook.OPENS | Hook.CLOSES));
        }
        if (site == 0) return;
        classWaits = true;
        Guarded.add(file.name, code, Site.numbered(site));
        if (code.isConstructor()) {
            rewriter.atEntry(Value.NOTHING, hook(Event.BLOCK, Hook.site(site)));
            return;
        }
        // The method may submit the task that it then waits for, so the wait is also recorded as the method returns.
        rewriter.atEntry(Value.NOTHING, hook(Event.WAITING_METHOD, Hook.site(site) | Hook.OPENS));
        atReturns(code, hook(Event.WAITING_METHOD_RETURNS, Hook.site(site) | Hook.CLOSES));
        rewriter.atThrow(hook(Event.NOTHING, Hook.CLOSES));
    }

    /** A healthy run may also skip the call to a method that waits, or never go round a loop that polls. */
    private void watchSkippedWaits(Code code, Map<Integer, Member> calls) {
        Rewriter rewriter = new Rewriter(code);
        for (String callee : Guarded.calledBy(code, calls.values(), classWaits, recording)) {
            int site = Hook.site(Site.add(null, callee, false));
            rewriter.atEntry(Value.NOTHING, hook(Event.MAY_CALL, site));
        }
        for (Polling loop : Polling.in(code, recording)) {
            int site = Hook.site(Site.add(frame(code, loop.tests.get(0)), loop.checksFuture ? "a loop on isDone()" : "a loop that polls", false));
            for (int test : loop.tests) rewriter.before(test, hook(loop.checksFuture ? Event.BLOCK : Event.POLLING, site));
        }
    }

    /** Hooks the monitors and calls of a method that is watched in full. */
    private void watch(Code code) {
        Rewriter rewriter = new Rewriter(code);
        Member field = null;
        boolean isStatic = false, followsCall = false;
        for (int pc = 0; pc < code.length; pc = code.next(pc)) {
            int opcode = code.opcode(pc);
            Member member = opcode >= GETSTATIC && opcode <= INVOKEDYNAMIC ? file.member(code.operand(pc)) : null;
            if (opcode == MONITORENTER) {
                rewriter.beforeWithTop(pc, hook(Event.ENTER_MONITOR, site(code, pc, field, isStatic)));
            } else if (opcode == MONITOREXIT) {
                rewriter.after(pc, hook(Event.EXIT_MONITOR, 0));
            } else if (opcode == INVOKEDYNAMIC) {
                Member target = file.lambdaTarget(code.operand(pc));
                if (target != null) {
                    noteLambda(code, pc, member, target);
                    watchReference(code, pc, target);
                }
            } else if (isCall(opcode)) {
                watchCall(code, pc, member, field, isStatic);
            } else if ((opcode == PUTFIELD || opcode == PUTSTATIC) && followsCall && holdsExecutor(member.descriptor)) {
                rewriter.beforeWithTop(pc, hook(Event.POOL_KEPT, Hook.site(Site.add(Stacks.frame(member.owner, member.name, "", 0), null, false))));
            }
            followsCall = isCall(opcode) || followsCall && opcode == CHECKCAST;
            // A lock is named after the field that it was just read from.
            if ((opcode == GETFIELD || opcode == GETSTATIC) && !member.descriptor.endsWith("/TimeUnit;")) {
                field = member;
                isStatic = opcode == GETSTATIC;
            } else if (!(opcode == DUP || opcode == ASTORE || opcode >= ASTORE_0 && opcode <= ASTORE_3 || opcode == LDC2_W || opcode == LCONST_0 || opcode == LCONST_1
                    || opcode == GETSTATIC || member != null && (member.name.equals("readLock") || member.name.equals("writeLock")))) {
                field = null;
            }
        }
        if (!code.isSynchronized()) return;
        rewriter.atEntry(Value.NOTHING, hook(Event.ENTER_MONITOR, Hook.site(Site.add(frame(code, 0), file.name, code.isStatic()))));
        atReturns(code, hook(Event.EXIT_MONITOR, 0));
        rewriter.atThrow(hook(Event.EXIT_MONITOR, 0));
    }

    private static boolean holdsExecutor(String type) {
        return type.startsWith("L") && (type.contains("Executor") || type.endsWith("Pool;"));
    }

    private void watchCall(Code code, int pc, Member callee, Member field, boolean isStatic) {
        int opcode = code.opcode(pc), next = code.next(pc);
        if (opcode == INVOKESTATIC || opcode == INVOKESPECIAL && !callee.name.equals("<init>")) return;
        Rule rule = find(Rules.CALLS.get(opcode == INVOKESPECIAL ? callee.owner : ""), callee.name, callee.descriptor);
        if (rule == null) return;
        if (opcode == INVOKESPECIAL) { // A new object is named after the field that it goes into.
            isStatic = code.opcode(next) == PUTSTATIC;
            field = isStatic || code.opcode(next) == PUTFIELD ? file.member(code.operand(next)) : null;
        }
        int flags = site(code, pc, field, isStatic) | timed(callee.descriptor);
        Rewriter rewriter = new Rewriter(code);
        if (rule.entry != null) rewriter.beforeCall(pc, hook(rule.entry, flags));
        if (rule.exit != null) rewriter.afterCall(pc, rule.exitValue, hook(rule.exit, flags));
    }

    /** A method reference is called from a class that cannot be rewritten, so it counts where it is made. */
    private void watchReference(Code code, int pc, Member target) {
        if (recording.watches(target.owner)) return;
        Rule rule = find(Rules.CALLS.get(""), target.name, target.descriptor);
        boolean waits = rule != null && (rule.entry == Event.LOCK || rule.entry == Event.JOIN_THREAD || rule.exit == Event.TRY_LOCK);
        if (waits || Rules.waits(target)) block(code, pc, describe(target, "::"));
    }

    private static String describe(Member call, String separator) {
        return (call.name.equals("wait") ? "Object" : call.owner.substring(call.owner.lastIndexOf('.') + 1)) + separator + call.name;
    }

    private void block(Code code, int pc, String call) {
        new Rewriter(code).before(pc, hook(Event.BLOCK, Hook.site(Site.add(frame(code, pc), call, false))));
    }

    /** Logs which method a task made here runs: a lambda's class has no name of its own. */
    private void noteLambda(Code code, int pc, Member site, Member target) {
        String type = site.descriptor;
        if (!type.endsWith("/Runnable;") && !type.endsWith("/Callable;") && !type.endsWith("/Supplier;")) return;
        List<Member> calls = new ArrayList<>(Collections.singleton(target));
        for (Code body : file.methods) {
            if (!body.name.equals(target.name) || !body.name.contains("lambda$")) continue;
            for (Member call : body.calls().values()) if (body.descriptor.endsWith("V") || !call.descriptor.endsWith("V")) calls.add(call);
        }
        StringBuilder frames = new StringBuilder();
        for (Member call : calls) frames.append(Stacks.frame(call.owner, call.name, "", 0));
        recording.log.declare("lambda", "stack", frame(code, pc), "calls", frames);
    }

    private String frame(Code code, int pc) {
        return Stacks.frame(file.name, code.name, file.sourceFile, code.line(pc));
    }

    private int site(Code code, int pc, Member field, boolean isStatic) {
        return Hook.site(Site.add(frame(code, pc), field == null ? null : field.owner + "." + field.name, field != null && isStatic));
    }
}
