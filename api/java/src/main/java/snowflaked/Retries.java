package snowflaked;

import java.io.IOException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Predicate;

/** Repeats an attempt while its failure may pass and the client's patience lasts. */
final class Retries {
    private static final long FIRST_PAUSE_NANOS = TimeUnit.MILLISECONDS.toNanos(1);
    private static final long MAX_PAUSE_NANOS = TimeUnit.MILLISECONDS.toNanos(100);

    /** An attempt that throws {@link IOException} must be harmless to repeat. */
    interface Attempt<A> {
        A make(Deadline until) throws IOException;
    }

    private final Settings settings;
    private final long patienceNanos;
    private volatile boolean closed;

    Retries(Settings settings) {
        this.settings = settings;
        this.patienceNanos = settings.patience().toNanos();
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
        return run(attempt, RefusalException::mayPass);
    }

    <A> A run(Attempt<A> attempt, Predicate<RefusalException> repeatable) {
        Deadline until = new Deadline(System.nanoTime() + patienceNanos);
        int untried = Route.attemptsForAll(settings);
        for (long pause = FIRST_PAUSE_NANOS; true; pause = Math.min(2 * pause, MAX_PAUSE_NANOS)) {
            checkWanted();
            long began = System.nanoTime();
            untried--;
            try {
                return attempt.make(until);
            } catch (RefusalException e) {
                // How long one daemon will refuse does not matter while another may answer.
                long lasts = untried > 0 ? 0 : e.retryAfter().toNanos();
                if (!repeatable.test(e) || lasts > until.nanosLeft()) {
                    throw e;
                }
                pause(Math.max(pause, Math.min(lasts, MAX_PAUSE_NANOS)), began, until, e);
            } catch (IOException e) {
                checkWanted();
                UnreachableException unreachable = new UnreachableException(settings.daemons(), e);
                if (!UnreachableException.mayPass(e)) {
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
