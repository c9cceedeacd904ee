package snowflaked;

import java.time.Duration;
import java.util.Map;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** The daemon's answer when it will not do what was asked. The message is a code, then the cause and the remedy. */
public final class RefusalException extends SnowflakedException {
    private static final long serialVersionUID = 1L;

    private static final Set<String> PASSING = Set.of("CLOCKBEHIND", "CLOCKAHEAD", "NOSLOT", "STORAGE", "UNAVAILABLE");
    private static final String RETRY_HINT = "; retry in ";
    private static final Pattern DURATION_PART = Pattern.compile("(\\d+(?:\\.\\d+)?)(ns|µs|ms|s|m|h)");
    private static final Map<String, Double> NANOS = Map.of("ns", 1.0, "µs", 1e3, "ms", 1e6, "s", 1e9, "m", 60e9, "h", 3600e9);

    RefusalException(String line, Throwable cause) {
        super(line, cause);
    }

    /** Returns the first word of the refusal, such as {@code FROZEN} or {@code NOPERM}. */
    public String code() {
        return getMessage().split(" ", 2)[0];
    }

    /** Returns how long the refusal is expected to last, or zero if the daemon did not say. */
    public Duration retryAfter() {
        int hint = getMessage().lastIndexOf(RETRY_HINT);
        if (hint < 0) {
            return Duration.ZERO;
        }
        double nanos = 0;
        Matcher part = DURATION_PART.matcher(getMessage().substring(hint));
        while (part.find()) {
            nanos += Double.parseDouble(part.group(1)) * NANOS.get(part.group(2));
        }
        return Duration.ofNanos(Math.round(nanos));
    }

    @Override
    public boolean mayHaveBeenApplied() {
        return code().equals("UNCERTAIN");
    }

    boolean mayPass() {
        return PASSING.contains(code());
    }
}
