package poolproof.record;

import static poolproof.record.Opcodes.*;

import java.util.ArrayList;
import java.util.List;
import java.util.regex.Pattern;
import poolproof.record.ClassFile.Member;

/**
 * A loop that waits for another thread without blocking: it looks at something, pauses, and does no work of its own.
 * It is found in the code, since a healthy run may never go round it.
 */
final class Polling {
    private static final Pattern PAUSE = Pattern.compile("(?i).*(sleep|pause|backoff).*|yield|onSpinWait");
    /** The descriptor of a call that is given nothing but a time. */
    private static final Pattern TIME = Pattern.compile("\\(([IJ]|Ljava/time/Duration;|Ljava/util/concurrent/TimeUnit;)+\\)V");
    private static final Pattern CLOCK = Pattern.compile("nanoTime|currentTimeMillis|now|isBefore|isAfter|currentThread|(isI|i)nterrupted");
    /** Calls by which a loop comes to its own end. */
    private static final Pattern ADVANCE = Pattern.compile("hasNext|next|hasMoreElements|read|readLine");
    /** How many of the class's own methods deep a pause is looked for. */
    private static final int MOST_HELPERS = 2;

    /** The loop's conditional branches, of which at least one is reached whenever the loop is. */
    final List<Integer> tests = new ArrayList<>();
    boolean checksFuture;
    private boolean pauses, looks, works, counts, stores, callsOut;

    private Polling(Code code, int from, int to, Recording recording, int depth) {
        for (int pc = from, previous = 0; pc <= to && pc < code.length; pc = code.next(pc)) {
            int opcode = code.opcode(pc);
            if (isTest(opcode)) tests.add(pc);
            // A `for` begins by testing the variable that it counts in.
            counts |= opcode == IINC && code.opcode(pc + 1) == loadedInt(code, from);
            // JaCoCo marks each branch that runs by storing true in an array, which is no work of the loop's own.
            boolean isProbe = opcode == BASTORE && previous == ICONST_1;
            previous = opcode;
            if (isProbe) continue;
            stores |= opcode == IINC || opcode >= ISTORE && opcode <= SASTORE || opcode == PUTSTATIC || opcode == PUTFIELD;
            looks |= opcode >= IALOAD && opcode <= SALOAD;
            if (opcode == GETSTATIC || opcode == GETFIELD) {
                String type = code.file.member(code.operand(pc)).descriptor;
                looks |= !type.equals("J") && !type.endsWith("/TimeUnit;") && !type.endsWith("/PrintStream;");
            } else if (opcode >= INVOKEVIRTUAL && opcode <= INVOKEINTERFACE) {
                addCall(code, pc, recording, depth);
            }
        }
    }

    /** The loops of a method that poll. */
    static List<Polling> in(Code code, Recording recording) {
        List<Polling> loops = new ArrayList<>();
        for (int pc = 0; pc < code.length; pc = code.next(pc)) {
            boolean branches = isTest(code.opcode(pc)) || code.opcode(pc) == GOTO;
            if (!branches || (short) code.operand(pc) > 0) continue;
            Polling loop = new Polling(code, pc + (short) code.operand(pc), pc, recording, 0);
            if (loop.polls()) loops.add(loop);
        }
        return loops;
    }

    private boolean polls() {
        if (tests.isEmpty()) return false;
        if (checksFuture && !works && !callsOut) return true;
        return pauses ? checksFuture || looks && !works && !counts : looks && !works && !stores && !callsOut;
    }

    private void addCall(Code code, int pc, Recording recording, int depth) {
        Member call = code.file.member(code.operand(pc));
        int after = code.opcode(code.next(pc));
        boolean isConcurrent = call.owner.startsWith("java.util.concurrent."), isOwn = recording.watches(call.owner) || call.owner.equals(code.file.name);
        if (PAUSE.matcher(call.name).matches() && call.descriptor.endsWith("V")
                || isOwn && code.opcode(pc) == INVOKESTATIC && TIME.matcher(call.descriptor).matches()
                || onlyPauses(code.file, call, recording, depth)) {
            pauses = true;
        } else if (call.descriptor.endsWith("V") || after == POP || after == POP2) {
            // What the JDK and loggers do for it, such as printing, is no work.
            works |= isOwn || isConcurrent;
            callsOut = true;
        } else if (!CLOCK.matcher(call.name).matches()) {
            looks = true;
            works |= ADVANCE.matcher(call.name).matches();
            checksFuture |= call.name.equals("isDone");
            callsOut |= !call.name.equals("isDone") && !call.owner.startsWith("java.util.concurrent.atomic.");
        }
    }

    private static boolean onlyPauses(ClassFile file, Member call, Recording recording, int depth) {
        if (depth == MOST_HELPERS || !call.owner.equals(file.name) || !call.descriptor.endsWith("V")) return false;
        for (Code helper : file.methods) {
            if (!helper.name.equals(call.name) || !helper.descriptor.equals(call.descriptor)) continue;
            Polling body = new Polling(helper, 0, helper.length, recording, depth + 1);
            return body.pauses && !body.works;
        }
        return false;
    }

    /** The variable that an instruction loads as an int, or -1. */
    private static int loadedInt(Code code, int pc) {
        int opcode = code.opcode(pc);
        return opcode == ILOAD ? code.opcode(pc + 1) : opcode >= ILOAD_0 && opcode <= ILOAD_3 ? opcode - ILOAD_0 : -1;
    }

    private static boolean isTest(int opcode) {
        return opcode >= IFEQ && opcode <= IF_ACMPNE || opcode == IFNULL || opcode == IFNONNULL;
    }
}
