package poolproof.record;

/** The instructions that the agent reads or writes (JVMS 6.5). */
final class Opcodes {
    private Opcodes() {}

    static final int ACONST_NULL = 1, BIPUSH = 16, LDC_W = 19, LDC2_W = 20, ILOAD = 21, ILOAD_0 = 26, ILOAD_3 = 29, IALOAD = 46,
            AALOAD = 50, SALOAD = 53, ISTORE = 54, ASTORE = 58, AASTORE = 83, SASTORE = 86, POP = 87, POP2 = 88, DUP = 89,
            SWAP = 95, IINC = 132, IFEQ = 153, IF_ACMPNE = 166, GOTO = 167, TABLESWITCH = 170, LOOKUPSWITCH = 171,
            IRETURN = 172, ARETURN = 176, RETURN = 177, GETSTATIC = 178, PUTSTATIC = 179, GETFIELD = 180, PUTFIELD = 181,
            INVOKEVIRTUAL = 182, INVOKESPECIAL = 183, INVOKESTATIC = 184, INVOKEINTERFACE = 185, INVOKEDYNAMIC = 186,
            ANEWARRAY = 189, ATHROW = 191, CHECKCAST = 192, MONITORENTER = 194, MONITOREXIT = 195, WIDE = 196, IFNULL = 198,
            IFNONNULL = 199;
}
