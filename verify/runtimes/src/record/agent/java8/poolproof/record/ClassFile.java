package poolproof.record;

import java.io.ByteArrayInputStream;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * Reads as much of a class file (JVMS 4) as is needed to add constants and instructions, and writes it back.
 *
 * <p>The JDK has no API for this on all the versions that are supported: JDK 25 has dropped its copy of ASM, and its
 * own class-file API is missing before 24. A malformed file causes a {@link RuntimeException}, here or later.
 */
final class ClassFile {
    /** A field or method that an instruction names. The owner's name has dots, not slashes. */
    static final class Member {
        final String owner, name, descriptor;

        Member(String owner, String name, String descriptor) {
            this.owner = owner;
            this.name = name;
            this.descriptor = descriptor;
        }
    }

    /** The tags of the constant pool's entries (JVMS 4.4). */
    private static final int UTF8 = 1, INTEGER = 3, FLOAT = 4, LONG = 5, DOUBLE = 6, CLASS = 7, STRING = 8, FIELD = 9,
            METHOD = 10, INTERFACE_METHOD = 11, NAME_AND_TYPE = 12, METHOD_HANDLE = 15, METHOD_TYPE = 16, DYNAMIC = 17,
            INVOKE_DYNAMIC = 18, MODULE = 19, PACKAGE = 20;
    private static final int MAGIC = 0xCAFEBABE, MAJOR_VERSION_AT = 6, CONSTANT_COUNT_AT = 8, CONSTANTS_AT = 10;
    private static final int FIRST_VERSION_WITH_FRAMES = 50;

    final byte[] bytes;
    final String name, sourceFile;
    /** The methods that have code. */
    final List<MethodCode> methods = new ArrayList<>();

    /** Where the body of each constant begins, just after its tag. */
    private final int[] constants;
    /** The constants that have been decoded, by index: texts and class names, and references to members. */
    private final String[] texts;
    private final Member[] members;
    private final int constantsEnd;
    private final int bootstrapMethods;
    /** Whether each constant names an attribute of the class, of a field or of a method. */
    private final boolean[] isAttributeName;
    private final ByteWriter added = new ByteWriter();
    /** The index of each added constant, by its bytes. */
    private final Map<String, Integer> addedIndexes = new HashMap<>();
    private int constantCount;

    ClassFile(byte[] bytes) {
        this.bytes = bytes;
        if (u4(0) != MAGIC) throw new IllegalArgumentException("it is not a class file");
        constantCount = u2(CONSTANT_COUNT_AT);
        constants = new int[constantCount];
        texts = new String[constantCount];
        members = new Member[constantCount];
        isAttributeName = new boolean[constantCount];
        int at = CONSTANTS_AT;
        for (int index = 1; index < constantCount; index++) {
            int tag = bytes[at++];
            constants[index] = at;
            at += constantLength(tag, at);
            if (tag == LONG || tag == DOUBLE) index++;
        }
        constantsEnd = at;
        name = className(u2(at + 2));
        // The access flags, the class and its superclass come before the interfaces.
        at += 8 + 2 * u2(at + 6);
        at = readMembers(readMembers(at, false), true);
        readAttributeNames(at);
        bootstrapMethods = attribute(at, "BootstrapMethods");
        int source = attribute(at, "SourceFile");
        sourceFile = source == 0 ? "" : text(u2(source));
    }

    private int constantLength(int tag, int at) {
        switch (tag) {
            case UTF8:
                return 2 + u2(at);
            case CLASS: case STRING: case METHOD_TYPE: case MODULE: case PACKAGE:
                return 2;
            case METHOD_HANDLE:
                return 3;
            case INTEGER: case FLOAT: case FIELD: case METHOD: case INTERFACE_METHOD: case NAME_AND_TYPE: case DYNAMIC: case INVOKE_DYNAMIC:
                return 4;
            case LONG: case DOUBLE:
                return 8;
            default:
                throw new IllegalArgumentException("it has a constant of the unknown kind " + tag);
        }
    }

    /** Reads the table of fields or of methods, and returns where it ends. */
    private int readMembers(int at, boolean areMethods) {
        int count = u2(at);
        for (at += 2; count > 0; count--, at = readAttributeNames(at + 6)) {
            int code = areMethods ? attribute(at + 6, "Code") : 0;
            if (code > 0) methods.add(new MethodCode(this, u2(at), text(u2(at + 2)), text(u2(at + 4)), code));
        }
        return at;
    }

    /** Reads a table of attributes, and returns where it ends. */
    private int readAttributeNames(int at) {
        int count = u2(at);
        for (at += 2; count > 0; count--, at = pastAttribute(at)) isAttributeName[u2(at)] = true;
        return at;
    }

    int u1(int at) {
        return bytes[at] & 0xff;
    }

    int u2(int at) {
        return (bytes[at] & 0xff) << 8 | bytes[at + 1] & 0xff;
    }

    int u4(int at) {
        return u2(at) << 16 | u2(at + 2);
    }

    boolean hasFrames() {
        return u2(MAJOR_VERSION_AT) >= FIRST_VERSION_WITH_FRAMES;
    }

