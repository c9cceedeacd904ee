package snowflaked;

import java.time.Duration;
import java.util.List;

/** What the builder has settled. A maximum age of zero draws nothing ahead. */
record Settings(
    Endpoint first, List<Endpoint> fallbacks, Duration patience, Duration maxAge, Duration keyMaxAge, Duration sequenceMaxAge) {

    /** Names the daemons for a message. */
    String daemons() {
        return fallbacks.isEmpty() ? first.toString() : first + " or its fallbacks " + fallbacks;
    }
}
