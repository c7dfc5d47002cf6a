import java.util.*;
import java.util.jar.*;
import org.objectweb.asm.*;
import org.objectweb.asm.tree.*;
import org.objectweb.asm.tree.analysis.*;

/**
 * Lists the calls in an agent's jar that could run a method of the application, one "caller callee" to a line.
 *
 * <p>It follows the application's objects through the agent's variables, fields, arrays and collections, without regard
 * to the order of statements. They enter through the parameters of public methods, as caught exceptions, and from the
 * JDK methods in {@link #SOURCES}. A call is listed if such an object is the receiver of a method that can be overridden,
 * or an argument of a JDK method that is not known to leave it alone.
 */
public final class Overridable implements Opcodes {
    private static final String SOURCES = "java/lang/Thread\\.currentThread|java/lang/reflect/(Field|Array)\\.get|java/lang/reflect/Method\\.invoke"
            + "|.*/Unsafe\\.get(Object|Reference).*|.*/LockSupport\\.getBlocker|java/lang/Class\\.getClassLoader|java/lang/invoke/\\w+Handle\\..*";
    /** JDK methods that only store, compare by identity or read the fields of any argument. */
    private static final String LEAVE_ALONE = "java/lang/System\\.(identityHashCode|arraycopy)|java/lang/reflect/(Field|Array)\\.[gs]et.*|.*/Unsafe\\.get.*"
            + "|java/lang/ref/\\w+\\.<init>|java/lang/Class\\.(isInstance|cast)|java/lang/Thread\\.holdsLock|java/lang/ThreadLocal\\.set|.*/LockSupport\\.getBlocker"
            + "|java/util/\\w*(List|Deque|Queue)\\.(add|addLast|addFirst|push|set)|java/util/IdentityHashMap\\..*|java/util/concurrent/atomic/.*"
            + "|java/util/Collections\\.singleton.*|java/util/Arrays\\.(copyOf|fill)|java/lang/(Integer|Boolean|String)\\.equals|java/lang/Throwable\\.addSuppressed";
    /** JDK methods that call methods of their first argument, a key, but only store the second. */
    private static final String MAP_PUT = "java/util/[\\w/]*Map\\.(put|putIfAbsent)";

    /**
     * A node in the graph of data flow: a variable, field, parameter or result, or the elements of the array or collection
     * in such a node.
     */
    private static final class FlowNode {
        boolean holdsApplicationObject, isIdentityMap;
        final Set<FlowNode> flowsTo = new HashSet<>();
        private FlowNode elements, mergedInto;

        FlowNode root() {
            return mergedInto == null ? this : (mergedInto = mergedInto.root());
        }

        FlowNode elements() {
            FlowNode root = root();
            return (root.elements == null ? root.elements = newNode() : root.elements).root();
        }
    }

    private static final Map<String, ClassNode> OWN = new TreeMap<>();
    private static final Map<Object, FlowNode> NAMED = new HashMap<>();
    private static final List<FlowNode> NODES = new ArrayList<>();
    /** The checks that run once the analysis knows which nodes may hold the application's objects. */
    private static final List<Runnable> CHECKS = new ArrayList<>();
    private static final Set<String> FOUND = new TreeSet<>();

    public static void main(String[] arguments) throws Exception {
        try (JarFile jar = new JarFile(arguments[0])) {
            for (JarEntry entry : Collections.list(jar.entries())) {
                if (!entry.getName().endsWith(".class")) continue;
                ClassNode type = new ClassNode();
                new ClassReader(jar.getInputStream(entry)).accept(type, 0);
                OWN.put(type.name, type);
            }
        }
        for (ClassNode type : OWN.values()) for (MethodNode method : type.methods) new Method(type, method).follow();
        for (boolean changed = true; changed; ) {
            changed = false;
            for (FlowNode from : NODES) {
                for (FlowNode to : from.flowsTo) {
                    changed |= from.root().holdsApplicationObject && !to.root().holdsApplicationObject || from.root().isIdentityMap && !to.root().isIdentityMap;
                    to.root().holdsApplicationObject |= from.root().holdsApplicationObject;
                    to.root().isIdentityMap |= from.root().isIdentityMap;
                }
            }
        }
        CHECKS.forEach(Runnable::run);
        FOUND.forEach(System.out::println);
    }

    private static FlowNode newNode() {
        NODES.add(new FlowNode());
        return NODES.get(NODES.size() - 1);
    }

    private static FlowNode named(Object key) {
        return NAMED.computeIfAbsent(key, unknown -> newNode()).root();
    }

    /**
     * Records an assignment, after which both sides share their elements. A type that cannot be extended holds no object of
     * the application.
     */
    private static void flow(FlowNode from, FlowNode to, Type type) {
        if (type.getSort() < Type.ARRAY || type.getSort() == Type.OBJECT && isClosed(type.getInternalName())) return;
        if (type.getSort() != Type.ARRAY) from.flowsTo.add(to);
        if (type.getSort() == Type.ARRAY || !type.getInternalName().equals("java/lang/Object")) merge(from.elements(), to.elements());
        else from.elements().flowsTo.add(to.elements());
    }

