package snowflaked;

import java.io.IOException;
import java.net.SocketTimeoutException;
import java.nio.file.AccessDeniedException;
import java.security.cert.CertificateException;

/** A failure to connect to the daemon or to hear back from it. */
public final class UnreachableException extends SnowflakedException {
    private static final long serialVersionUID = 1L;

    UnreachableException(Endpoint endpoint, IOException cause) {
        super("cannot reach snowflaked at " + endpoint + ": " + cause + "; " + remedy(cause), cause);
    }

    boolean mayPass() {
        return !(getCause() instanceof AccessDeniedException) && !isDistrust(getCause());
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
