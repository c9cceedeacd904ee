package snowflaked;

import java.net.InetSocketAddress;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Objects;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import javax.net.ssl.SSLContext;

/** The settings of a {@link Snowflaked} client. All are optional. */
public final class SnowflakedBuilder {
    private static final Pattern ADDRESS = Pattern.compile("([^\\s:/@]+|\\[[^\\s\\]]+]):(\\d{1,5})");
    private static final Duration LONGEST = Duration.ofDays(365);

    private Path socket;
    private InetSocketAddress address;
    private SSLContext tls;
    private byte[] login;
    private Duration patience = Duration.ofSeconds(5);
    private Duration maxAge = Duration.ZERO;

    SnowflakedBuilder() {
    }

    /** Names the daemon's Unix socket. By default it is {@code $SNOWFLAKED_SOCKET}, the system's, or else the user's. */
    public SnowflakedBuilder socket(Path path) {
        socket = Objects.requireNonNull(path, "the socket");
        return this;
    }

    /** Connects over TCP to the daemon's {@code --listen} address, given as {@code host:port}. That needs a login. */
    public SnowflakedBuilder address(String hostAndPort) {
        Matcher parts = ADDRESS.matcher(hostAndPort.strip());
        if (!parts.matches()) {
            // The text is not quoted, since a URL given by mistake may hold a password.
            throw new IllegalArgumentException("the address must be host:port, with an IPv6 host in brackets");
        }
        address = InetSocketAddress.createUnresolved(parts.group(1), Integer.parseInt(parts.group(2)));
        return this;
    }

    /** Uses TLS on the address. The daemon's certificate must be for the address's host, and trusted by the context. */
    public SnowflakedBuilder tls(SSLContext context) {
        tls = Objects.requireNonNull(context, "the TLS context");
        return this;
    }

    /** Logs in as a user of the daemon's {@code --users-file}. */
    public SnowflakedBuilder login(String user, String password) {
        login = Resp.request("AUTH", Objects.requireNonNull(user, "the user"), Objects.requireNonNull(password, "the password"));
        return this;
    }

    /** Sets the longest that a call may take, with all its retries. The default is five seconds. */
    public SnowflakedBuilder patience(Duration longest) {
        patience = within("the patience", longest, Duration.ofMillis(1));
        return this;
    }

    /**
     * Lets the client return IDs that were drawn up to this long before the call. They are unique and increase within
     * the client, but may be below those that another process got a moment earlier. The default, zero, draws none ahead.
     */
    public SnowflakedBuilder maxAge(Duration oldest) {
        maxAge = within("the maximum age", oldest, Duration.ZERO);
        return this;
    }

    /** Returns the client. It does not connect yet. */
    public Snowflaked build() {
        if (socket != null && address != null) {
            throw new IllegalArgumentException("give a socket or an address, not both");
        }
        if (tls != null && address == null) {
            throw new IllegalArgumentException("TLS needs an address; a Unix socket has none");
        }
        Endpoint endpoint = new Endpoint(socket, address, tls, login);
        return new Snowflaked(endpoint, new Retries(endpoint, patience), maxAge.toNanos());
    }

    private static Duration within(String what, Duration value, Duration least) {
        if (value.compareTo(least) < 0 || value.compareTo(LONGEST) > 0) {
            throw new IllegalArgumentException(what + " must be from " + least.toMillis() + " ms to a year, not " + value);
        }
        return value;
    }
}
