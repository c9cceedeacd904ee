package snowflaked;

import java.io.IOException;
import java.util.concurrent.TimeUnit;
import java.util.function.LongSupplier;

/**
 * Which daemon a pipeline talks to. Each pipeline has its own, so a daemon that refuses counters goes on serving IDs.
 * Only the thread that holds the pipeline uses it.
 */
final class Route {
    /** Each return to a first daemon that is still in trouble delays calls. */
    static final long RETURN_NANOS = TimeUnit.SECONDS.toNanos(30);

    private final Settings settings;
    private final LongSupplier clock;
    private boolean away;
    private long leftAt;
    private int fallback;
    private Endpoint connected;

    Route(Settings settings, LongSupplier clock) {
        this.settings = settings;
        this.clock = clock;
    }

    /** Returns after how many failures in a row every daemon has been tried. The first may come up twice. */
    static int attemptsForAll(Settings settings) {
        return 2 * settings.fallbacks().size() + 1;
    }

    Connection connect(Deadline until) throws IOException {
        connected = wanted();
        if (settings.fallbacks().isEmpty()) {
            return connected.connect(until);
        }
        // A silent daemon must leave time for the others.
        long share = settings.patience().toNanos() / (settings.fallbacks().size() + 2);
        try {
            return connected.connect(new Deadline(System.nanoTime() + share));
        } catch (IOException | RefusalException e) {
            // One fallback's bad login or certificate must not end a call that another daemon can serve.
            if (away) {
                throw new IOException(connected + " failed with " + e);
            }
            throw e;
        }
    }

    /** Reports whether the last connection leads to a daemon that is no longer the one to ask. */
    boolean hasMoved() {
        return wanted() != connected;
    }

    /** Turns from the daemon of the last connection to the next one. */
    void moveOn() {
        if (settings.fallbacks().isEmpty()) {
            return;
        }
        if (away) {
            fallback = (fallback + 1) % settings.fallbacks().size();
            away = fallback != 0;
        } else {
            away = true;
            leftAt = clock.getAsLong();
        }
    }

    private Endpoint wanted() {
        away = away && clock.getAsLong() - leftAt < RETURN_NANOS;
        return away ? settings.fallbacks().get(fallback) : settings.first();
    }
}
