import java.nio.file.*;
import java.util.regex.*;

/**
 * Runs many exported files in one JVM, because compiling a file takes much longer than running it. The files differ
 * only in their data, so this class extracts the data from each file's text blocks and passes it to one compiled copy.
 */
public class Batch {
    public static void main(String[] files) throws Exception {
        for (String file : files) {
            String source = Files.readString(Path.of(file));
            String scenario = constant(source, "SCENARIO");
            boolean passed = source.contains("Steering.confirms(")
                ? Steering.confirms(scenario, constant(source, "TRACE"), constant(source, "HANG"))
                : new Stress().completes(scenario, constant(source, "LOAD"), runs(source));
            System.out.print("\0" + (passed ? 0 : 1) + "\0");
        }
        System.out.flush();
        System.exit(0);
    }

    static String constant(String source, String name) {
        int start = source.indexOf("String " + name + " = ");
        String[] parts = source.substring(start, source.indexOf("\"\"\");", start)).split("\"\"\"");
        StringBuilder text = new StringBuilder();
        for (int i = 1; i < parts.length; i += 2) text.append(parts[i].substring(1).stripIndent().translateEscapes());
        return text.toString();
    }

    static int runs(String source) {
        Matcher call = Pattern.compile("LOAD, (\\d+)\\)").matcher(source);
        call.find();
        return Integer.parseInt(call.group(1));
    }
}