    /** Returns where the body of an attribute begins, in the table at {@code at}, or 0 if the table has no such attribute. */
    int attribute(int at, String wanted) {
        int count = u2(at);
        for (at += 2; count > 0; count--, at = pastAttribute(at)) {
            if (text(u2(at)).equals(wanted)) return at + 6;
        }
        return 0;
    }

    /** Where the attribute that begins at {@code at} ends. */
    int pastAttribute(int at) {
        int length = u4(at + 2);
        if (length < 0 || length > bytes.length - at - 6) throw new IllegalArgumentException("an attribute is longer than the file");
        return at + 6 + length;
    }

    /**
     * Whether the JVM has dropped an attribute: the constant pool has its name, but the class and its members lack the
     * attribute.
     */
    boolean hasLost(String attribute) {
        boolean isNamed = false;
        for (int index = 1; index < constants.length; index++) {
            int at = constants[index], tag = at == 0 ? 0 : bytes[at - 1];
            // A program that handles class files has the name as a string literal.
            if (tag == STRING && isText(u2(at), attribute)) return false;
            if (tag != UTF8 || !isText(index, attribute)) continue;
            if (isAttributeName[index]) return false;
            isNamed = true;
        }
        return isNamed;
    }

    private boolean isText(int index, String ascii) {
        return u2(constants[index]) == ascii.length() && text(index).equals(ascii);
    }

    String text(int index) {
        return texts[index] != null ? texts[index] : (texts[index] = decode(constants[index]));
    }

    /** Decodes modified UTF-8. Nearly every name is ASCII, for which the deprecated constructor is both right and fastest. */
    @SuppressWarnings("deprecation")
    private String decode(int at) {
        int length = u2(at), ascii = 0;
        while (ascii < length && bytes[at + 2 + ascii] > 0) ascii++;
        if (ascii == length) return new String(bytes, 0, at + 2, length);
        try {
            return new DataInputStream(new ByteArrayInputStream(bytes, at, 2 + length)).readUTF();
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    private String className(int index) {
        return texts[index] != null ? texts[index] : (texts[index] = text(u2(constants[index])).replace('/', '.'));
    }

    /** A reference to a field or method, or a dynamic call site, which has no owner. */
    Member member(int index) {
        if (members[index] != null) return members[index];
        int at = constants[index], nameAndType = constants[u2(at + 2)];
        return members[index] = new Member(bytes[at - 1] == INVOKE_DYNAMIC ? "" : className(u2(at)), text(u2(nameAndType)), text(u2(nameAndType + 2)));
    }

    /**
     * Returns the method that implements the lambda of a dynamic call site, or null. That method is the second bootstrap
     * argument.
     */
    Member lambdaTarget(int index) {
        int at = bootstrapMethods + 2;
        for (int skip = u2(constants[index]); skip > 0; skip--) at += 4 + 2 * u2(at + 2);
        if (u2(at + 2) < 2) return null;
        int handle = constants[u2(at + 6)];
        return bytes[handle - 1] == METHOD_HANDLE ? member(u2(handle + 1)) : null;
    }

    int addText(String text) {
        ByteWriter constant = new ByteWriter().u1(UTF8);
        try {
            new DataOutputStream(constant).writeUTF(text);
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
        return add(constant);
    }

    int addInteger(int value) {
        return add(new ByteWriter().u1(INTEGER).u4(value));
    }

    int addClass(String internalName) {
        return add(new ByteWriter().u1(CLASS).u2(addText(internalName)));
    }

    int addMethod(String owner, String method, String descriptor) {
        String key = owner + "." + method + descriptor;
        Integer known = addedIndexes.get(key);
        if (known != null) return known;
        int nameAndType = add(new ByteWriter().u1(NAME_AND_TYPE).u2(addText(method)).u2(addText(descriptor)));
        int index = add(new ByteWriter().u1(METHOD).u2(addClass(owner)).u2(nameAndType));
        addedIndexes.put(key, index);
        return index;
    }

    private int add(ByteWriter constant) {
        String key = new String(constant.toByteArray(), StandardCharsets.ISO_8859_1);
        Integer known = addedIndexes.get(key);
        if (known != null) return known;
        added.add(constant);
        addedIndexes.put(key, constantCount);
        return constantCount++;
    }

    /** Whether instructions have been added to any method. */
    boolean isChanged() {
        for (MethodCode method : methods) if (method.isChanged()) return true;
        return false;
    }

    /** Returns the class file with all its additions, or null if no method was changed. */
    byte[] write() {
        ByteWriter rest = new ByteWriter();
        int copied = constantsEnd;
        for (MethodCode method : methods) {
            if (!method.isChanged()) continue;
            ByteWriter code = new Relocation(method).write();
            rest.copy(bytes, copied, method.start - 4).u4(code.size()).add(code);
            copied = pastAttribute(method.start - 6);
        }
        if (copied == constantsEnd) return null;
        return new ByteWriter().copy(bytes, 0, CONSTANT_COUNT_AT).u2(constantCount).copy(bytes, CONSTANTS_AT, constantsEnd).add(added)
                .add(rest).copy(bytes, copied, bytes.length).toByteArray();
    }
}
