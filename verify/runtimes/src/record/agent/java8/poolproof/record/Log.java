package poolproof.record;

import java.io.File;
import java.io.FileOutputStream;
import java.io.IOException;
import java.nio.charset.StandardCharsets;

/** The file that {@code log.rs} reads and describes. Each line is written at once, so a crash loses nothing. */
final class Log {
    private final File file;
    private final FileOutputStream out;
    private int count;

    Log(File folder) throws IOException {
        File fresh;
        do fresh = new File(folder, System.nanoTime() + ".log");
        while (!fresh.createNewFile());
        file = fresh;
        out = new FileOutputStream(file);
    }

    /** Logs something new, with keys and values in turn, and returns its id. */
    synchronized int declare(String type, Object... facts) {
        write(++count + "\tis\t" + type, facts);
        return count;
    }

    /** Logs more about it. */
    synchronized void add(int id, Object... facts) {
        write(Integer.toString(id), facts);
    }

    private void write(String start, Object[] facts) {
        StringBuilder line = new StringBuilder(start);
        for (Object fact : facts) line.append('\t').append(fact == null ? "" : fact.toString().replace('\t', ' ').replace('\n', ' '));
        try {
            out.write(line.append('\n').toString().getBytes(StandardCharsets.UTF_8));
        } catch (IOException e) {
            // A full disk still allows this, and the reader then refuses the log.
            file.renameTo(new File(file + ".broken"));
        }
    }

    synchronized void close() {
        try {
            out.close();
        } catch (IOException e) {
            // Nobody reads it any more.
        }
    }
}
