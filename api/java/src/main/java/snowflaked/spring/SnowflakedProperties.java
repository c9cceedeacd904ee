package snowflaked.spring;

import java.time.Duration;
import java.util.List;
import org.springframework.boot.context.properties.ConfigurationProperties;

/**
 * The {@code snowflaked.*} properties. Most are the settings of {@link snowflaked.SnowflakedBuilder}.
 *
 * @param tls whether to use TLS and trust what the JVM trusts
 * @param sslBundle the name of an SSL bundle to trust instead, which turns TLS on
 * @param fake whether to use {@link snowflaked.Snowflaked#fake} and no daemon
 */
@ConfigurationProperties("snowflaked")
public record SnowflakedProperties(
    String socket, String address, List<String> fallbackAddresses, String user, String password, boolean tls, String sslBundle,
    Duration patience, Duration maxAge, Duration sequenceMaxAge, boolean fake) {

    /** Leaves out the password. */
    @Override
    public String toString() {
        return "SnowflakedProperties[socket=" + socket + ", address=" + address + ", user=" + user + "]";
    }
}
