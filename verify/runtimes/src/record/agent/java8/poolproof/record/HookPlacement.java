package poolproof.record;

import static poolproof.record.Opcodes.*;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import poolproof.record.ClassFile.Member;
import poolproof.record.Libraries.Scope;
import poolproof.record.Rewriter.Value;
import poolproof.record.HookRules.Rule;

/** Decides where the hooks of one class go. {@link Rewriter} inserts them. */
final class HookPlacement {
    private static final String[] TASK_TYPES = {"Ljava/lang/Runnable;", "Ljava/util/concurrent/Callable;", "Ljava/util/function/Supplier;"};

    private final ClassFile file;
    private final Recording recording;
    private final Scope scope;
    /** Whether any method of the class that has been examined so far waits for a condition. */
    private boolean classWaits;

    private HookPlacement(ClassFile file, Recording recording) {
        this.file = file;
        this.recording = recording;
        scope = recording.libraries.scope(file.name);
    }

    /** Whether a class of this name may need hooks, and must therefore be read. */
    static boolean mayHook(String className, Recording recording) {
        recording.delays.loader = Thread.currentThread();
        Scope scope = recording.libraries.scope(className);
        return scope == Scope.FULL || scope == Scope.SERVER || HookRules.METHODS.containsKey(className) || recording.libraries.rules.containsKey(className);
    }

    /** Adds all the hooks that a class needs. {@code isLoaded} says whether the JVM would have to redefine the class. */
    static void place(ClassFile file, Recording recording, boolean isLoaded) {
        new HookPlacement(file, recording).place(isLoaded);
    }

    private void place(boolean isLoaded) {
        List<Rule> rules = new ArrayList<>();
        if (HookRules.METHODS.containsKey(file.name)) rules.addAll(HookRules.METHODS.get(file.name));
        if (recording.libraries.rules.containsKey(file.name)) rules.addAll(recording.libraries.rules.get(file.name));
        for (Rule rule : rules) checkExists(rule);
        List<MethodCode> watched = new ArrayList<>();
        for (MethodCode code : file.methods) {
            if (code.isBridge()) continue;
            boolean isDescribed = false;
            for (Rule rule : rules) {
                if (!rule.matches(code.name, code.descriptor)) continue;
                if (rule.row == null) hookMethod(code, rule);
                else hookLibraryMethod(code, rule);
                isDescribed |= rule.row != null && rule.entry != Event.HOLD_LOCK;
            }
            // A row in the table of libraries replaces whatever the method's own waits and locks would report.
            if (!isDescribed && (scope == Scope.FULL || scope == Scope.SERVER)) watched.add(code);
        }
        for (MethodCode code : watched) watchWaits(code);
        for (MethodCode code : watched) {
            watchSkippedWaits(code);
            if (scope != Scope.FULL) continue;
            if (mayNeedInstructionHooks(code)) watchInstructions(code);
            if (code.isSynchronized()) watchSynchronized(code);
        }
        if (scope != Scope.FULL) return;
        noteTaskQueue(watched);
        // These hooks only save time, which is no reason to redefine a class.
        if (!isLoaded || file.isChanged()) for (MethodCode code : watched) markCallsToFutures(code);
    }

    /** Logs a gap if the class has none of a rule's methods, as happens when a new version renames one. */
    private void checkExists(Rule rule) {
        if (rule.isOptional) return;
        for (MethodCode code : file.methods) if (rule.matches(code.name, code.descriptor)) return;
        recording.gap("this version of " + file.name + " has no method " + rule.describe() + ", so its events are missing");
    }

    /**
     * Logs a class that takes tasks and can put them in a queue, with its methods that take a task. Such a class may limit
     * how many tasks run at once, although a healthy run never reaches the limit.
     */
    private void noteTaskQueue(List<MethodCode> methods) {
        StringBuilder frames = new StringBuilder();
        boolean queues = false;
        for (MethodCode code : methods) {
            if (!takesTask(code.descriptor) || code.isConstructor() || code.name.startsWith("lambda$")) continue;
            frames.append(frame(code, 0));
            for (int pc : code.calls()) queues |= addsToQueue(code.member(pc));
        }
        if (queues) recording.log.declare("task queue", "calls", frames);
    }

    private static boolean takesTask(String descriptor) {
        int end = descriptor.indexOf(')');
        for (String type : TASK_TYPES) if (end > type.length() && descriptor.lastIndexOf(type, end) >= 0) return true;
        return false;
    }

