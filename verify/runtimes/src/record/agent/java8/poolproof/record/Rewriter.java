package poolproof.record;

import static poolproof.record.Opcodes.*;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import poolproof.record.ClassFile.Member;
import poolproof.record.Rules.Argument;
import poolproof.record.Rules.Rule;

/** Adds the hooks to one class. */
final class Rewriter {
    private static final String OBJECT = "Ljava/lang/Object;";

    private final ClassFile file;
    private final Recording recording;
    private int hook, box;

    private Rewriter(byte[] bytes, Recording recording) {
        file = new ClassFile(bytes);
        this.recording = recording;
    }

    /** The class with its hooks, or null if it needs none. */
    static byte[] rewrite(byte[] bytes, Recording recording) {
        Rewriter rewriter = new Rewriter(bytes, recording);
        String name = rewriter.file.name;
        boolean isWatched = !recording.trusts(name);
        if (isWatched) for (Code code : rewriter.file.methods) rewriter.watchConditions(code);
        for (Code code : rewriter.file.methods) {
            if (code.isBridge()) continue;
            if (isWatched) rewriter.watch(code);
            Rule rule = find(Rules.METHODS.get(name), code.name, code.descriptor);
            if (rule != null) rewriter.hookMethod(code, rule);
        }
        return rewriter.file.write();
    }

    private static Rule find(List<Rule> rules, String name, String descriptor) {
        for (Rule rule : rules == null ? Collections.<Rule>emptyList() : rules) {
            if (rule.matches(name, descriptor)) return rule;
        }
        return null;
    }

    private void hookMethod(Code code, Rule rule) {
        int flags = timed(code.descriptor);
        if (rule.entry != null) {
            call(argument(self(code.onEntry, code), code, rule.entryArgument), rule.entry, flags);
            if (rule.entryArgument == Argument.ALL) reloadLast(code);
        }
        for (int pc = 0; rule.exit != null && pc < code.length; pc = code.next(pc)) {
            int opcode = code.opcode(pc);
            if (opcode < IRETURN || opcode > RETURN) continue;
            Bytes out = code.before(pc);
            if (rule.exitArgument != Argument.RESULT) argument(self(out, code), code, rule.exitArgument);
            else if (opcode == RETURN) box(self(out, code).u1(BIPUSH).u1(1));
            else self(opcode == ARETURN ? out.u1(DUP) : box(out.u1(DUP)), code).u1(SWAP);
            call(out, rule.exit, flags);
        }
        if (rule.thrown != null) call(code.onThrow.u1(ACONST_NULL).u1(ACONST_NULL), rule.thrown, flags);
    }

    private static int timed(String descriptor) {
        return descriptor.contains("/TimeUnit;") || descriptor.contains("/Duration;") || descriptor.startsWith("(J") ? Hook.TIMED : 0;
    }

    /** A wait for a condition counts from the start of its method. */
    private void watchConditions(Code code) {
        for (Map.Entry<Integer, Member> call : code.calls().entrySet()) {
            if (!Rules.waitsForCondition(call.getValue())) continue;
            Guarded.add(file.name, code, block(code.onEntry, code, call.getKey(), describe(call.getValue(), ".") + "()"));
        }
    }

    /** Hooks the monitors and calls of a method that is not trusted. */
    private void watch(Code code) {
        Member field = null;
        boolean isStatic = false;
        for (int pc = 0; pc < code.length; pc = code.next(pc)) {
            int opcode = code.opcode(pc);
            Member member = opcode >= GETSTATIC && opcode <= INVOKEDYNAMIC ? file.member(code.operand(pc)) : null;
            if (opcode == MONITORENTER) {
                call(code.before(pc).u1(DUP).u1(ACONST_NULL), Event.ENTER_MONITOR, site(code, pc, field, isStatic));
            } else if (opcode == MONITOREXIT) {
                call(code.after(pc).u1(ACONST_NULL).u1(ACONST_NULL), Event.EXIT_MONITOR, 0);
            } else if (opcode == INVOKEDYNAMIC) {
                Member target = file.lambdaTarget(code.operand(pc));
                if (target != null) {
                    noteLambda(code, pc, member, target);
                    watchReference(code, pc, target);
                }
            } else if (opcode >= INVOKEVIRTUAL && opcode <= INVOKEINTERFACE) {
                watchCall(code, pc, member, field, isStatic);
            }
            // A lock is named after the field that it was just read from.
            if ((opcode == GETFIELD || opcode == GETSTATIC) && !member.descriptor.endsWith("/TimeUnit;")) {
                field = member;
                isStatic = opcode == GETSTATIC;
            } else if (!(opcode == DUP || opcode == ASTORE || opcode >= 75 && opcode <= 78 || opcode == LDC2_W || opcode == 9 || opcode == 10
                    || opcode == GETSTATIC || member != null && (member.name.equals("readLock") || member.name.equals("writeLock")))) {
                field = null;
            }
        }
        for (String callee : Guarded.calledBy(code, recording)) {
            call(code.onEntry.u1(ACONST_NULL).u1(ACONST_NULL), Event.MAY_CALL, Hook.site(Site.add(null, callee, false)));
        }
        for (Polling loop : Polling.in(code, recording)) {
            int site = Hook.site(Site.add(frame(code, loop.tests.get(0)), loop.checksFuture ? "a loop on isDone()" : "a loop that polls", false));
            for (int test : loop.tests) call(code.before(test).u1(ACONST_NULL).u1(ACONST_NULL), loop.checksFuture ? Event.BLOCK : Event.POLLING, site);
        }
        if (!code.isSynchronized()) return;
        self(code.onEntry, code).u1(ACONST_NULL);
        call(code.onEntry, Event.ENTER_MONITOR, Hook.site(Site.add(frame(code, 0), file.name, code.isStatic())));
        for (int pc = 0; pc < code.length; pc = code.next(pc)) {
            if (code.opcode(pc) < IRETURN || code.opcode(pc) > RETURN) continue;
            call(code.before(pc).u1(ACONST_NULL).u1(ACONST_NULL), Event.EXIT_MONITOR, 0);
        }
        call(code.onThrow.u1(ACONST_NULL).u1(ACONST_NULL), Event.EXIT_MONITOR, 0);
    }

