import java.util.Arrays;

/** Prints each argument that names a method, as {@code package.Class.method}, which its class declares. */
public final class Declared {
    public static void main(String[] methods) {
        for (String method : methods) {
            int dot = method.lastIndexOf('.');
            try {
                Class<?> owner = Class.forName(method.substring(0, dot), false, Declared.class.getClassLoader());
                if (Arrays.stream(owner.getDeclaredMethods()).anyMatch(it -> it.getName().equals(method.substring(dot + 1)))) System.out.println(method);
            } catch (ClassNotFoundException otherVersion) {
                // Another class path has this version of the library.
            }
        }
    }
}
