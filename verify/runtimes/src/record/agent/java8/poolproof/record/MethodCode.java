package poolproof.record;

import static poolproof.record.Opcodes.*;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** A method's instructions (JVMS 4.7.3), and the branch-free instructions that {@link Rewriter} adds between them. */
final class MethodCode {
    private static final int ACC_STATIC = 0x8, ACC_SYNCHRONIZED = 0x20, ACC_BRIDGE = 0x40;
    private static final int MOST_BYTES = 0xffff;

    final ClassFile file;
    final String name, descriptor;
    /** Where the Code attribute's body begins in the file, and where its instructions do. */
    final int start, instructions;
    /** The length of the instructions in bytes. */
    final int length;
    /** The additions, by the offset of the instruction that they run before or after. */
    final Map<Integer, ByteWriter> before = new HashMap<>(), after = new HashMap<>();
    /** The additions that run when the method begins, and when an exception leaves the method. */
    final ByteWriter onEntry = new ByteWriter(), onThrow = new ByteWriter();
    /** How many local variables the additions use, from {@link #spareLocal} on. */
    int addedLocals;
    private final int access;
    /** The results of {@link #scan}. The offsets are null until that method has run. */
    private int[] calls, backwardJumps;
    private boolean hasMonitorsOrLambdas;

    MethodCode(ClassFile file, int access, String name, String descriptor, int start) {
        this.file = file;
        this.access = access;
        this.name = name;
        this.descriptor = descriptor;
        this.start = start;
        instructions = start + 8;
        length = file.u4(start + 4);
        if (length <= 0 || length > MOST_BYTES) throw new IllegalArgumentException("a method has " + length + " bytes of code");
    }

    boolean isStatic() {
        return (access & ACC_STATIC) != 0;
    }

    boolean isSynchronized() {
        return (access & ACC_SYNCHRONIZED) != 0;
    }

    boolean isBridge() {
        return (access & ACC_BRIDGE) != 0;
    }

    boolean isConstructor() {
        return name.equals("<init>");
    }

    boolean isChanged() {
        return onEntry.size() + onThrow.size() + before.size() + after.size() > 0;
    }

    int maxStack() {
        return file.u2(start);
    }

    /** The first local variable that the method does not use. */
    int spareLocal() {
        return file.u2(start + 2);
    }

    int opcode(int pc) {
        return file.u1(instructions + pc);
    }

    /** The 16 bits after the opcode. */
    int operand(int pc) {
        return file.u2(instructions + pc + 1);
    }

    /** The offset of the following instruction, or {@link #length} after the last. */
    int next(int pc) {
        int next = pc + Opcodes.LENGTHS[file.bytes[instructions + pc] & 0xff];
        return next > pc && next <= length ? next : nextAfterVariableLength(pc);
    }

    private int nextAfterVariableLength(int pc) {
        int opcode = opcode(pc);
        long next = pc;
        if (opcode == WIDE) {
            next = pc + (opcode(pc + 1) == IINC ? 6 : 4);
        } else if (isSwitch(opcode)) {
            // The default is followed by the lowest and highest key and the jumps, or by a count of pairs and the pairs.
            int table = switchTable(pc);
            long second = file.u4(table + 4);
            next = table - instructions + (opcode == TABLESWITCH ? 12 + 4 * (file.u4(table + 8) - second + 1) : 8 + 8 * second);
        }
        if (next <= pc || next > length) throw new IllegalArgumentException("an instruction ends outside its method");
        return (int) next;
    }

    /** Where in the file a switch's table begins, after the padding that aligns it to four bytes. */
    int switchTable(int pc) {
        return instructions + (pc + 4 & ~3);
    }

    /** The offsets of the instructions that call a named method. */
    int[] calls() {
        if (calls == null) scan();
        return calls;
    }

    /** The offsets of the short jumps that go backwards, each of which closes a loop. */
    int[] backwardJumps() {
        if (calls == null) scan();
        return backwardJumps;
    }

