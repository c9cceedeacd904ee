package snowflaked;

import java.net.SocketTimeoutException;

/** A moment on {@link System#nanoTime}. */
record Deadline(long nanoTime) {
    long nanosLeft() {
        return nanoTime - System.nanoTime();
    }

    /** Returns a timeout for a socket. It is never zero, which a socket takes to mean no limit. */
    int millisLeft() throws SocketTimeoutException {
        long left = nanosLeft();
        if (left <= 0) {
            throw passed();
        }
        return (int) Math.min(left / 1_000_000 + 1, Integer.MAX_VALUE);
    }

    Deadline orLater(Deadline other) {
        return other.nanoTime - nanoTime > 0 ? other : this;
    }

    static SocketTimeoutException passed() {
        return new SocketTimeoutException("no answer within the client's patience");
    }
}
