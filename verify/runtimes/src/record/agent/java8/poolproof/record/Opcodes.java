package poolproof.record;

import java.util.Arrays;

/** The instructions that the agent reads or writes, and their lengths (JVMS 6.5). A range is named by its two ends. */
final class Opcodes {
    private Opcodes() {}

    static final int NOP = 0, ACONST_NULL = 1, ICONST_1 = 4, LCONST_0 = 9, LCONST_1 = 10, BIPUSH = 16, SIPUSH = 17;
    static final int LDC = 18, LDC_W = 19, LDC2_W = 20;
    static final int ILOAD = 21, ALOAD = 25, ILOAD_0 = 26, ILOAD_3 = 29, ALOAD_0 = 42;
    static final int IALOAD = 46, AALOAD = 50, BALOAD = 51, SALOAD = 53;
    static final int ISTORE = 54, LSTORE = 55, DSTORE = 57, ASTORE = 58, ISTORE_0 = 59, ASTORE_0 = 75, ASTORE_3 = 78;
    static final int AASTORE = 83, BASTORE = 84, SASTORE = 86;
    static final int POP = 87, POP2 = 88, DUP = 89, DUP2 = 92, SWAP = 95, IINC = 132;
    static final int IFEQ = 153, IF_ACMPNE = 166, GOTO = 167, JSR = 168, RET = 169, TABLESWITCH = 170, LOOKUPSWITCH = 171;
    static final int IRETURN = 172, ARETURN = 176, RETURN = 177;
    static final int GETSTATIC = 178, PUTSTATIC = 179, GETFIELD = 180, PUTFIELD = 181;
    static final int INVOKEVIRTUAL = 182, INVOKESPECIAL = 183, INVOKESTATIC = 184, INVOKEINTERFACE = 185, INVOKEDYNAMIC = 186;
    static final int NEW = 187, NEWARRAY = 188, ANEWARRAY = 189, ATHROW = 191, CHECKCAST = 192, INSTANCEOF = 193;
    static final int MONITORENTER = 194, MONITOREXIT = 195, WIDE = 196, MULTIANEWARRAY = 197;
    static final int IFNULL = 198, IFNONNULL = 199, GOTO_W = 200, JSR_W = 201;

    /** The length of each instruction in bytes, or 0 if the length varies. */
    static final byte[] LENGTHS = new byte[JSR_W + 1];

    static {
        lengthOfRange(1, NOP, JSR_W);
        lengthOfRange(2, ILOAD, ALOAD);
        lengthOfRange(2, ISTORE, ASTORE);
        lengthOfEach(2, BIPUSH, LDC, RET, NEWARRAY);
        lengthOfRange(3, IFEQ, JSR);
        lengthOfRange(3, GETSTATIC, INVOKESTATIC);
        lengthOfEach(3, SIPUSH, LDC_W, LDC2_W, IINC, NEW, ANEWARRAY, CHECKCAST, INSTANCEOF, IFNULL, IFNONNULL);
        lengthOfEach(4, MULTIANEWARRAY);
        lengthOfEach(5, INVOKEINTERFACE, INVOKEDYNAMIC, GOTO_W, JSR_W);
        lengthOfEach(0, WIDE, TABLESWITCH, LOOKUPSWITCH);
    }

    private static void lengthOfRange(int length, int first, int last) {
        Arrays.fill(LENGTHS, first, last + 1, (byte) length);
    }

    private static void lengthOfEach(int length, int... opcodes) {
        for (int opcode : opcodes) LENGTHS[opcode] = (byte) length;
    }

    static boolean isReturn(int opcode) {
        return opcode >= IRETURN && opcode <= RETURN;
    }

    /** Whether the instruction calls a method that it names, which {@code invokedynamic} does not. */
    static boolean isCall(int opcode) {
        return opcode >= INVOKEVIRTUAL && opcode <= INVOKEINTERFACE;
    }

    static boolean isSwitch(int opcode) {
        return opcode == TABLESWITCH || opcode == LOOKUPSWITCH;
    }

    /** Whether the instruction's operand is a 16-bit offset to jump by. */
    static boolean isShortJump(int opcode) {
        return opcode >= IFEQ && opcode <= JSR || opcode == IFNULL || opcode == IFNONNULL;
    }

    /** Returns the distance from the opcode that loads or stores an int to the opcode for the given type. */
    static int typeOffset(String type) {
        return type.length() > 1 ? ALOAD - ILOAD : 1 + "JFD".indexOf(type);
    }
}