    private static void merge(FlowNode one, FlowNode other) {
        if (one == other) return;
        other.mergedInto = one;
        one.holdsApplicationObject |= other.holdsApplicationObject;
        if (one.elements == null) one.elements = other.elements;
        else if (other.elements != null) merge(one.elements.root(), other.elements.root());
    }

    /** Whether the application cannot extend a class. */
    private static boolean isClosed(String name) {
        return OWN.containsKey(name) || name.startsWith("java/lang/reflect/") || (header(name).access & ACC_FINAL) != 0;
    }

    private static ClassNode header(String name) {
        if (OWN.containsKey(name)) return OWN.get(name);
        ClassNode type = new ClassNode();
        try {
            new ClassReader(name).accept(type, ClassReader.SKIP_CODE);
        } catch (java.io.IOException absentFromThisJdk) {
            type.name = name;
        }
        return type;
    }

    /** Returns the nearest class, from {@code owner} upwards, that declares the field or method. */
    private static ClassNode declarer(String owner, String name, String descriptor) {
        ClassNode type = header(owner);
        boolean has = method(type, name, descriptor) != null || type.fields.stream().anyMatch(it -> it.name.equals(name) && it.desc.equals(descriptor));
        return has || type.superName == null ? type : declarer(type.superName, name, descriptor);
    }

    private static MethodNode method(ClassNode type, String name, String descriptor) {
        return type.methods.stream().filter(it -> it.name.equals(name) && it.desc.equals(descriptor)).findAny().orElse(null);
    }

    private static boolean isSubtype(ClassNode type, String of) {
        return type.name.equals(of) || type.interfaces.contains(of) || OWN.containsKey(type.superName) && isSubtype(OWN.get(type.superName), of);
    }

    private static final class Method extends SourceInterpreter {
        private static final Type OBJECT = Type.getType(Object.class);
        private final ClassNode owner;
        private final MethodNode method;
        private final String key;
        private final Map<Integer, AbstractInsnNode> parameters = new HashMap<>();
        private final Map<TryCatchBlockNode, AbstractInsnNode> caught = new HashMap<>();
        private Frame<SourceValue> frame;

        Method(ClassNode owner, MethodNode method) {
            super(ASM9);
            this.owner = owner;
            this.method = method;
            key = owner.name + "." + method.name + method.desc;
        }

        @Override
        public SourceValue newParameterValue(boolean isInstance, int local, Type type) {
            return new SourceValue(type.getSize(), parameters.computeIfAbsent(local, unknown -> new LabelNode()));
        }

        @Override
        public SourceValue newExceptionValue(TryCatchBlockNode block, Frame<SourceValue> handler, Type type) {
            AbstractInsnNode source = caught.computeIfAbsent(block, unknown -> new LabelNode());
            named(source).holdsApplicationObject = block.type == null || block.type.matches("java/lang/(Throwable|Exception|RuntimeException|Error)");
            return new SourceValue(1, source);
        }

        @Override
        public SourceValue copyOperation(AbstractInsnNode instruction, SourceValue value) {
            return value;
        }

        void follow() throws AnalyzerException {
            if (method.instructions.size() == 0) return;
            Frame<SourceValue>[] frames = new Analyzer<>(this).analyze(owner.name, method);
            int local = (method.access & ACC_STATIC) == 0 ? 1 : 0, index = 0;
            boolean isEntry = (owner.access & method.access & ACC_PUBLIC) != 0 && !owner.name.startsWith("poolproof/shared/") || method.name.equals("transform")
                    || owner.interfaces.stream().anyMatch(it -> it.startsWith("java/util/function/")) && (method.access & ACC_PUBLIC) != 0;
            for (Type type : Type.getArgumentTypes(method.desc)) {
                FlowNode parameter = named(key + index++);
                parameter.holdsApplicationObject |= isEntry && !type.getClassName().equals("java.lang.instrument.Instrumentation");
                flow(parameter, named(parameters.get(local)), type);
                local += type.getSize();
            }
            for (int i = 0; i < frames.length; i++) if ((frame = frames[i]) != null) follow(method.instructions.get(i));
        }

        /** The operand at this depth of the stack. */
        private FlowNode operand(int depth) {
            Set<AbstractInsnNode> sources = frame.getStack(frame.getStackSize() - 1 - depth).insns;
            if (sources.size() == 1) return named(sources.iterator().next());
            FlowNode any = newNode();
            for (AbstractInsnNode source : sources) flow(named(source), any, Type.getType(Collection.class));
            return any;
        }