    private static boolean addsToQueue(Member call) {
        boolean isQueue = call.owner.endsWith("Queue") || call.owner.endsWith("Deque") || call.owner.endsWith("LinkedList");
        return isQueue && (call.name.startsWith("add") || call.name.startsWith("offer") || call.name.startsWith("put") || call.name.equals("push"));
    }

    private static Rule find(List<Rule> rules, String name, String descriptor) {
        for (int i = 0; rules != null && i < rules.size(); i++) if (rules.get(i).matches(name, descriptor)) return rules.get(i);
        return null;
    }

    private static void hookMethod(MethodCode code, Rule rule) {
        Rewriter rewriter = new Rewriter(code);
        int flags = timed(code.descriptor), closes = rule.isCall ? Hook.CLOSES : 0;
        if (rule.entry != Event.NONE) rewriter.atEntry(rule.entryValue, hook(rule.entry, flags | (rule.isCall ? Hook.OPENS : 0)));
        if (rule.exit != Event.NONE) rewriter.atReturn(rule.exitValue, hook(rule.exit, flags | closes));
        else if (rule.isCall) atReturns(code, hook(Event.NOTHING, closes));
        if (rule.thrown != Event.NONE || rule.isCall) rewriter.atThrow(hook(rule.thrown != Event.NONE ? rule.thrown : Event.NOTHING, flags | closes));
    }

