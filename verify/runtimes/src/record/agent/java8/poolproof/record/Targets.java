package poolproof.record;

import java.util.List;

/** Notices that a method which should be hooked is gone, as after a renaming in a new version. Its events would be lost. */
final class Targets {
    private Targets() {}

    /** A method that is to be hooked, under any of the signatures that it has had. */
    interface Target {
        boolean matches(String name, String descriptor);

        /** Whether no event is lost if the class lacks the method. */
        boolean isOptional();

        /** The signatures, for a message. */
        String describe();
    }

    /** Logs a gap for each required target that matches none of the class's methods. */
    static void check(ClassFile file, List<? extends Target> targets, Recording recording) {
        for (Target target : targets) {
            boolean isFound = target.isOptional();
            for (Code code : file.methods) isFound |= target.matches(code.name, code.descriptor);
            if (!isFound) recording.gap("this version of " + file.name + " has no method " + target.describe() + ", so its events are missing");
        }
    }

    /** Logs a gap if a {@code java.*} class with a required target does not exist. Any other class may be absent. */
    static void checkExists(String className, List<? extends Target> targets, Recording recording) {
        boolean isRequired = false;
        for (Target target : targets) isRequired |= className.startsWith("java.") && !target.isOptional();
        if (isRequired && Object.class.getResource("/" + className.replace('.', '/') + ".class") == null) {
            recording.gap("this JDK has no class " + className + ", so its events are missing");
        }
    }
}
