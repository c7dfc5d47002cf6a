package poolproof.record;

import static poolproof.record.Opcodes.*;

/** Writes a method with its additions, and moves every offset that they displace. */
final class Relocation {
    /** The most operand slots and local variables that an addition uses. */
    private static final int STACK = 6, LOCALS = 8;

    private final Code code;
    private final ClassFile file;
    /** By old offset: where a jump to it lands, where the instruction is, and where the one before it ends. */
    private final int[] target, exact, end;

    Relocation(Code code) {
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
            // What follows a monitorexit stays out of the handler that repeats it, or the JIT gives the method up.
            end[code.next(pc)] = at;
            at += size(code.after.get(pc));
        }
        target[code.length] = at;
    }

    private static int size(Bytes addition) {
        return addition == null ? 0 : addition.size();
    }

    private static boolean isSwitch(int opcode) {
        return opcode == TABLESWITCH || opcode == LOOKUPSWITCH;
    }

    private boolean catches() {
        return code.onThrow.size() > 0;
    }

    /** The body of the new Code attribute. */
    Bytes write() {
        Bytes body = new Bytes().add(code.onEntry);
        for (int pc = 0; pc < code.length; pc = code.next(pc)) {
            instruction(body.add(code.before.get(pc)), pc);
            body.add(code.after.get(pc));
        }
        if (catches()) body.add(code.onThrow).u1(ATHROW);
        Bytes out = new Bytes().u2(file.u2(code.start) + STACK).u2(code.spareLocal() + LOCALS);
        out.u2(0).u2(body.size()).add(body).u2(file.u2(code.handlers()) + (catches() ? 1 : 0));
        for (int at = code.handlers() + 2; at < code.attributes(); at += 8) {
            out.u2(target[file.u2(at)]).u2(end[file.u2(at + 2)]).u2(target[file.u2(at + 4)]).u2(file.u2(at + 6));
        }
        if (catches()) out.u2(target[0]).u2(target[code.length]).u2(target[code.length]).u2(0);
        return attributes(out);
    }

    private void instruction(Bytes out, int pc) {
        int opcode = code.opcode(pc), at = code.instructions + pc, next = code.instructions + code.next(pc);
        if (opcode >= 153 && opcode <= 168 || opcode == 198 || opcode == 199) { // if, goto, jsr
            int jump = jump(pc, (short) code.operand(pc));
            if (jump != (short) jump) throw new IllegalStateException("a jump would outgrow its format");
            out.u1(opcode).u2(jump & 0xffff);
        } else if (opcode == 200 || opcode == 201) { // goto_w, jsr_w
            out.u1(opcode).u4(jump(pc, file.u4(at + 1)));
        } else if (isSwitch(opcode)) {
            for (out.u1(opcode); out.size() % 4 != 0; ) out.u1(0);
            int table = code.instructions + (pc + 4 & ~3);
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

    /** Keeps frames, lines and variables. The JVM ignores all other attributes of code. */
    private Bytes attributes(Bytes out) {
        Bytes kept = new Bytes();
        int count = 0, at = code.attributes() + 2;
        for (int left = file.u2(code.attributes()); left > 0; left--, at += 6 + file.u4(at + 2)) {
            String name = file.text(file.u2(at));
            boolean lines = name.equals("LineNumberTable");
            if (!lines && !name.startsWith("LocalVariable")) continue;
            Bytes table = new Bytes().u2(file.u2(at + 6));
            for (int row = at + 8; row < at + 6 + file.u4(at + 2); row += lines ? 4 : 10) {
                int from = file.u2(row), moved = from == 0 ? 0 : target[from];
                if (lines) table.u2(moved).u2(file.u2(row + 2));
                else table.u2(moved).u2(target[from + file.u2(row + 2)] - moved).copy(file.bytes, row + 4, row + 10);
            }
            kept.attribute(file.u2(at), table);
            count++;
        }
        if (!file.hasFrames()) return out.u2(count).add(kept);
        return out.u2(count + 1).add(kept).attribute(file.addText("StackMapTable"), frames());
    }

    /** JVMS 4.7.4. Each frame is written in its long form, which fits any offset. */
    private Bytes frames() {
        int at = file.attribute(code.attributes(), "StackMapTable"), count = at == 0 ? 0 : file.u2(at);
        Bytes out = new Bytes().u2(count + (catches() ? 1 : 0));
        int pc = -1, moved = -1;
        for (at += 2; count > 0; count--) {
            int type = file.u1(at++), delta = type & 63;
            if (type >= 247) delta = file.u2((at += 2) - 2);
            else type = type < 64 ? 251 : 247;
            pc += delta + 1;
            out.u1(type).u2(target[pc] - moved - 1);
            moved = target[pc];
            if (type < 255) at = types(out, at, type == 247 ? 1 : type - 251);
            for (int list = 0; type == 255 && list < 2; list++) at = types(out.u2(file.u2(at)), at + 2, file.u2(at));
        }
        if (!catches()) return out;
        return out.u1(255).u2(target[code.length] - moved - 1).u2(0).u2(1).u1(7).u2(file.addClass("java/lang/Throwable"));
    }

    private int types(Bytes out, int at, int count) {
        for (; count > 0; count--) {
            int tag = file.u1(at++);
            out.u1(tag);
            if (tag < 7) continue;
            out.u2(tag == 8 ? exact[file.u2(at)] : file.u2(at)); // 8 names a `new` instruction
            at += 2;
        }
        return at;
    }
}
