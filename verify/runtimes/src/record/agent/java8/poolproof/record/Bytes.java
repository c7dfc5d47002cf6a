package poolproof.record;

import java.io.ByteArrayOutputStream;

/** Big-endian output, as in a class file. */
final class Bytes extends ByteArrayOutputStream {
    Bytes u1(int value) {
        write(value);
        return this;
    }

    Bytes u2(int value) {
        if (value > 0xffff) throw new IllegalStateException("the class would outgrow its format");
        return u1(value >> 8).u1(value);
    }

    Bytes u4(int value) {
        return u2(value >>> 16).u2(value & 0xffff);
    }

    Bytes copy(byte[] source, int from, int to) {
        write(source, from, to - from);
        return this;
    }

    Bytes add(Bytes other) {
        return other == null ? this : copy(other.buf, 0, other.count);
    }

    Bytes attribute(int name, Bytes body) {
        return u2(name).u4(body.size()).add(body);
    }
}
