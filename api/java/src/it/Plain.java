package application;

import java.time.Duration;
import snowflaked.Snowflaked;
import snowflaked.hibernate.SnowflakeId;

/** Draws a number with nothing but the jar and the JDK. */
final class Plain {
    /** The annotation must compile with no warning where Hibernate and Jackson are missing. */
    record Order(@SnowflakeId long id) { }

    private Plain() {
    }

    public static void main(String[] arguments) {
        try (Snowflaked client = Snowflaked.builder().patience(Duration.ofMinutes(1)).build()) {
            requireFromDaemon("nextId", new Order(client.nextId()).id());
        }
    }

    /** .ci/java starts the daemon in datacenter 13 as worker 21. */
    static void requireFromDaemon(String source, long id) {
        if ((id >> 12 & 1023) != 13 * 32 + 21) {
            throw new AssertionError(source + " gave " + id + ", which is not the daemon's");
        }
        System.out.println(source + " gave " + id);
    }
}
