package poolproof.record;

import static poolproof.record.Opcodes.*;

import java.util.List;
import poolproof.record.ClassFile.Member;

/**
 * Inserts calls of {@code Hook.at(self, value, hook)} into one method. {@link HookPlacement} decides where they go.
 *
 * <p>Primitives arrive boxed, and a boolean, byte, char or short as the Integer that it is to the JVM. Hooks at one
 * place run in the order in which they were added. A hook that the verifier would reject causes an
 * {@link IllegalStateException}, so that the class is left as it was.
 */
final class Rewriter {
    /** The value that a hook is given in addition to {@code self}. */
    static final class Value {
        static final Value NOTHING = new Value(-1);
        /** What the method returns, or 1 if it returns nothing. */
        static final Value RESULT = new Value(-1);
        /** An array of all the arguments. At entry, the hook may replace the last one if that is an object. */
        static final Value ALL = new Value(-1);
        /** An argument, or null if the method has none. */
        static final Value FIRST = argument(0), LAST = new Value(-1);

        private final int index;

        private Value(int index) {
            this.index = index;
        }

        /** The argument with this index, counted from 0, or null if the method has fewer. */
        static Value argument(int index) {
            return new Value(index);
        }
    }

    private static final String OBJECT = "Ljava/lang/Object;";

    private final MethodCode code;
    private final ClassFile file;
    private final String hookClass;

    Rewriter(MethodCode code) {
        this(code, "poolproof/record/Hook");
    }

    /** Calls the methods of another class in place of {@link Hook}'s. */
    Rewriter(MethodCode code, String hookClass) {
        this.code = code;
        this.hookClass = hookClass;
        file = code.file;
    }

    /** Replaces an int argument, at the start of the method, by {@code filter(self, argument, hook)}. */
    void filterArgument(int index, int hook) {
        int filter = file.addMethod(hookClass, "filter", "(" + OBJECT + "II)I");
        ByteWriter out = local(selfAtEntry(), ILOAD, "I", slot(index)).u1(LDC_W).u2(file.addInteger(hook));
        local(out.u1(INVOKESTATIC).u2(filter), ISTORE, "I", slot(index));
    }

    /** Hooks the start of the method. {@code self} is null in a static method and in a constructor. */
    void atEntry(Value value, int hook) {
        ByteWriter out = selfAtEntry();
        arguments(out, value);
        if (value == Value.ALL) local(out.u1(DUP), ISTORE, OBJECT, spare(0));
        call(out, hook);
        List<String> types = MethodCode.parameters(code.descriptor);
        int last = types.size() - 1;
        if (value != Value.ALL || last < 0 || !types.get(last).startsWith("L")) return;
        String type = types.get(last);
        local(out, ILOAD, OBJECT, spare(0)).u1(SIPUSH).u2(last).u1(AALOAD);
        local(out.u1(CHECKCAST).u2(file.addClass(type.substring(1, type.length() - 1))), ISTORE, type, slot(last));
    }

    /** Hooks each return. {@code self} is null in a static method. */
    void atReturn(Value value, int hook) {
        if (!canPassAtReturn(value)) throw new IllegalStateException(code.name + " reuses a variable that a hook needs");
        for (int pc = 0; pc < code.length; pc = code.next(pc)) {
            if (!isReturn(code.opcode(pc))) continue;
            ByteWriter out = code.before(pc);
            if (value == Value.RESULT) self(result(out, code.descriptor)).u1(SWAP);
            else arguments(self(out), value);
            call(out, hook);
        }
    }

    /** Whether {@code this} and the arguments that {@code value} names are still in their variables at each return. */
    boolean canPassAtReturn(Value value) {
        List<String> types = MethodCode.parameters(code.descriptor);
        for (int i = 0; i < types.size(); i++) {
            if ((value == Value.ALL || i == index(value, types)) && !code.keeps(slot(i), types.get(i))) return false;
        }
        return code.isStatic() || code.keeps(0, OBJECT);
    }

    /** Hooks the exceptions that leave the method, with no objects. A constructor cannot have such a hook. */
    void atThrow(int hook) {
        if (code.isConstructor()) throw new IllegalStateException("no handler may cover the whole of a constructor");
        call(code.onThrow.u1(ACONST_NULL).u1(ACONST_NULL), hook);
    }

    /** Hooks an instruction, with no objects. */
    void before(int pc, int hook) {
        call(code.before(pc).u1(ACONST_NULL).u1(ACONST_NULL), hook);
    }

    /** Hooks the end of an instruction that the next one follows, with no objects. */
    void after(int pc, int hook) {
        call(code.after(pc).u1(ACONST_NULL).u1(ACONST_NULL), hook);
    }

    /** Hooks an instruction whose last operand is an initialised object, which becomes {@code self}. */
    void beforeWithTop(int pc, int hook) {
        call(code.before(pc).u1(DUP).u1(ACONST_NULL), hook);
    }

    /** Hooks a call of an instance method, but not of a constructor. Its receiver becomes {@code self}. */
    void beforeCall(int pc, int hook) {
        beforeCall(pc, Value.NOTHING, hook);
    }

