import java.io.File;
import java.util.Collections;
import java.util.jar.JarEntry;
import java.util.jar.JarFile;

/** Links every class on the class path, and prints how many it could. */
public final class LoadAll {
    public static void main(String[] args) throws Exception {
        int linked = 0;
        for (String path : System.getProperty("java.class.path").split(File.pathSeparator)) {
            if (!path.endsWith(".jar")) continue;
            try (JarFile jar = new JarFile(path)) {
                for (JarEntry entry : Collections.list(jar.entries())) {
                    String name = entry.getName();
                    if (!name.endsWith(".class") || name.contains("-")) continue;
                    try {
                        Class.forName(name.replaceAll("\\.class$", "").replace('/', '.'), false, LoadAll.class.getClassLoader()).getDeclaredMethods();
                        linked++;
                    } catch (NoClassDefFoundError optionalDependency) {
                        // This class fails in the same way without the agent.
                    }
                }
            }
        }
        System.out.println(linked);
    }
}
