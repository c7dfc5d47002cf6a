package poolproof.record;

import java.util.ArrayList;
import java.util.List;

/** A method's stack map frames (JVMS 4.7.4), which tell the verifier the types at each target of a jump. */
final class StackMap {
    /**
     * The types of frame. The first two begin ranges that encode a short offset. The chop and append types lie on either
     * side of SAME_EXTENDED.
     */
    private static final int SAME = 0, ONE_STACK_ITEM = 64, RESERVED = 128, ONE_STACK_ITEM_EXTENDED = 247, SAME_EXTENDED = 251, FULL = 255;
    /** The tags of the verifier's types. The last two have a 16-bit operand. */
    private static final int TOP = 0, DOUBLE = 3, LONG = 4, OBJECT = 7, UNINITIALIZED = 8;

    /** A frame in its extended form, which fits any offset. Each type is its tag, with its operand in the bits above. */
    private static final class Frame {
        int form, pc;
        int[] locals = {}, stack = {};
    }

    private final MethodCode code;
    private final List<Frame> frames = new ArrayList<>();
    private int at;

    StackMap(MethodCode code) {
        this.code = code;
        at = code.file.attribute(code.attributes(), "StackMapTable");
        for (int count = at == 0 ? 0 : u2(), pc = -1; count > 0; count--) {
            Frame frame = new Frame();
            int form = code.file.u1(at++);
            if (form >= RESERVED && form < ONE_STACK_ITEM_EXTENDED) throw new IllegalArgumentException("it has a frame of the unknown kind " + form);
            frame.pc = pc += 1 + (form >= RESERVED ? u2() : form >= ONE_STACK_ITEM ? form - ONE_STACK_ITEM : form - SAME);
            frame.form = form >= RESERVED ? form : form >= ONE_STACK_ITEM ? ONE_STACK_ITEM_EXTENDED : SAME_EXTENDED;
            if (frame.form > SAME_EXTENDED) frame.locals = types(form == FULL ? u2() : form - SAME_EXTENDED);
            if (frame.form == FULL || frame.form == ONE_STACK_ITEM_EXTENDED) frame.stack = types(form == FULL ? u2() : 1);
            frames.add(frame);
        }
    }

    private int u2() {
        return code.file.u2((at += 2) - 2);
    }

    private int[] types(int count) {
        int[] types = new int[count];
        for (int i = 0; i < count; i++) {
            int tag = code.file.u1(at++);
            types[i] = tag >= OBJECT ? u2() << 8 | tag : tag;
        }
        return types;
    }

    /** Whether every frame gives a type to the local variable in this slot. */
    boolean alwaysHas(int slot) {
        List<Integer> locals = new ArrayList<>();
        if (!code.isStatic()) locals.add(OBJECT);
        for (String type : MethodCode.parameters(code.descriptor)) locals.add(MethodCode.slots(type) == 2 ? LONG : OBJECT);
        for (Frame frame : frames) {
            if (frame.form == FULL) locals.clear();
            for (int chop = frame.form; chop > ONE_STACK_ITEM_EXTENDED && chop < SAME_EXTENDED; chop++) locals.remove(locals.size() - 1);
            for (int type : frame.locals) locals.add(type);
            int found = TOP, first = 0;
            for (int type : locals) {
                if (first == slot) found = type;
                first += type == LONG || type == DOUBLE ? 2 : 1;
            }
            if (found == TOP) return false;
        }
        return true;
    }

    /** Adds the frame of a handler, after the last instruction, that catches everything and reads no variable. */
    void addCatchAll() {
        Frame frame = new Frame();
        frame.form = FULL;
        frame.pc = code.length;
        frame.stack = new int[] {code.file.addClass("java/lang/Throwable") << 8 | OBJECT};
        frames.add(frame);
    }

    /**
     * Returns the body of the attribute. For each old offset, the arrays say where a jump now lands and where the
     * instruction now is.
     */
    ByteWriter write(int[] target, int[] exact) {
        ByteWriter out = new ByteWriter().u2(frames.size());
        int previous = -1;
        for (Frame frame : frames) {
            out.u1(frame.form).u2(target[frame.pc] - previous - 1);
            previous = target[frame.pc];
            for (int[] types : new int[][] {frame.locals, frame.stack}) {
                if (frame.form == FULL) out.u2(types.length);
                for (int type : types) {
                    int tag = type & 0xff, operand = type >>> 8;
                    out.u1(tag);
                    // An uninitialised object is named by the offset of its `new` instruction.
                    if (tag >= OBJECT) out.u2(tag == UNINITIALIZED ? exact[operand] : operand);
                }
            }
        }
        return out;
    }
}
