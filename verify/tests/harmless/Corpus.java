package poolproof.record;

import static poolproof.record.Opcodes.*;

import java.io.File;
import java.io.IOException;
import java.util.*;
import java.util.jar.*;
import org.objectweb.asm.ClassReader;
import org.objectweb.asm.tree.*;
import org.objectweb.asm.tree.analysis.*;
import poolproof.record.Rewriter.Value;

/**
 * Tests the rewriter directly, on other people's classes. The arguments are a mode, a recording's folder and a class path.
 *
 * <p>"placed" inserts the hooks of a real recording into every class, and "everywhere" each kind of hook in each place
 * that can have one. "fuzz=N" does both to N damaged classes. It prints counts, and fails on the first fault.
 */
public final class Corpus {
    private static final Map<String, byte[]> CLASSES = new TreeMap<>();
    private static Recording recording;

    public static void main(String[] arguments) throws Exception {
        recording = new Recording(new File(arguments[1]));
        for (String path : arguments[2].split(File.pathSeparator)) read(path);
        if (arguments[0].startsWith("fuzz=")) fuzz(Integer.parseInt(arguments[0].substring(5)));
        else rewriteAll(arguments[0].equals("everywhere"));
    }

    private static void read(String path) throws IOException {
        try (JarFile jar = new JarFile(path)) {
            for (JarEntry entry : Collections.list(jar.entries())) {
                String name = entry.getName();
                if (!name.endsWith(".class") || name.contains("-")) continue;
                CLASSES.put(name.substring(0, name.length() - 6).replace('/', '.'), jar.getInputStream(entry).readAllBytes());
            }
        }
    }

    private static void rewriteAll(boolean everywhere) throws Exception {
        Map<String, byte[]> rewritten = new TreeMap<>();
        int tooLarge = 0, linked = 0;
        for (Map.Entry<String, byte[]> original : CLASSES.entrySet()) {
            try {
                byte[] result = rewrite(original.getValue(), everywhere);
                if (result == null) continue;
                compare(original.getValue(), result);
                rewritten.put(original.getKey(), result);
            } catch (Throwable error) {
                if (!String.valueOf(error.getMessage()).contains("would outgrow")) throw new AssertionError(original.getKey(), error);
                tooLarge++;
            }
        }
        ClassLoader before = new Loader(Map.of()), after = new Loader(rewritten);
        for (String name : rewritten.keySet()) {
            Throwable error = link(name, after);
            if (error == null) linked++;
            // A class that needs an optional dependency fails in the same way without hooks.
            else if (!error.getClass().isInstance(link(name, before))) throw new AssertionError(name, error);
        }
        System.out.printf("classes=%d rewritten=%d linked=%d too_large=%d%n", CLASSES.size(), rewritten.size(), linked, tooLarge);
    }

    /** Whatever the damage, the rewriter ends with a result or an exception, and breaks no class that the JVM accepted. */
    private static void fuzz(int cases) {
        Random random = new Random(1);
        List<String> names = new ArrayList<>(CLASSES.keySet());
        ClassLoader others = new Loader(Map.of());
        int refused = 0, linked = 0;
        for (int number = 0; number < cases; number++) {
            String name = names.get(random.nextInt(names.size()));
            byte[] damaged = damage(CLASSES.get(name), random), result;
            try {
                result = rewrite(damaged, random.nextBoolean());
            } catch (RuntimeException malformed) {
                refused++;
                continue;
            }
            if (result == null || link(name, new Loader(name, damaged, others)) != null) continue;
            Throwable error = link(name, new Loader(name, result, others));
            if (error != null) throw new AssertionError("case " + number + ", from " + name, error);
            linked++;
        }
        System.out.printf("refused=%d linked=%d%n", refused, linked);
    }

    private static byte[] damage(byte[] original, Random random) {
        if (random.nextInt(20) == 0) return Arrays.copyOf(original, random.nextInt(original.length));
        byte[] bytes = original.clone(), extremes = {0, 1, 127, -128, -1, (byte) TABLESWITCH, (byte) LOOKUPSWITCH, (byte) WIDE};
        List<MethodCode> methods = new ClassFile(original).methods;
        for (int left = 1 + random.nextInt(3); left > 0; left--) {
            // Most of a class file is text, so most of the damage is aimed at its code.
            int from = 0, to = bytes.length;
            if (!methods.isEmpty() && random.nextInt(4) > 0) {
                from = methods.get(random.nextInt(methods.size())).start - 6;
                to = new ClassFile(original).pastAttribute(from);
            }
            int at = from + random.nextInt(to - from), how = random.nextInt(3);
            bytes[at] = (byte) (how == 0 ? random.nextInt() : how == 1 ? bytes[at] + random.nextInt(5) - 2 : extremes[random.nextInt(extremes.length)]);
        }
        return bytes;
    }

