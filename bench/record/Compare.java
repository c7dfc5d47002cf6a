import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;

/**
 * Compares the CPU time of a {@link Workload} in a bare JVM and in a recorded JVM.
 *
 * <p>The speed of a virtual machine drifts by more than the agent costs. Both JVMs therefore stay alive and take turns
 * at short rounds, and each recorded round is compared with the bare round next to it.
 *
 * <p>The arguments are the workload's name and then the words of the command that records a program.
 */
public final class Compare {
    private static final int WARM_UP_ROUNDS = 50, MEASURED_ROUNDS = 50;

    private Compare() {}

    public static void main(String[] arguments) throws Exception {
        List<String> java = List.of(System.getProperty("java.home") + "/bin/java", "-cp", System.getProperty("java.class.path"),
                "-Djava.io.tmpdir=" + System.getProperty("java.io.tmpdir"), "Workload", arguments[0]);
        List<String> recordedJava = new ArrayList<>(List.of(arguments).subList(1, arguments.length));
        recordedJava.addAll(java);
        Jvm bare = new Jvm(java), recorded = new Jvm(recordedJava);
        for (int round = -WARM_UP_ROUNDS; round < MEASURED_ROUNDS; round++) {
            (round % 2 == 0 ? bare : recorded).runRound(round);
            (round % 2 == 0 ? recorded : bare).runRound(round);
        }
        bare.finish();
        recorded.finish();
        double[] ratios = IntStream.range(0, MEASURED_ROUNDS).mapToDouble(round -> recorded.nanos[round] / bare.nanos[round]).toArray();
        System.out.printf("%s: %.0f ns bare, %.0f ns recorded, ratio %.2f (quartiles %.2f and %.2f); whole process %.0f ms and %.0f ms%n",
                arguments[0], quartile(bare.nanos, 2), quartile(recorded.nanos, 2), quartile(ratios, 2), quartile(ratios, 1),
                quartile(ratios, 3), bare.processMillis, recorded.processMillis);
    }

    private static double quartile(double[] values, int which) {
        return Arrays.stream(values).sorted().toArray()[values.length * which / 4];
    }

    /** A process that runs the workload. */
    private static final class Jvm {
        /** The CPU time of one operation in each measured round. */
        final double[] nanos = new double[MEASURED_ROUNDS];
        /** The CPU time of the process so far, with its start-up and its JIT compilers. */
        double processMillis;
        private final Process process;
        private final BufferedReader output;

        Jvm(List<String> command) throws IOException {
            process = new ProcessBuilder(command).redirectError(ProcessBuilder.Redirect.DISCARD).start();
            output = new BufferedReader(new InputStreamReader(process.getInputStream()));
        }

        /** Rounds with negative numbers only warm the JVM up. */
        void runRound(int round) throws IOException {
            process.getOutputStream().write('\n');
            process.getOutputStream().flush();
            String answer = output.readLine();
            if (answer == null) throw new IOException("the workload ended early");
            String[] times = answer.split(" ");
            if (round >= 0) nanos[round] = Double.parseDouble(times[0]);
            processMillis = Double.parseDouble(times[1]);
        }

        void finish() throws IOException, InterruptedException {
            process.getOutputStream().close();
            output.lines().count();
            process.waitFor();
        }
    }
}
