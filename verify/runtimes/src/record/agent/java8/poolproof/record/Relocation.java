package poolproof.record;

import static poolproof.record.Opcodes.*;

/** Writes a method with the instructions that were added to it, and corrects every offset that those instructions displace. */
final class Relocation {
    /** The most slots of the operand stack that an addition uses. */
    private static final int ADDED_STACK = 6;
    private static final int HANDLER_LENGTH = 8, LINE_LENGTH = 4, VARIABLE_LENGTH = 10, ANY_EXCEPTION = 0;

    private final MethodCode code;
    private final ClassFile file;
    /**
     * Three new offsets for each old offset: where a jump to the instruction lands, where the instruction itself is, and
     * where the previous instruction ends.
     */
    private final int[] target, exact, end;

    Relocation(MethodCode code) {
        this.code = code;
        file = code.file;
        target = new int[code.length + 1];
        exact = target.clone();
        end = target.clone();
        int at = code.onEntry.size();
        for (int pc = 0; pc < code.length; pc = code.next(pc)) {
            target[pc] = at;
            exact[pc] = at += size(code.before.get(pc));
            at += code.next(pc) - pc + (isSwitch(code.opcode(pc)) ? pc % 4 - at % 4 : 0);
            // A hook after a monitorexit must stay outside the handler that retries the monitorexit, or the JIT compiler
            // rejects the method.
            end[code.next(pc)] = at;
            at += size(code.after.get(pc));
        }
        target[code.length] = at;
    }

    private static int size(ByteWriter addition) {
        return addition == null ? 0 : addition.size();
    }

    private boolean catches() {
        return code.onThrow.size() > 0;
    }

    /** Returns the body of the new Code attribute. */
    ByteWriter write() {
        ByteWriter body = new ByteWriter().add(code.onEntry);
        for (int pc = 0; pc < code.length; pc = code.next(pc)) {
            instruction(body.add(code.before.get(pc)), pc);
            body.add(code.after.get(pc));
        }
        if (catches()) body.add(code.onThrow).u1(ATHROW);
        ByteWriter out = new ByteWriter().u2(code.maxStack() + ADDED_STACK).u2(code.spareLocal() + code.addedLocals);
        // The length has 32 bits, but only 16 may be used.
        out.u2(0).u2(body.size()).add(body).u2(file.u2(code.handlers()) + (catches() ? 1 : 0));
        for (int at = code.handlers() + 2; at < code.attributes(); at += HANDLER_LENGTH) {
            out.u2(target[file.u2(at)]).u2(end[file.u2(at + 2)]).u2(target[file.u2(at + 4)]).u2(file.u2(at + 6));
        }
        if (catches()) out.u2(target[0]).u2(target[code.length]).u2(target[code.length]).u2(ANY_EXCEPTION);
        return attributes(out);
    }

    private void instruction(ByteWriter out, int pc) {
        int opcode = code.opcode(pc), at = code.instructions + pc, next = code.instructions + code.next(pc);
        if (isShortJump(opcode)) {
            int jump = jump(pc, (short) code.operand(pc));
            if (jump != (short) jump) throw new IllegalStateException("a jump would outgrow its format");
            out.u1(opcode).u2(jump & 0xffff);
        } else if (opcode == GOTO_W || opcode == JSR_W) {
            out.u1(opcode).u4(jump(pc, file.u4(at + 1)));
        } else if (isSwitch(opcode)) {
            for (out.u1(opcode); out.size() % 4 != 0; ) out.u1(0);
            int table = code.switchTable(pc);
            for (int word = 0; table + 4 * word < next; word++) {
                boolean jumps = word == 0 || word > 2 && (opcode == TABLESWITCH || word % 2 == 1);
                int value = file.u4(table + 4 * word);
                out.u4(jumps ? jump(pc, value) : value);
            }
        } else {
            out.copy(file.bytes, at, next);
        }
    }

    private int jump(int pc, int offset) {
        return target[pc + offset] - exact[pc];
    }

    /** Moves an offset from a table of lines or variables. The JVM accepts an offset inside an instruction, which cannot be moved. */
    private int boundary(int offset) {
        if (offset > 0 && target[offset] == 0) throw new IllegalArgumentException("its debugging information points inside an instruction");
        return target[offset];
    }

    /** Copies the stack map frames, line numbers and variable names. The JVM ignores all other attributes of code. */
    private ByteWriter attributes(ByteWriter out) {
        ByteWriter kept = new ByteWriter();
        int count = 0, at = code.attributes() + 2;
        for (int left = file.u2(code.attributes()); left > 0; left--, at = file.pastAttribute(at)) {
            String name = file.text(file.u2(at));
            boolean lines = name.equals("LineNumberTable");
            if (!lines && !name.equals("LocalVariableTable") && !name.equals("LocalVariableTypeTable")) continue;
            ByteWriter table = new ByteWriter().u2(file.u2(at + 6));
            for (int row = at + 8; row < file.pastAttribute(at); row += lines ? LINE_LENGTH : VARIABLE_LENGTH) {
                int from = file.u2(row), moved = from == 0 ? 0 : boundary(from);
                if (lines) table.u2(moved).u2(file.u2(row + 2));
                else table.u2(moved).u2(boundary(from + file.u2(row + 2)) - moved).copy(file.bytes, row + 4, row + VARIABLE_LENGTH);
            }
            kept.attribute(file.u2(at), table);
            count++;
        }
        if (!file.hasFrames()) return out.u2(count).add(kept);
        StackMap frames = new StackMap(code);
        if (catches()) frames.addCatchAll();
        return out.u2(count + 1).add(kept).attribute(file.addText("StackMapTable"), frames.write(target, exact));
    }
}
