package poolproof.record;

import static poolproof.record.Opcodes.*;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** A method's instructions, and the runs of instructions without branches that are to go between them. */
final class Code {
    /** The length of each instruction, by opcode, but for the switches and {@code wide}. */
    private static final String LENGTHS = "1111111111111111" + "2323322222111111" + "1111111111111111"
            + "1111112222211111" + "1111111111111111" + "1111111111111111" + "1111111111111111" + "1111111111111111"
            + "1111311111111111" + "1111111113333333" + "3333333332001111" + "1133333335532311" + "3311043355";

    final ClassFile file;
    final String name, descriptor;
    /** Where the Code attribute's body begins in the file, and where its instructions do. */
    final int start, instructions;
    final int length;
    final Map<Integer, Bytes> before = new HashMap<>(), after = new HashMap<>();
    /** What runs first, and what runs when an exception leaves the method. */
    final Bytes onEntry = new Bytes(), onThrow = new Bytes();
    private final int access;

    Code(ClassFile file, int access, String name, String descriptor, int start) {
        this.file = file;
        this.access = access;
        this.name = name;
        this.descriptor = descriptor;
        this.start = start;
        instructions = start + 8;
        length = file.u4(start + 4);
    }

    boolean isStatic() {
        return (access & 0x8) != 0;
    }

    boolean isSynchronized() {
        return (access & 0x20) != 0;
    }

    boolean isBridge() {
        return (access & 0x40) != 0;
    }

    boolean isChanged() {
        return onEntry.size() + onThrow.size() + before.size() + after.size() > 0;
    }

    /** The first local variable that the method does not use. */
    int spareLocal() {
        return file.u2(start + 2);
    }

    int opcode(int pc) {
        return file.u1(instructions + pc);
    }

    int operand(int pc) {
        return file.u2(instructions + pc + 1);
    }

    int next(int pc) {
        int opcode = opcode(pc), table = instructions + (pc + 4 & ~3);
        if (opcode == WIDE) return pc + (opcode(pc + 1) == IINC ? 6 : 4);
        if (opcode == TABLESWITCH) return table - instructions + 16 + 4 * (file.u4(table + 8) - file.u4(table + 4));
        if (opcode == LOOKUPSWITCH) return table - instructions + 8 + 8 * file.u4(table + 4);
        return pc + LENGTHS.charAt(opcode) - '0';
    }

    /** The methods that it calls, by the place of each call. */
    Map<Integer, ClassFile.Member> calls() {
        Map<Integer, ClassFile.Member> calls = new LinkedHashMap<>();
        for (int pc = 0; pc < length; pc = next(pc)) {
            if (opcode(pc) >= INVOKEVIRTUAL && opcode(pc) <= INVOKEINTERFACE) calls.put(pc, file.member(operand(pc)));
        }
        return calls;
    }

    int handlers() {
        return instructions + length;
    }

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

    Bytes before(int pc) {
        if (!before.containsKey(pc)) before.put(pc, new Bytes());
        return before.get(pc);
    }

    Bytes after(int pc) {
        if (!after.containsKey(pc)) after.put(pc, new Bytes());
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
}
