package poolproof.record;

import java.io.File;
import java.io.FileOutputStream;
import java.io.IOException;
import java.nio.charset.StandardCharsets;

/** The log file, whose format {@code log.rs} describes. Each line is written immediately, so a crash loses nothing. */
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

    /** Logs a new entry and returns its id. The facts are keys and values in turn. */
    synchronized int declare(String type, Object... facts) {
        write(++count + "\tis\t" + type, facts);
        return count;
    }

    /** Logs more facts about an entry. */
    synchronized void add(int id, Object... facts) {
        write(Integer.toString(id), facts);
    }

    private void write(String start, Object[] facts) {
        StringBuilder line = new StringBuilder(start);
        for (Object fact : facts) line.append('\t').append(fact == null ? "" : fact.toString().replace('\t', ' ').replace('\n', ' '));
        try {
            out.write(line.append('\n').toString().getBytes(StandardCharsets.UTF_8));
        } catch (IOException e) {
            // Renaming works even on a full disk, and the new name makes the reader refuse the log.
            file.renameTo(new File(file + ".broken"));
        }
    }

    synchronized void close() {
        try {
            out.close();
        } catch (IOException e) {
            // The recording has ended, so nobody reads the file any more.
        }
    }
}
