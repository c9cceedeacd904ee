package snowflaked;

import java.io.IOException;
import java.time.Duration;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;

/** Repeats an attempt while its failure may pass and the client's patience lasts. */
final class Retries {
    private static final long FIRST_PAUSE_NANOS = TimeUnit.MILLISECONDS.toNanos(1);
    private static final long MAX_PAUSE_NANOS = TimeUnit.MILLISECONDS.toNanos(100);

    /** An attempt that throws {@link IOException} must be harmless to repeat. */
    interface Attempt<A> {
        A make(Deadline until) throws IOException;
    }

    private final Endpoint endpoint;
    private final long patienceNanos;
    private volatile boolean closed;

    Retries(Endpoint endpoint, Duration patience) {
        this.endpoint = endpoint;
        this.patienceNanos = patience.toNanos();
    }

    void close() {
        closed = true;
    }

    void checkOpen() {
        if (closed) {
            throw new SnowflakedException("the snowflaked client is closed", null);
        }
    }

    <A> A run(Attempt<A> attempt) {
        Deadline until = new Deadline(System.nanoTime() + patienceNanos);
        for (long pause = FIRST_PAUSE_NANOS; true; pause = Math.min(2 * pause, MAX_PAUSE_NANOS)) {
            checkWanted();
            long began = System.nanoTime();
            try {
                return attempt.make(until);
            } catch (RefusalException e) {
                long lasts = e.retryAfter().toNanos();
                if (!e.mayPass() || lasts > until.nanosLeft()) {
                    throw e;
                }
                pause(Math.max(pause, Math.min(lasts, MAX_PAUSE_NANOS)), began, until, e);
            } catch (IOException e) {
                checkWanted();
                UnreachableException unreachable = new UnreachableException(endpoint, e);
                if (!unreachable.mayPass()) {
                    throw unreachable;
                }
                pause(pause, began, until, unreachable);
            }
        }
    }

    private void checkWanted() {
        checkOpen();
        if (Thread.currentThread().isInterrupted()) {
            throw new SnowflakedException("the thread was interrupted", new InterruptedException());
        }
    }

    /** Gives up if an attempt like the last would not fit: its timeout would hide the cause and put a write in doubt. */
    private static void pause(long nanos, long lastBegan, Deadline until, SnowflakedException failure) {
        if (until.nanosLeft() < System.nanoTime() - lastBegan + 2 * nanos) {
            throw failure;
        }
        LockSupport.parkNanos(nanos);
    }
}
