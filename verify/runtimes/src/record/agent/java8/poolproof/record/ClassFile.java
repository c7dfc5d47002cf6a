package poolproof.record;

import java.io.ByteArrayInputStream;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * Just enough of a class file (JVMS 4) to add constants and instructions. No library serves: JDK 25 has dropped its
 * copy of ASM, and its own API is missing before 24.
 */
final class ClassFile {
    /** A field or method that an instruction names. Classes are spelt with dots. */
    static final class Member {
        final String owner, name, descriptor;

        Member(String owner, String name, String descriptor) {
            this.owner = owner;
            this.name = name;
            this.descriptor = descriptor;
        }
    }

    final byte[] bytes;
    final String name, sourceFile;
    /** The methods that have code. */
    final List<Code> methods = new ArrayList<>();

    private final int[] constants;
    private final String[] texts;
    private final int constantsEnd;
    private final int bootstrapMethods;
    private final Bytes added = new Bytes();
    private final Map<String, Integer> addedTexts = new HashMap<>();
    private int constantCount;

    ClassFile(byte[] bytes) {
        this.bytes = bytes;
        constantCount = u2(8);
        constants = new int[constantCount];
        texts = new String[constantCount];
        int at = 10;
        for (int index = 1; index < constantCount; index++) {
            int tag = bytes[at++];
            constants[index] = at;
            at += tag == 1 ? 2 + u2(at) : "...44882244444.324422".charAt(tag) - '0';
            if (tag == 5 || tag == 6) index++;
        }
        constantsEnd = at;
        name = className(u2(at + 2));
        at += 8 + 2 * u2(at + 6);
        for (int table = 0; table < 2; table++) { // fields, then methods
            int members = u2(at);
            for (at += 2; members > 0; members--, at = pastAttributes(at + 6)) {
                int code = attribute(at + 6, "Code");
                if (code > 0) methods.add(new Code(this, u2(at), text(u2(at + 2)), text(u2(at + 4)), code));
            }
        }
        bootstrapMethods = attribute(at, "BootstrapMethods");
        int source = attribute(at, "SourceFile");
        sourceFile = source == 0 ? "" : text(u2(source));
    }

    int u1(int at) {
        return bytes[at] & 0xff;
    }

    int u2(int at) {
        return u1(at) << 8 | u1(at + 1);
    }

    int u4(int at) {
        return u2(at) << 16 | u2(at + 2);
    }

    boolean hasFrames() {
        return u2(6) >= 50;
    }

    /** Where the body of an attribute begins, in the table at {@code at}, or 0. */
    int attribute(int at, String wanted) {
        int count = u2(at);
        for (at += 2; count > 0; count--, at += 6 + u4(at + 2)) {
            if (text(u2(at)).equals(wanted)) return at + 6;
        }
        return 0;
    }

    private int pastAttributes(int at) {
        int count = u2(at);
        for (at += 2; count > 0; count--) at += 6 + u4(at + 2);
        return at;
    }

    String text(int index) {
        if (texts[index] != null) return texts[index];
        try {
            int at = constants[index];
            return texts[index] = new DataInputStream(new ByteArrayInputStream(bytes, at, 2 + u2(at))).readUTF();
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    private String className(int index) {
        return text(u2(constants[index])).replace('/', '.');
    }

    /** A reference to a field or method, or a dynamic call site, which has no owner. */
    Member member(int index) {
        int at = constants[index], nameAndType = constants[u2(at + 2)];
        return new Member(bytes[at - 1] == 18 ? "" : className(u2(at)), text(u2(nameAndType)), text(u2(nameAndType + 2)));
    }

    /** The method behind the lambda that a dynamic call site makes, or null. */
    Member lambdaTarget(int index) {
        int at = bootstrapMethods + 2;
        for (int skip = u2(constants[index]); skip > 0; skip--) at += 4 + 2 * u2(at + 2);
        if (u2(at + 2) < 2) return null;
        int handle = constants[u2(at + 6)];
        return bytes[handle - 1] == 15 ? member(u2(handle + 1)) : null;
    }

    int addText(String text) {
        Integer known = addedTexts.get(text);
        if (known != null) return known;
        try {
            new DataOutputStream(added.u1(1)).writeUTF(text);
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
        addedTexts.put(text, constantCount);
        return constantCount++;
    }

    int addInteger(int value) {
        added.u1(3).u4(value);
        return constantCount++;
    }

    int addClass(String internalName) {
        int text = addText(internalName);
        added.u1(7).u2(text);
        return constantCount++;
    }

    int addMethod(String owner, String method, String descriptor) {
        int type = addClass(owner), methodText = addText(method), descriptorText = addText(descriptor);
        added.u1(12).u2(methodText).u2(descriptorText).u1(10).u2(type).u2(constantCount++);
        return constantCount++;
    }

    /** The class with all that was added, or null if nothing was. */
    byte[] write() {
        Bytes rest = new Bytes();
        int copied = constantsEnd;
        for (Code method : methods) {
            if (!method.isChanged()) continue;
            Bytes code = new Relocation(method).write();
            rest.copy(bytes, copied, method.start - 4).u4(code.size()).add(code);
            copied = method.start + u4(method.start - 4);
        }
        if (copied == constantsEnd) return null;
        return new Bytes().copy(bytes, 0, 8).u2(constantCount).copy(bytes, 10, constantsEnd).add(added)
                .add(rest).copy(bytes, copied, bytes.length).toByteArray();
    }
}