    /** Whether the method has a {@code monitorenter}, a {@code monitorexit} or an {@code invokedynamic}. */
    boolean hasMonitorsOrLambdas() {
        if (calls == null) scan();
        return hasMonitorsOrLambdas;
    }

    /** Most methods need no hook, and this is the only pass over their instructions. */
    private void scan() {
        // Each of these instructions takes at least three bytes.
        int[] offsets = new int[length / 3];
        int callCount = 0, firstJump = offsets.length;
        for (int pc = 0, next; pc < length; pc = next) {
            next = next(pc);
            int opcode = opcode(pc);
            if (opcode < IFEQ) continue;
            if (isCall(opcode)) offsets[callCount++] = pc;
            else if (isShortJump(opcode) && (short) operand(pc) <= 0) offsets[--firstJump] = pc;
            else hasMonitorsOrLambdas |= opcode == MONITORENTER || opcode == MONITOREXIT || opcode == INVOKEDYNAMIC;
        }
        calls = Arrays.copyOf(offsets, callCount);
        backwardJumps = Arrays.copyOfRange(offsets, firstJump, offsets.length);
        Arrays.sort(backwardJumps);
    }

    /** The field or method that an instruction names. */
    ClassFile.Member member(int pc) {
        return file.member(operand(pc));
    }

    /** Where the table of exception handlers begins in the file. */
    int handlers() {
        return instructions + length;
    }

    /** Where the table of the code's own attributes begins in the file. */
    int attributes() {
        return handlers() + 2 + 8 * file.u2(handlers());
    }

    /** The source line of an instruction, or 0. */
    int line(int pc) {
        int table = file.attribute(attributes(), "LineNumberTable"), line = 0, nearest = -1;
        for (int row = 0; table > 0 && row < file.u2(table); row++) {
            int from = file.u2(table + 2 + 4 * row);
            if (from > pc || from <= nearest) continue;
            nearest = from;
            line = file.u2(table + 4 + 4 * row);
        }
        return line;
    }

    /**
     * Whether a parameter can be loaded as its declared type anywhere in the method. Optimisers may reuse a parameter's
     * slot.
     */
    boolean keeps(int slot, String type) {
        for (int pc = 0; pc < length; pc = next(pc)) {
            boolean isWide = opcode(pc) == WIDE;
            int store = opcode(isWide ? pc + 1 : pc), stored;
            if (store >= ISTORE && store <= ASTORE) {
                stored = isWide ? operand(pc + 1) : opcode(pc + 1);
            } else if (store >= ISTORE_0 && store <= ASTORE_3) {
                stored = (store - ISTORE_0) % 4;
                store = ISTORE + (store - ISTORE_0) / 4;
            } else {
                continue;
            }
            boolean overlaps = stored < slot + slots(type) && slot < stored + (store == LSTORE || store == DSTORE ? 2 : 1);
            if (overlaps && (stored != slot || store != ISTORE + typeOffset(type))) return false;
        }
        return new StackMap(this).alwaysHas(slot);
    }

    ByteWriter before(int pc) {
        if (!before.containsKey(pc)) before.put(pc, new ByteWriter());
        return before.get(pc);
    }

    ByteWriter after(int pc) {
        if (!after.containsKey(pc)) after.put(pc, new ByteWriter());
        return after.get(pc);
    }

    /** The descriptor of each parameter. */
    static List<String> parameters(String descriptor) {
        List<String> types = new ArrayList<>();
        for (int from = 1, to = 1; descriptor.charAt(from) != ')'; from = to) {
            while (descriptor.charAt(to) == '[') to++;
            to = 1 + (descriptor.charAt(to) == 'L' ? descriptor.indexOf(';', to) : to);
            types.add(descriptor.substring(from, to));
        }
        return types;
    }

    /** The descriptor of the result. */
    static String result(String descriptor) {
        int parametersEnd = 1;
        for (String type : parameters(descriptor)) parametersEnd += type.length();
        return descriptor.substring(parametersEnd + 1);
    }

    /** How many local variables, or slots of the operand stack, a value of this type takes. */
    static int slots(String type) {
        return type.equals("J") || type.equals("D") ? 2 : 1;
    }
}
