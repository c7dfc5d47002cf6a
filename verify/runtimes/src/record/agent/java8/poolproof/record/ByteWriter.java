package poolproof.record;

import java.io.OutputStream;
import java.util.Arrays;

/** Collects big-endian output, as in a class file. Unlike {@code ByteArrayOutputStream}, it takes no lock for each byte. */
final class ByteWriter extends OutputStream {
    private static final byte[] EMPTY = {};

    private byte[] bytes = EMPTY;
    private int size;

    int size() {
        return size;
    }

    byte[] toByteArray() {
        return Arrays.copyOf(bytes, size);
    }

    private void reserve(int more) {
        if (size + more > bytes.length) bytes = Arrays.copyOf(bytes, Math.max(size + more, 32 + 2 * size));
    }

    @Override
    public void write(int value) {
        reserve(1);
        bytes[size++] = (byte) value;
    }

    ByteWriter u1(int value) {
        write(value);
        return this;
    }

    ByteWriter u2(int value) {
        if (value > 0xffff) throw new IllegalStateException("the class would outgrow its format");
        return u1(value >> 8).u1(value);
    }

    ByteWriter u4(int value) {
        return u2(value >>> 16).u2(value & 0xffff);
    }

    ByteWriter copy(byte[] source, int from, int to) {
        reserve(to - from);
        System.arraycopy(source, from, bytes, size, to - from);
        size += to - from;
        return this;
    }

    /** Appends what another writer has collected. Null stands for nothing. */
    ByteWriter add(ByteWriter other) {
        return other == null ? this : copy(other.bytes, 0, other.size);
    }

    ByteWriter attribute(int name, ByteWriter body) {
        return u2(name).u4(body.size()).add(body);
    }
}