    private void watchCall(Code code, int pc, Member callee, Member field, boolean isStatic) {
        if (Rules.blocks(callee)) {
            block(code.before(pc), code, pc, describe(callee, ".") + "()");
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
        int flags = site(code, pc, field, isStatic) | timed(callee.descriptor), receiver = code.spareLocal();
        // The receiver lies under the arguments, which wait in spare variables meanwhile.
        List<String> types = Code.parameters(callee.descriptor);
        Bytes out = code.before(pc);
        for (int i = types.size() - 1; i >= 0; i--) local(out, ISTORE, types.get(i), receiver + 1 + 2 * i);
        local(out.u1(DUP), ISTORE, OBJECT, receiver);
        if (rule.entry != null) call(out.u1(DUP).u1(ACONST_NULL), rule.entry, flags);
        for (int i = 0; i < types.size(); i++) local(out, ILOAD, types.get(i), receiver + 1 + 2 * i);
        if (rule.exit == null) return;
        out = rule.exitArgument == Argument.RESULT ? box(code.after(pc).u1(DUP)) : code.after(pc).u1(ACONST_NULL);
        call(local(out, ILOAD, OBJECT, receiver).u1(SWAP), rule.exit, flags);
    }

    /** A method reference is called from a class that cannot be rewritten, so it counts where it is made. */
    private void watchReference(Code code, int pc, Member target) {
        if (!recording.trusts(target.owner)) return;
        Rule rule = find(Rules.CALLS.get(""), target.name, target.descriptor);
        boolean waits = rule != null && (rule.entry == Event.LOCK || rule.entry == Event.JOIN_THREAD || rule.exit == Event.TRY_LOCK);
        if (waits || Rules.blocks(target) || Rules.waitsForCondition(target)) block(code.before(pc), code, pc, describe(target, "::"));
    }

    private static String describe(Member call, String separator) {
        return (call.name.equals("wait") ? "Object" : call.owner.substring(call.owner.lastIndexOf('.') + 1)) + separator + call.name;
    }

    private Site block(Bytes out, Code code, int pc, String call) {
        int site = Site.add(frame(code, pc), call, false);
        call(out.u1(ACONST_NULL).u1(ACONST_NULL), Event.BLOCK, Hook.site(site));
        return Site.numbered(site);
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

    private static Bytes self(Bytes out, Code code) {
        return code.isStatic() ? out.u1(ACONST_NULL) : local(out, ILOAD, OBJECT, 0);
    }

    private Bytes argument(Bytes out, Code code, Argument which) {
        List<String> types = Code.parameters(code.descriptor);
        if (which == Argument.ALL) {
            out.u1(BIPUSH).u1(types.size()).u1(ANEWARRAY).u2(file.addClass("java/lang/Object"));
            for (int i = 0; i < types.size(); i++) parameter(out.u1(DUP).u1(BIPUSH).u1(i), code, i).u1(AASTORE);
            return local(out.u1(DUP), ISTORE, OBJECT, code.spareLocal());
        }
        if (which == Argument.NOTHING || types.isEmpty()) return out.u1(ACONST_NULL);
        return parameter(out, code, which == Argument.FIRST ? 0 : types.size() - 1);
    }

    /** The hook may have replaced the last of all the arguments. */
    private void reloadLast(Code code) {
        List<String> types = Code.parameters(code.descriptor);
        int last = types.size() - 1;
        if (last < 0 || !types.get(last).startsWith("L")) return;
        String type = types.get(last);
        local(code.onEntry, ILOAD, OBJECT, code.spareLocal()).u1(BIPUSH).u1(last).u1(AALOAD);
        local(code.onEntry.u1(CHECKCAST).u2(file.addClass(type.substring(1, type.length() - 1))), ISTORE, type, slot(code, last));
    }

    private Bytes parameter(Bytes out, Code code, int index) {
        String type = Code.parameters(code.descriptor).get(index);
        if (type.length() > 1) return local(out, ILOAD, type, slot(code, index));
        return type.equals("I") ? box(local(out, ILOAD, type, slot(code, index))) : out.u1(ACONST_NULL);
    }

    private static int slot(Code code, int parameter) {
        int slot = code.isStatic() ? 0 : 1;
        for (String type : Code.parameters(code.descriptor).subList(0, parameter)) slot += type.equals("J") || type.equals("D") ? 2 : 1;
        return slot;
    }

    /** A load or store of any type, given the opcode for an int. */
    private static Bytes local(Bytes out, int opcode, String type, int slot) {
        return out.u1(WIDE).u1(opcode + (type.length() > 1 ? 4 : 1 + "JFD".indexOf(type))).u2(slot);
    }

    private Bytes box(Bytes out) {
        if (box == 0) box = file.addMethod("java/lang/Integer", "valueOf", "(I)Ljava/lang/Integer;");
        return out.u1(INVOKESTATIC).u2(box);
    }

    /** Calls {@link Hook#at} with the two objects on top of the stack. */
    private void call(Bytes out, Event event, int flags) {
        if (hook == 0) hook = file.addMethod("poolproof/record/Hook", "at", "(" + OBJECT + OBJECT + "I)V");
        out.u1(LDC_W).u2(file.addInteger(event.ordinal() | flags)).u1(INVOKESTATIC).u2(hook);
    }
}
