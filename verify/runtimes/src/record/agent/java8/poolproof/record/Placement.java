package poolproof.record;

import static poolproof.record.Opcodes.*;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import poolproof.record.ClassFile.Member;
import poolproof.record.Rewriter.Value;
import poolproof.record.Rules.Argument;
import poolproof.record.Rules.Rule;

/** Decides where the hooks of one class go. {@link Rewriter} inserts them. */
final class Placement {
    private final ClassFile file;
    private final Recording recording;

    private Placement(ClassFile file, Recording recording) {
        this.file = file;
        this.recording = recording;
    }

    /** Whether a class of this name is worth reading. */
    static boolean mayHook(String className, Recording recording) {
        return Rules.METHODS.containsKey(className) || !recording.trusts(className);
    }

    /** Adds all the hooks that the class needs. */
    static void place(ClassFile file, Recording recording) {
        Placement placement = new Placement(file, recording);
        List<Rule> rules = Rules.METHODS.get(file.name);
        boolean isWatched = !recording.trusts(file.name);
        if (isWatched) for (Code code : file.methods) placement.watchConditions(code);
        for (Code code : file.methods) {
            if (code.isBridge()) continue;
            if (isWatched) placement.watch(code);
            Rule rule = find(rules, code.name, code.descriptor);
            if (rule != null) hookMethod(code, rule);
        }
    }

    private static Rule find(List<Rule> rules, String name, String descriptor) {
        for (Rule rule : rules == null ? Collections.<Rule>emptyList() : rules) {
            if (rule.matches(name, descriptor)) return rule;
        }
        return null;
    }

    private static void hookMethod(Code code, Rule rule) {
        Rewriter rewriter = new Rewriter(code);
        int flags = timed(code.descriptor);
        if (rule.entry != null) rewriter.atEntry(value(rule.entryArgument), hook(rule.entry, flags));
        if (rule.exit != null) rewriter.atReturn(value(rule.exitArgument), hook(rule.exit, flags));
        if (rule.thrown != null) rewriter.atThrow(hook(rule.thrown, flags));
    }

    private static Value value(Argument argument) {
        return new Value[] {Value.NOTHING, Value.FIRST, Value.LAST, Value.ALL, Value.RESULT}[argument.ordinal()];
    }

    private static int hook(Event event, int flags) {
        return event.ordinal() | flags;
    }

    private static int timed(String descriptor) {
        return descriptor.contains("/TimeUnit;") || descriptor.contains("/Duration;") || descriptor.startsWith("(J") ? Hook.TIMED : 0;
    }

    /** A wait for a condition counts from the start of its method. */
    private void watchConditions(Code code) {
        for (Map.Entry<Integer, Member> call : code.calls().entrySet()) {
            if (!Rules.waitsForCondition(call.getValue())) continue;
            int site = Site.add(frame(code, call.getKey()), describe(call.getValue(), ".") + "()", false);
            new Rewriter(code).atEntry(Value.NOTHING, hook(Event.BLOCK, Hook.site(site)));
            Guarded.add(file.name, code, Site.numbered(site));
        }
    }

    /** Hooks the monitors and calls of a method that is not trusted. */
    private void watch(Code code) {
        Rewriter rewriter = new Rewriter(code);
        Member field = null;
        boolean isStatic = false;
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
        for (String callee : Guarded.calledBy(code, recording)) {
            rewriter.atEntry(Value.NOTHING, hook(Event.MAY_CALL, Hook.site(Site.add(null, callee, false))));
        }
        for (Polling loop : Polling.in(code, recording)) {
            int site = Hook.site(Site.add(frame(code, loop.tests.get(0)), loop.checksFuture ? "a loop on isDone()" : "a loop that polls", false));
            for (int test : loop.tests) rewriter.before(test, hook(loop.checksFuture ? Event.BLOCK : Event.POLLING, site));
        }
        if (!code.isSynchronized()) return;
        rewriter.atEntry(Value.NOTHING, hook(Event.ENTER_MONITOR, Hook.site(Site.add(frame(code, 0), file.name, code.isStatic()))));
        for (int pc = 0; pc < code.length; pc = code.next(pc)) {
            if (isReturn(code.opcode(pc))) rewriter.before(pc, hook(Event.EXIT_MONITOR, 0));
        }
        rewriter.atThrow(hook(Event.EXIT_MONITOR, 0));
    }

    private void watchCall(Code code, int pc, Member callee, Member field, boolean isStatic) {
        if (Rules.blocks(callee)) {
            block(code, pc, describe(callee, ".") + "()");
            return;
        }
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
        if (rule.exit != null) rewriter.afterCall(pc, value(rule.exitArgument), hook(rule.exit, flags));
    }

    /** A method reference is called from a class that cannot be rewritten, so it counts where it is made. */
    private void watchReference(Code code, int pc, Member target) {
        if (!recording.trusts(target.owner)) return;
        Rule rule = find(Rules.CALLS.get(""), target.name, target.descriptor);
        boolean waits = rule != null && (rule.entry == Event.LOCK || rule.entry == Event.JOIN_THREAD || rule.exit == Event.TRY_LOCK);
        if (waits || Rules.blocks(target) || Rules.waitsForCondition(target)) block(code, pc, describe(target, "::"));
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
