package poolproof.diagnose;

import java.util.Collection;

/** A builder for a JSON object. */
final class Json {
    private final StringBuilder members = new StringBuilder();

    /**
     * Adds a member, unless the value is null. The value is a string, number, boolean, Json, or a collection of these.
     */
    Json put(String key, Object value) {
        if (value != null) write(members.append(members.length() == 0 ? "\"" : ",\"").append(key).append("\":"), value);
        return this;
    }

    @Override
    public String toString() {
        return "{" + members + "}";
    }

    private static void write(StringBuilder out, Object value) {
        if (value instanceof Collection) {
            String separator = "";
            out.append('[');
            for (Object item : (Collection<?>) value) {
                write(out.append(separator), item);
                separator = ",";
            }
            out.append(']');
        } else if (value instanceof String) {
            out.append('"');
            for (char c : ((String) value).toCharArray()) {
                if (c < ' ' || c == '"' || c == '\\') out.append("\\u00").append(Integer.toHexString(0x100 | c), 1, 3);
                else out.append(c);
            }
            out.append('"');
        } else {
            out.append(value);
        }
    }
}
