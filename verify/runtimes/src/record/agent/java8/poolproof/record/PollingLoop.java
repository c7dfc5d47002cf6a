package poolproof.record;

import static poolproof.record.Opcodes.*;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import poolproof.record.ClassFile.Member;

/**
 * A loop that waits for another thread without blocking: it reads some state, pauses, and does no work of its own. Such
 * loops are found in the bytecode, because a healthy run may never execute their bodies.
 */
final class PollingLoop {
    private static final List<String> CLOCK_METHODS =
            Arrays.asList("nanoTime", "currentTimeMillis", "now", "isBefore", "isAfter", "currentThread", "isInterrupted", "interrupted");
    /** The calls by which a loop makes progress towards its own end. */
    private static final List<String> ADVANCING_METHODS = Arrays.asList("hasNext", "next", "hasMoreElements", "read", "readLine");
    private static final List<String> TIME_TYPES = Arrays.asList("I", "J", "Ljava/time/Duration;", "Ljava/util/concurrent/TimeUnit;");
    /** The search for a pause follows calls to the class's own methods to this depth. */
    private static final int MOST_HELPERS = 2;

    /** The offsets of the loop's conditional branches. At least one of them runs whenever the loop is reached. */
    final List<Integer> tests = new ArrayList<>();
    boolean checksFuture;
    private boolean pauses, readsState, doesWork, counts, stores, callsOut;

    private PollingLoop(MethodCode code, int from, int to, Recording recording, int depth) {
        for (int pc = from, previous = 0; pc <= to && pc < code.length; pc = code.next(pc)) {
            int opcode = code.opcode(pc);
            if (isTest(opcode)) tests.add(pc);
            // A counting loop begins by testing the variable that it increments.
            counts |= opcode == IINC && code.opcode(pc + 1) == loadedInt(code, from);
            // JaCoCo marks each branch that runs by storing true in an array, which is no work of the loop's own.
            boolean isProbe = opcode == BASTORE && previous == ICONST_1;
            previous = opcode;
            if (isProbe) continue;
            stores |= opcode == IINC || opcode >= ISTORE && opcode <= SASTORE || opcode == PUTSTATIC || opcode == PUTFIELD;
            readsState |= opcode >= IALOAD && opcode <= SALOAD;
            if (opcode == GETSTATIC || opcode == GETFIELD) {
                String type = code.member(pc).descriptor;
                readsState |= !type.equals("J") && !type.endsWith("/TimeUnit;") && !type.endsWith("/PrintStream;");
            } else if (opcode >= INVOKEVIRTUAL && opcode <= INVOKEINTERFACE) {
                addCall(code, pc, recording, depth);
            }
        }
    }

    /** Returns the polling loops of a method. */
    static List<PollingLoop> in(MethodCode code, Recording recording) {
        List<PollingLoop> loops = new ArrayList<>();
        for (int pc : code.backwardJumps()) {
            if (code.opcode(pc) == JSR) continue;
            PollingLoop loop = new PollingLoop(code, pc + (short) code.operand(pc), pc, recording, 0);
            if (loop.polls()) loops.add(loop);
        }
        return loops;
    }

    private boolean polls() {
        if (tests.isEmpty()) return false;
        if (checksFuture && !doesWork && !callsOut) return true;
        return pauses ? checksFuture || readsState && !doesWork && !counts : readsState && !doesWork && !stores && !callsOut;
    }

    private void addCall(MethodCode code, int pc, Recording recording, int depth) {
        Member call = code.member(pc);
        int after = code.opcode(code.next(pc));
        boolean isVoid = call.descriptor.endsWith("V");
        if (isVoid && (isNamedLikePause(call.name) || code.opcode(pc) == INVOKESTATIC && takesOnlyTime(call) && isWatched(call, code, recording)
                || onlyPauses(code.file, call, recording, depth))) {
            pauses = true;
        } else if (isVoid || after == POP || after == POP2) {
            // A call to the JDK or to a logger, such as printing, does not count as work.
            doesWork = doesWork || call.owner.startsWith("java.util.concurrent.") || isWatched(call, code, recording);
            callsOut = true;
        } else if (!CLOCK_METHODS.contains(call.name)) {
            readsState = true;
            doesWork |= ADVANCING_METHODS.contains(call.name);
            checksFuture |= call.name.equals("isDone");
            callsOut |= !call.name.equals("isDone") && !call.owner.startsWith("java.util.concurrent.atomic.");
        }
    }

    private static boolean isWatched(Member call, MethodCode caller, Recording recording) {
        return call.owner.equals(caller.file.name) || recording.watches(call.owner);
    }

    private static boolean isNamedLikePause(String name) {
        String lower = name.toLowerCase(Locale.ROOT);
        return lower.contains("sleep") || lower.contains("pause") || lower.contains("backoff") || lower.equals("yield") || lower.equals("onspinwait");
    }

    private static boolean takesOnlyTime(Member call) {
        List<String> parameters = MethodCode.parameters(call.descriptor);
        return !parameters.isEmpty() && TIME_TYPES.containsAll(parameters);
    }

    private static boolean onlyPauses(ClassFile file, Member call, Recording recording, int depth) {
        if (depth == MOST_HELPERS || !call.owner.equals(file.name)) return false;
        for (MethodCode helper : file.methods) {
            if (!helper.name.equals(call.name) || !helper.descriptor.equals(call.descriptor)) continue;
            PollingLoop body = new PollingLoop(helper, 0, helper.length, recording, depth + 1);
            return body.pauses && !body.doesWork;
        }
        return false;
    }

    /** Returns the int variable that an instruction loads, or -1. */
    private static int loadedInt(MethodCode code, int pc) {
        int opcode = code.opcode(pc);
        return opcode == ILOAD ? code.opcode(pc + 1) : opcode >= ILOAD_0 && opcode <= ILOAD_3 ? opcode - ILOAD_0 : -1;
    }

    private static boolean isTest(int opcode) {
        return opcode >= IFEQ && opcode <= IF_ACMPNE || opcode == IFNULL || opcode == IFNONNULL;
    }
}