    private static byte[] rewrite(byte[] bytes, boolean everywhere) {
        ClassFile file = new ClassFile(bytes);
        file.hasLost("MethodParameters");
        if (everywhere) file.methods.forEach(Corpus::hookEverywhere);
        else if (HookPlacement.mayHook(file.name, recording)) HookPlacement.place(file, recording, false);
        return file.write();
    }

    private static void hookEverywhere(MethodCode code) {
        Rewriter rewriter = new Rewriter(code);
        for (Value value : List.of(Value.ALL, Value.LAST, Value.RESULT)) {
            rewriter.atEntry(value, 1);
            if (rewriter.canPassAtReturn(value)) rewriter.atReturn(value, 2);
        }
        if (!code.isConstructor()) rewriter.atThrow(3);
        for (int pc = 0; pc < code.length; pc = code.next(pc)) {
            int opcode = code.opcode(pc);
            if (opcode == MONITORENTER) rewriter.beforeWithTop(pc, 4);
            if (opcode == MONITOREXIT) rewriter.after(pc, 5);
            if (opcode == NEW || isSwitch(opcode) || isShortJump(opcode)) rewriter.before(pc, 6);
            if (!isCall(opcode) || opcode == INVOKESTATIC) continue;
            if (!code.file.member(code.operand(pc)).name.equals("<init>")) rewriter.beforeCall(pc, Value.FIRST, 7);
            rewriter.afterCall(pc, Value.RESULT, 8);
        }
    }

    /** Runs ASM's verifier, and checks that each of the program's own calls is still there, on its line. */
    private static void compare(byte[] original, byte[] rewritten) {
        ClassNode before = new ClassNode(), after = new ClassNode();
        new ClassReader(original).accept(before, 0);
        new ClassReader(rewritten).accept(after, 0);
        for (int i = 0; i < before.methods.size(); i++) {
            MethodNode method = after.methods.get(i);
            if (!calls(before.methods.get(i)).equals(calls(method))) throw new AssertionError(method.name + " has other calls or lines");
            if (method.instructions.size() == 0) continue;
            try {
                new Analyzer<>(new BasicVerifier()).analyze(after.name, method);
            } catch (AnalyzerException error) {
                throw new AssertionError(method.name, error);
            }
        }
    }

    private static List<String> calls(MethodNode method) {
        List<String> calls = new ArrayList<>();
        int line = 0;
        for (AbstractInsnNode node : method.instructions) {
            if (node instanceof LineNumberNode) line = ((LineNumberNode) node).line;
            if (!(node instanceof MethodInsnNode)) continue;
            MethodInsnNode call = (MethodInsnNode) node;
            if (!call.owner.startsWith("poolproof/") && !call.name.equals("valueOf")) calls.add(call.name + ":" + line);
        }
        return calls;
    }

    /** Has the JVM verify a class, which listing its members does, and gives the error. It runs none of the class's code. */
    private static Throwable link(String name, ClassLoader loader) {
        try {
            Class.forName(name, false, loader).getDeclaredConstructors();
            return null;
        } catch (LinkageError | ClassNotFoundException | SecurityException error) {
            return error;
        }
    }

    private static final class Loader extends ClassLoader {
        private final Map<String, byte[]> replaced;
        private final ClassLoader others;

        /** Defines all the classes of the corpus. */
        Loader(Map<String, byte[]> replaced) {
            this.replaced = replaced;
            others = null;
        }

        /** Defines one class. */
        Loader(String name, byte[] bytes, ClassLoader others) {
            replaced = Map.of(name, bytes);
            this.others = others;
        }

        @Override
        protected Class<?> loadClass(String name, boolean resolve) throws ClassNotFoundException {
            Class<?> loaded = findLoadedClass(name);
            if (loaded != null) return loaded;
            if (others != null && !replaced.containsKey(name)) return others.loadClass(name);
            byte[] bytes = replaced.getOrDefault(name, CLASSES.get(name));
            return bytes == null ? super.loadClass(name, resolve) : defineClass(name, bytes, 0, bytes.length);
        }
    }
}
