package snowflaked;

import java.io.IOException;
import java.net.SocketTimeoutException;
import java.nio.file.AccessDeniedException;
import java.security.cert.CertificateException;

/** A failure to connect to the daemon or to hear back from it. */
public final class UnreachableException extends SnowflakedException {
    private static final long serialVersionUID = 1L;

    UnreachableException(String daemons, IOException cause) {
        super("cannot reach snowflaked at " + daemons + ": " + cause + "; " + remedy(cause), cause);
    }

    static boolean mayPass(IOException cause) {
        return !(cause instanceof AccessDeniedException) && !isDistrust(cause);
    }

    private static boolean isDistrust(Throwable failure) {
        return failure.getCause() instanceof CertificateException;
    }

    private static String remedy(IOException cause) {
        if (cause instanceof AccessDeniedException) {
            return "add this user to the socket's group and log in again";
        }
        if (isDistrust(cause)) {
            return "trust the authority that signed its certificate, and use a name that is in it";
        }
        if (cause instanceof SocketTimeoutException) {
            return "the daemon is not answering, so look at snowflaked status";
        }
        return "start it with systemctl start snowflaked or snowflaked serve, or check where and how the client connects";
    }
}
