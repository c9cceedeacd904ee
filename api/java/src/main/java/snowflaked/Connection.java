package snowflaked;

import java.io.Closeable;
import java.io.IOException;

/** A connection to the daemon, on which every wait ends at a deadline. One thread uses it at a time, and any may close it. */
abstract class Connection {
    private final Resp replies = new Resp(into -> receive(into, this.deadline));
    private Deadline deadline;

    /** A failed write of which the daemon saw nothing. */
    static final class NotSentException extends IOException {
        private static final long serialVersionUID = 1L;

        NotSentException(IOException cause) {
            super(cause.getMessage(), cause);
        }
    }

    final Resp.Reply read(Deadline until) throws IOException {
        deadline = until;
        return replies.read();
    }

    abstract void send(byte[] requests, Deadline until) throws IOException;

    /** Waits for at least one byte, and returns how many came or -1 at the end. */
    abstract int receive(byte[] into, Deadline until) throws IOException;

    /** Reports whether a request could be lost on this idle connection with no {@link NotSentException} to show it. */
    abstract boolean isStale();

    abstract void close();

    static void discard(Closeable resource) {
        try {
            resource.close();
        } catch (IOException e) {
            // Nothing more can be done with it, and no caller's result depends on it.
        }
    }
}