    private void hookLibraryMethod(MethodCode code, Rule rule) {
        // A trusted wait needs no hook. Its row only keeps the method from being watched.
        if (rule.entry == Event.NOTHING) return;
        Rewriter rewriter = new Rewriter(code);
        if (rule.entry == Event.TEST) {
            rewriter.atEntry(Value.NOTHING, hook(Event.TEST, 0));
            atReturns(code, hook(Event.TEST_ENDS, 0));
            return;
        }
        int site = HookSite.add(frame(code, 0), rule.row.name, false);
        HookSite.numbered(site).row = rule.row;
        if (rule.entry == Event.WORKER) {
            for (int pc : code.calls()) {
                Member call = code.member(pc);
                if (!call.name.equals("run") || !call.descriptor.equals("()V") || code.opcode(pc) == INVOKESTATIC) continue;
                rewriter.beforeCall(pc, hook(Event.WORKER, 0));
                rewriter.after(pc, hook(Event.WORKER_IDLES, 0));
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

    /** Returns the first argument that is a Runnable or a Callable, or else the first argument. */
    private static Value taskArgument(MethodCode code) {
        List<String> types = MethodCode.parameters(code.descriptor);
        for (int i = 0; i < types.size(); i++) if (types.get(i).endsWith("/Runnable;") || types.get(i).endsWith("/Callable;")) return Value.argument(i);
        return Value.FIRST;
    }

    private static void atReturns(MethodCode code, int hook) {
        for (int pc = 0; pc < code.length; pc = code.next(pc)) if (isReturn(code.opcode(pc))) new Rewriter(code).before(pc, hook);
    }

    private static int hook(int event, int flags) {
        return event | flags;
    }

    private static int timed(String descriptor) {
        return descriptor.contains("/TimeUnit;") || descriptor.contains("/Duration;") || descriptor.startsWith("(J") ? Hook.TIMED : 0;
    }

    /**
     * If a method may block on something that no rule follows, any call of the method counts as that wait, even if the wait
     * is skipped.
     */
    private void watchWaits(MethodCode code) {
        Rewriter rewriter = new Rewriter(code);
        int site = 0, latchFlags = -1;
        for (int pc : code.calls()) {
            Member call = code.member(pc);
            boolean hasReceiver = code.opcode(pc) != INVOKESTATIC;
            if (site == 0 && (HookRules.waits(call) || HookRules.waitsForPermit(code, call))) site = HookSite.add(frame(code, pc), describe(call, ".") + "()", false);
            if (hasReceiver && HookRules.isObjectWait(call)) {
                rewriter.beforeCall(pc, Value.FIRST, hook(Event.MONITOR_WAIT, 0));
                rewriter.after(pc, hook(Event.RESUMED, 0));
            } else if (hasReceiver && HookRules.isNotify(call)) {
                rewriter.beforeCall(pc, hook(Event.NOTIFY, 0));
            } else if (call.name.equals("await")) {
                latchFlags = Math.max(latchFlags, timed(call.descriptor));
            } else if (call.name.equals("availableProcessors")) {
                recording.log.declare("processors", "name", file.name);
            }
        }
        if (latchFlags >= 0) {
            for (int pc : code.calls()) {
                boolean asksCount = code.member(pc).name.equals("getCount") && code.opcode(pc) != INVOKESTATIC;
                if (asksCount) rewriter.beforeCall(pc, hook(Event.AWAIT_IF_LATCH, latchFlags | Hook.OPENS | Hook.CLOSES));
            }
        }
        if (site == 0) return;
        classWaits = true;
        WaitingMethods.add(file.name, code, HookSite.numbered(site));
        if (code.isConstructor()) {
            rewriter.atEntry(Value.NOTHING, hook(Event.BLOCK, Hook.site(site)));
            return;
        }
        // The method may submit the task that it then waits for, so the wait is also recorded as the method returns.
        rewriter.atEntry(Value.NOTHING, hook(Event.WAITING_METHOD, Hook.site(site) | Hook.OPENS));
        atReturns(code, hook(Event.WAITING_METHOD_RETURNS, Hook.site(site) | Hook.CLOSES));
        rewriter.atThrow(hook(Event.NOTHING, Hook.CLOSES));
    }

    /** Hooks the waits that a healthy run may not reach at all: calls to methods that wait, and polling loops. */
    private void watchSkippedWaits(MethodCode code) {
        Rewriter rewriter = new Rewriter(code);
        for (String callee : WaitingMethods.calledBy(code, classWaits, recording)) {
            int site = Hook.site(HookSite.add(null, callee, false));
            rewriter.atEntry(Value.NOTHING, hook(Event.MAY_CALL, site));
        }
        for (PollingLoop loop : PollingLoop.in(code, recording)) {
            int site = Hook.site(HookSite.add(frame(code, loop.tests.get(0)), loop.checksFuture ? "a loop on isDone()" : "a loop that polls", false));
            for (int test : loop.tests) rewriter.before(test, hook(loop.checksFuture ? Event.BLOCK : Event.POLLING, site));
        }
    }

    /** A quick test, which spares most methods the pass of {@link #watchInstructions}. */
    private boolean mayNeedInstructionHooks(MethodCode code) {
        if (code.hasMonitorsOrLambdas()) return true;
        for (int pc : code.calls()) if (ruleForCall(code, pc) != null || storeOfExecutor(code, pc) >= 0) return true;
        return false;
    }

    /** Hooks the monitors, lambdas and calls of a method that is watched in full. */
    private void watchInstructions(MethodCode code) {
        Rewriter rewriter = new Rewriter(code);
        Member field = null;
        boolean isStatic = false;
        for (int pc = 0; pc < code.length; pc = code.next(pc)) {
            int opcode = code.opcode(pc);
            Member member = opcode >= GETSTATIC && opcode <= INVOKEDYNAMIC ? code.member(pc) : null;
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
                int store = storeOfExecutor(code, pc);
                if (store >= 0) {
                    String fieldName = Stacks.frame(code.member(store).owner, code.member(store).name, "", 0);
                    rewriter.beforeWithTop(store, hook(Event.POOL_STORED, Hook.site(HookSite.add(fieldName, null, false))));
                }
            }
            // A lock is named after the field that it was just read from.
            if ((opcode == GETFIELD || opcode == GETSTATIC) && !member.descriptor.endsWith("/TimeUnit;")) {
                field = member;
                isStatic = opcode == GETSTATIC;
            } else if (!(opcode == DUP || opcode == ASTORE || opcode >= ASTORE_0 && opcode <= ASTORE_3 || opcode == LDC2_W || opcode == LCONST_0 || opcode == LCONST_1
                    || opcode == GETSTATIC || member != null && (member.name.equals("readLock") || member.name.equals("writeLock")))) {
                field = null;
            }
        }
    }

    private void watchSynchronized(MethodCode code) {
        Rewriter rewriter = new Rewriter(code);
        rewriter.atEntry(Value.NOTHING, hook(Event.ENTER_MONITOR, Hook.site(HookSite.add(frame(code, 0), file.name, code.isStatic()))));
        atReturns(code, hook(Event.EXIT_MONITOR, 0));
        rewriter.atThrow(hook(Event.EXIT_MONITOR, 0));
    }

    private void markCallsToFutures(MethodCode code) {
        for (int pc : code.calls()) {
            if (!HookRules.mayWaitForFuture(code.member(pc)) || code.opcode(pc) == INVOKESTATIC) continue;
            new Rewriter(code).beforeCall(pc, hook(Event.CALLS_FUTURE, Hook.site(HookSite.add(frame(code, pc), Waits.FOREIGN_FUTURE, false))));
        }
    }

    /** Returns the offset of the instruction that stores a call's result in a field of an executor's type, or -1. */
    private static int storeOfExecutor(MethodCode code, int call) {
        int pc = code.next(call);
        while (pc < code.length && code.opcode(pc) == CHECKCAST) pc = code.next(pc);
        if (pc == code.length || code.opcode(pc) != PUTFIELD && code.opcode(pc) != PUTSTATIC) return -1;
        String type = code.member(pc).descriptor;
        return type.startsWith("L") && (type.contains("Executor") || type.endsWith("Pool;")) ? pc : -1;
    }

    private static Rule ruleForCall(MethodCode code, int pc) {
        int opcode = code.opcode(pc);
        Member callee = code.member(pc);
        if (opcode == INVOKESTATIC || opcode == INVOKESPECIAL && !callee.name.equals("<init>")) return null;
        return find(HookRules.CALLS.get(opcode == INVOKESPECIAL ? callee.owner : ""), callee.name, callee.descriptor);
    }

    private void watchCall(MethodCode code, int pc, Member callee, Member field, boolean isStatic) {
        Rule rule = ruleForCall(code, pc);
        if (rule == null) return;
        int opcode = code.opcode(pc), next = code.next(pc);
        if (opcode == INVOKESPECIAL) { // A new object is named after the field that it is stored in.
            isStatic = code.opcode(next) == PUTSTATIC;
            field = isStatic || code.opcode(next) == PUTFIELD ? code.member(next) : null;
        }
        int flags = site(code, pc, field, isStatic) | timed(callee.descriptor);
        Rewriter rewriter = new Rewriter(code);
        if (rule.entry != Event.NONE) rewriter.beforeCall(pc, hook(rule.entry, flags));
        if (rule.exit != Event.NONE) rewriter.afterCall(pc, rule.exitValue, hook(rule.exit, flags));
    }

    /**
     * A method reference is called from a class that cannot be rewritten, so its wait is recorded where the reference is
     * created.
     */
    private void watchReference(MethodCode code, int pc, Member target) {
        if (recording.watches(target.owner)) return;
        Rule rule = find(HookRules.CALLS.get(""), target.name, target.descriptor);
        boolean waits = rule != null && (rule.entry == Event.LOCK || rule.entry == Event.JOIN_THREAD || rule.exit == Event.TRY_LOCK);
        if (waits || HookRules.waits(target)) block(code, pc, describe(target, "::"));
    }

    private static String describe(Member call, String separator) {
        return (call.name.equals("wait") ? "Object" : call.owner.substring(call.owner.lastIndexOf('.') + 1)) + separator + call.name;
    }

    private void block(MethodCode code, int pc, String call) {
        new Rewriter(code).before(pc, hook(Event.BLOCK, Hook.site(HookSite.add(frame(code, pc), call, false))));
    }

    /** Logs the methods that a lambda calls, if the lambda may be a task. A lambda's class has no useful name of its own. */
    private void noteLambda(MethodCode code, int pc, Member site, Member target) {
        String type = site.descriptor;
        if (!type.endsWith("/Runnable;") && !type.endsWith("/Callable;") && !type.endsWith("/Supplier;")) return;
        List<Member> calls = new ArrayList<>(Collections.singleton(target));
        for (MethodCode body : file.methods) {
            if (!body.name.equals(target.name) || !body.name.contains("lambda$")) continue;
            for (int call : body.calls()) if (body.descriptor.endsWith("V") || !body.member(call).descriptor.endsWith("V")) calls.add(body.member(call));
        }
        StringBuilder frames = new StringBuilder();
        for (Member call : calls) frames.append(Stacks.frame(call.owner, call.name, "", 0));
        recording.log.declare("lambda", "stack", frame(code, pc), "calls", frames);
    }

    private String frame(MethodCode code, int pc) {
        return Stacks.frame(file.name, code.name, file.sourceFile, code.line(pc));
    }

    private int site(MethodCode code, int pc, Member field, boolean isStatic) {
        return Hook.site(HookSite.add(frame(code, pc), field == null ? null : field.owner + "." + field.name, field != null && isStatic));
    }
}
