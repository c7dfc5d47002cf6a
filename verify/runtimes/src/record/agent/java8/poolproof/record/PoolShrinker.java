package poolproof.record;

import static poolproof.record.Opcodes.GETFIELD;

import java.io.File;
import java.io.FileOutputStream;
import java.io.IOException;
import java.lang.instrument.ClassFileTransformer;
import java.lang.instrument.Instrumentation;
import java.lang.ref.WeakReference;
import java.lang.reflect.Field;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.security.ProtectionDomain;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import poolproof.record.Rewriter.Value;
import poolproof.shared.Fields;

/**
 * The part of {@code poolproof provoke} that runs in the JVM. It logs the size of each pool and where the pool was made,
 * and it shrinks the chosen pools.
 *
 * <p>If a size is kept in an int field, the field is lowered just before its class reads it. If a size is an int argument
 * of a constructor or setter, the argument is lowered as the method begins. {@code provoke/files.rs} describes the files
 * that this class exchanges with the command.
 */
public final class PoolShrinker extends Thread implements ClassFileTransformer {
    /** A size above this stands for "no limit". */
    private static final int MOST_BOUNDED = 100_000;
    private static final int MOST_LINES = 10_000;
    private static final String SELF = "poolproof/record/PoolShrinker";

    /** A class that holds a size. The size is in the first of the listed fields that has a bounded value. */
    private static final class Row {
        final String className;
        /** Each argument is a method's name, a colon and an index. */
        final List<String> fields, arguments;

        Row(String[] columns) {
            className = columns[0];
            fields = Arrays.asList(columns[1].split(" "));
            arguments = Arrays.asList(columns[2].split(" "));
        }
    }

    /** An object of such a class. Holders are equal if they refer to the same object. */
    private static final class Holder extends WeakReference<Object> {
        final int hash;
        String stack;
        int size, shrunkTo;

        Holder(Object object) {
            super(object);
            hash = System.identityHashCode(object);
        }

        @Override
        public int hashCode() {
            return hash;
        }

        @Override
        public boolean equals(Object other) {
            return other == this || other instanceof Holder && get() != null && ((Holder) other).get() == get();
        }
    }

    private static final List<Row> ROWS = new ArrayList<>();
    /**
     * The pools to shrink. Each has four columns: the class, the real size, a frame of the stack that makes the pool, and
     * the new size.
     */
    private static final List<String[]> TARGETS = new ArrayList<>();
    private static final Map<Holder, Holder> HOLDERS = new ConcurrentHashMap<>();
    private static final Set<String> LOGGED = new HashSet<>();
    private static File log;
    private static int nextSweep = 1024;

    private PoolShrinker() {
        super("poolproof-exit");
    }

    /** Starts if the folder belongs to {@code provoke}, and returns whether pools are shrunk in this run. */
    static boolean start(File folder, Instrumentation instrumentation) throws Exception {
        File rows = new File(folder, "rows"), shrink = new File(folder, "shrink");
        if (!rows.exists()) return false;
        for (String line : Files.readAllLines(rows.toPath())) ROWS.add(new Row(line.split("\t", -1)));
        if (shrink.exists()) for (String line : Files.readAllLines(shrink.toPath())) TARGETS.add(line.split("\t", -1));
        log = new File(folder, new File("/proc/self").getCanonicalFile().getName() + ".sizes");
        write("jvm");
        Fields.instrumentation = instrumentation;
        PoolShrinker sizes = new PoolShrinker();
        instrumentation.addTransformer(sizes, true);
        for (Class<?> type : instrumentation.getAllLoadedClasses()) {
            for (Row row : ROWS) if (row.className.equals(type.getName())) instrumentation.retransformClasses(type);
        }
        if (!shrink.exists()) Runtime.getRuntime().addShutdownHook(sizes);
        return shrink.exists();
    }

    /**
     * Runs as a healthy JVM exits, and lets the command see which threads never end. The command deletes the file when it
     * has looked.
     */
    @Override
    public void run() {
        try {
            File exiting = new File(log.getPath() + ".exiting");
            exiting.createNewFile();
            for (int tries = 0; tries < 100 && exiting.exists(); tries++) Thread.sleep(10);
        } catch (IOException | InterruptedException error) {
            // Without that information, the command only waits longer before it reports a hang.
        }
    }

    @Override
    public byte[] transform(ClassLoader loader, String internalName, Class<?> loaded, ProtectionDomain domain, byte[] bytes) {
        String name = String.valueOf(internalName).replace('/', '.');
        ClassFile file = null;
        for (int index = 0; index < ROWS.size(); index++) {
            if (!ROWS.get(index).className.equals(name) || !Transformer.seesHook(loader)) continue;
            if (file == null) file = new ClassFile(bytes);
            for (MethodCode code : file.methods) hook(code, ROWS.get(index), index);
        }
        return file == null ? null : file.write();
    }