    /** Like {@link #beforeCall(int, int)}, with one of the call's arguments as the value. */
    void beforeCall(int pc, Value value, int hook) {
        if (code.member(pc).name.equals("<init>")) throw new IllegalStateException("a hook cannot be given an uninitialised object");
        List<String> types = unloadArguments(pc);
        ByteWriter out = code.before(pc).u1(DUP);
        int index = index(value, types);
        if (index >= 0 && index < types.size()) box(local(out, ILOAD, types.get(index), spare(2 * index)), types.get(index));
        else out.u1(ACONST_NULL);
        call(out, hook);
        reloadArguments(out, types);
    }

    /** Hooks the return from a call of an instance method or a constructor. Its receiver becomes {@code self}. */
    void afterCall(int pc, Value value, int hook) {
        List<String> types = unloadArguments(pc);
        int receiver = spare(2 * types.size());
        reloadArguments(local(code.before(pc).u1(DUP), ISTORE, OBJECT, receiver), types);
        ByteWriter out = code.after(pc);
        if (value == Value.RESULT) result(out, code.member(pc).descriptor);
        else out.u1(ACONST_NULL);
        call(local(out, ILOAD, OBJECT, receiver).u1(SWAP), hook);
    }

    /** Moves a call's arguments to spare variables, two for each, so that its receiver is on top. Returns their types. */
    private List<String> unloadArguments(int pc) {
        if (!isCall(code.opcode(pc)) || code.opcode(pc) == INVOKESTATIC) throw new IllegalStateException("the instruction has no receiver");
        List<String> types = MethodCode.parameters(code.member(pc).descriptor);
        for (int i = types.size() - 1; i >= 0; i--) local(code.before(pc), ISTORE, types.get(i), spare(2 * i));
        return types;
    }

    private void reloadArguments(ByteWriter out, List<String> types) {
        for (int i = 0; i < types.size(); i++) local(out, ILOAD, types.get(i), spare(2 * i));
    }

    /** Returns a local variable that the method does not use, with room for a long. */
    private int spare(int index) {
        code.addedLocals = Math.max(code.addedLocals, index + 2);
        return code.spareLocal() + index;
    }

    private ByteWriter selfAtEntry() {
        return code.isConstructor() ? code.onEntry.u1(ACONST_NULL) : self(code.onEntry);
    }

    private ByteWriter self(ByteWriter out) {
        return out.u1(code.isStatic() ? ACONST_NULL : ALOAD_0);
    }

    /** Pushes a boxed copy of the result that is on top of the stack. */
    private ByteWriter result(ByteWriter out, String descriptor) {
        String type = MethodCode.result(descriptor);
        return type.equals("V") ? box(out.u1(ICONST_1), "I") : box(out.u1(MethodCode.slots(type) == 2 ? DUP2 : DUP), type);
    }

    private void arguments(ByteWriter out, Value value) {
        List<String> types = MethodCode.parameters(code.descriptor);
        int index = index(value, types);
        if (value == Value.ALL) {
            out.u1(SIPUSH).u2(types.size()).u1(ANEWARRAY).u2(file.addClass("java/lang/Object"));
            for (int i = 0; i < types.size(); i++) argument(out.u1(DUP).u1(SIPUSH).u2(i), types, i).u1(AASTORE);
        } else if (index >= 0 && index < types.size()) {
            argument(out, types, index);
        } else {
            out.u1(ACONST_NULL);
        }
    }

    private static int index(Value value, List<String> types) {
        return value == Value.LAST ? types.size() - 1 : value.index;
    }

    private ByteWriter argument(ByteWriter out, List<String> types, int index) {
        return box(local(out, ILOAD, types.get(index), slot(index)), types.get(index));
    }

    private int slot(int parameter) {
        int slot = code.isStatic() ? 0 : 1;
        for (String type : MethodCode.parameters(code.descriptor).subList(0, parameter)) slot += MethodCode.slots(type);
        return slot;
    }

    /** Writes a load or store of any type, given the opcode for an int. */
    private static ByteWriter local(ByteWriter out, int opcode, String type, int slot) {
        int typed = opcode + typeOffset(type);
        return slot > 0xff ? out.u1(WIDE).u1(typed).u2(slot) : out.u1(typed).u1(slot);
    }

    private ByteWriter box(ByteWriter out, String type) {
        if (type.length() > 1) return out;
        int kind = typeOffset(type);
        String box = "java/lang/" + new String[] {"Integer", "Long", "Float", "Double"}[kind];
        return out.u1(INVOKESTATIC).u2(file.addMethod(box, "valueOf", "(" + "IJFD".charAt(kind) + ")L" + box + ";"));
    }

    /** Calls {@link Hook#at} with the two objects on top of the stack. */
    private void call(ByteWriter out, int hook) {
        int at = file.addMethod(hookClass, "at", "(" + OBJECT + OBJECT + "I)V");
        out.u1(LDC_W).u2(file.addInteger(hook)).u1(INVOKESTATIC).u2(at);
    }
}
