package snowflaked.spring;

import java.time.Duration;
import org.springframework.boot.context.properties.ConfigurationProperties;

/**
 * The {@code snowflaked.*} properties. Most are the settings of {@link snowflaked.SnowflakedBuilder}.
 *
 * @param tls whether to use TLS and trust what the JVM trusts
 * @param sslBundle the name of an SSL bundle to trust instead, which turns TLS on
 */
@ConfigurationProperties("snowflaked")
public record SnowflakedProperties(
    String socket, String address, String user, String password, boolean tls, String sslBundle,
    Duration patience, Duration maxAge) {

    /** Leaves out the password. */
    @Override
    public String toString() {
        return "SnowflakedProperties[socket=" + socket + ", address=" + address + ", user=" + user + "]";
    }
}