    private static void hook(MethodCode code, Row row, int index) {
        Rewriter rewriter = new Rewriter(code, SELF);
        List<String> types = MethodCode.parameters(code.descriptor);
        for (int i = 0; i < types.size(); i++) {
            if (types.get(i).equals("I") && row.arguments.contains(code.name + ":" + i)) rewriter.filterArgument(i, index);
        }
        for (int pc = 0; pc < code.length; pc = code.next(pc)) {
            if (code.opcode(pc) != GETFIELD) continue;
            ClassFile.Member field = code.member(pc);
            if (field.owner.equals(row.className) && row.fields.contains(field.name)) rewriter.beforeWithTop(pc, index);
        }
        if (code.isConstructor() && !row.fields.contains("")) rewriter.atReturn(Value.RESULT, index);
    }

    /** The hook before a read of a size. It also runs at the end of a constructor, and {@code result} is then not null. */
    public static void at(Object object, Object result, int index) {
        if (object == null) return;
        try {
            Holder holder = holderOf(object);
            // The size that a constructor leaves is often only a default.
            if (result != null) return;
            synchronized (holder) {
                examine(object, holder, ROWS.get(index));
            }
        } catch (Throwable error) {
            write("failed\t" + ROWS.get(index).className + "\t" + Transformer.describe(error).replace('\n', ' '));
        }
    }

    /** The hook on an argument. {@code object} is null in a constructor. */
    public static int filter(Object object, int size, int index) {
        if (size < 1 || size > MOST_BOUNDED) return size;
        int limit = object != null ? holderOf(object).shrunkTo : note(ROWS.get(index), size, stack(), 0);
        return limit > 0 ? Math.min(size, limit) : size;
    }

    private static void examine(Object object, Holder holder, Row row) throws IllegalAccessException {
        for (String name : row.fields) {
            Field field = Fields.named(object.getClass(), name);
            int size = field == null ? 0 : field.getInt(object);
            if (size < 1 || size > MOST_BOUNDED) continue;
            if (holder.shrunkTo == 0 && size != holder.size) holder.shrunkTo = note(row, holder.size = size, holder.stack, holder.hash);
            if (holder.shrunkTo == 0) return;
            if (size > holder.shrunkTo) field.setInt(object, holder.shrunkTo);
        }
    }

    private static Holder holderOf(Object object) {
        Holder holder = new Holder(object), known = HOLDERS.get(holder);
        if (known != null) return known;
        holder.stack = stack();
        synchronized (HOLDERS) {
            if (HOLDERS.size() >= nextSweep) {
                for (Holder old : HOLDERS.keySet()) if (old.get() == null) HOLDERS.remove(old);
                nextSweep = 1024 + 2 * HOLDERS.size();
            }
            known = HOLDERS.putIfAbsent(holder, holder);
        }
        return known == null ? holder : known;
    }

    /** Logs a pool, and returns the size that the pool is to be shrunk to, or 0. */
    private static int note(Row row, int size, String stack, int holder) {
        for (String[] target : TARGETS) {
            if (!target[0].equals(row.className) || Integer.parseInt(target[1]) != size || !stack.contains(target[2])) continue;
            write("shrunk");
            return Integer.parseInt(target[3]);
        }
        if (TARGETS.isEmpty()) write("pool\t" + row.className + "\t" + size + "\t" + stack, "\t" + holder);
        return 0;
    }

    /** Formats this thread's stack, innermost first, with each frame as {@code class.method(file:line);}. */
    private static String stack() {
        StringBuilder text = new StringBuilder();
        for (StackTraceElement frame : new Throwable().getStackTrace()) {
            if (frame.getClassName().startsWith("poolproof.")) continue;
            text.append(frame.getClassName()).append('.').append(frame.getMethodName()).append('(');
            text.append(frame.getFileName() == null ? "" : frame.getFileName()).append(':').append(frame.getLineNumber()).append(");");
        }
        return text.toString();
    }

    private static void write(String line) {
        write(line, "");
    }

    /** Appends a line to the log, unless a line with the same start has been written. */
    private static synchronized void write(String start, String rest) {
        if (LOGGED.size() == MOST_LINES || !LOGGED.add(start)) return;
        try (FileOutputStream out = new FileOutputStream(log, true)) {
            out.write((start + rest + "\n").getBytes(StandardCharsets.UTF_8));
        } catch (IOException folderIsGone) {
            // The command has ended, and is about to end this process.
        }
    }
}