        private void follow(AbstractInsnNode node) {
            int opcode = node.getOpcode();
            if (node instanceof FieldInsnNode) {
                FieldInsnNode access = (FieldInsnNode) node;
                FlowNode field = named(declarer(access.owner, access.name, access.desc).name + "." + access.name);
                if (opcode == GETFIELD || opcode == GETSTATIC) flow(field, named(node), Type.getType(access.desc));
                else flow(operand(0), field, Type.getType(access.desc));
            } else if (opcode == CHECKCAST) {
                Type type = Type.getObjectType(((TypeInsnNode) node).desc);
                flow(operand(0), named(node), type);
                // An array from the application holds the application's objects.
                if (type.getSort() == Type.ARRAY) flow(operand(0), named(node).elements(), type.getElementType());
            } else if (opcode == AALOAD) {
                flow(operand(1).elements(), named(node), OBJECT);
            } else if (opcode == AASTORE) {
                flow(operand(0), operand(2).elements(), OBJECT);
            } else if (opcode == ARETURN) {
                flow(operand(0), named(key), Type.getReturnType(method.desc));
            } else if (opcode == NEW) {
                named(node).isIdentityMap = ((TypeInsnNode) node).desc.equals("java/util/IdentityHashMap");
            } else if (node instanceof MethodInsnNode) {
                call((MethodInsnNode) node);
            } else if (node instanceof InvokeDynamicInsnNode) {
                report("invokedynamic, which this check does not follow");
            }
        }

        private void call(MethodInsnNode call) {
            if (call.owner.startsWith("[")) {
                flow(operand(0).elements(), named(call).elements(), OBJECT);
                return;
            }
            Type[] types = Type.getArgumentTypes(call.desc);
            ClassNode declarer = declarer(call.owner, call.name, call.desc);
            if (!OWN.containsKey(declarer.name)) {
                callJdk(call, declarer, types);
                return;
            }
            for (ClassNode type : OWN.values()) {
                if (type != declarer && (call.name.equals("<init>") || !isSubtype(type, call.owner))) continue;
                String callee = type.name + "." + call.name + call.desc;
                for (int i = 0; i < types.length; i++) flow(operand(types.length - 1 - i), named(callee + i), types[i]);
                flow(named(callee), named(call), Type.getReturnType(call.desc));
            }
        }

        private void callJdk(MethodInsnNode call, ClassNode declarer, Type[] types) {
            String callee = (OWN.containsKey(call.owner) ? declarer.name : call.owner) + "." + call.name;
            boolean isStatic = call.getOpcode() == INVOKESTATIC;
            FlowNode result = named(call), receiver = isStatic ? result : operand(types.length);
            Type returned = Type.getReturnType(call.desc);
            FlowNode source = newNode();
            // The analysis does not follow a weak reference through the agent's subclasses, so any referent counts as the
            // application's.
            source.holdsApplicationObject = callee.matches(SOURCES) || callee.matches("java/lang/ref/\\w+\\.get");
            flow(source, result, returned);
            MethodNode target = method(declarer, call.name, call.desc);
            boolean isOpen = !isClosed(call.owner) && (target == null || (target.access & ACC_FINAL) == 0);
            if (!isStatic && call.getOpcode() != INVOKESPECIAL && isOpen) CHECKS.add(() -> reportIf(receiver.root().holdsApplicationObject, callee));
            if (!isStatic && !isClosed(call.owner)) {
                if (returned.equals(OBJECT)) flow(receiver.elements(), result, OBJECT);
                else if (returned.getSort() >= Type.ARRAY && call.owner.startsWith("java/util/")) flow(receiver.elements(), result.elements(), OBJECT);
                if (!returned.equals(OBJECT) && call.owner.equals("java/lang/Thread")) flow(receiver, result, returned);
            }
            for (int i = 0; i < types.length; i++) {
                if (types[i].getSort() < Type.ARRAY || types[i].getSort() == Type.OBJECT && isClosed(types[i].getInternalName())) continue;
                FlowNode argument = operand(types.length - 1 - i);
                boolean isMapValue = i == 1 && callee.matches(MAP_PUT), isArray = types[i].getSort() == Type.ARRAY;
                if (call.owner.startsWith("java/util/") || call.owner.equals("java/lang/ThreadLocal")) {
                    boolean onlyLooks = call.name.matches("get|contains.*|remove|indexOf");
                    if (!onlyLooks) flow(types[i].equals(OBJECT) ? argument : argument.elements(), receiver.elements(), OBJECT);
                }
                if (callee.matches(LEAVE_ALONE) || isMapValue) continue;
                // A list that is a key, or is printed, calls the same method on each of its elements.
                CHECKS.add(() -> reportIf(!receiver.root().isIdentityMap
                        && (!isArray && argument.root().holdsApplicationObject || !callee.endsWith(".asList") && argument.elements().holdsApplicationObject), callee + "(argument)"));
            }
        }

        private void reportIf(boolean holdsApplicationObject, String callee) {
            if (holdsApplicationObject) report(callee);
        }

        private void report(String callee) {
            FOUND.add(owner.name.replaceAll(".*/", "") + "." + method.name + " " + callee.replaceAll(".*/", ""));
        }
    }
}
