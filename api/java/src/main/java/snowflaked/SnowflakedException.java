package snowflaked;

/** Any failure of a call. A write that fails was not applied, unless {@link #mayHaveBeenApplied} says otherwise. */
public class SnowflakedException extends RuntimeException {
    private static final long serialVersionUID = 1L;

    SnowflakedException(String message, Throwable cause) {
        super(message, cause);
    }

    /** Reports whether the call was a write to a counter that may have taken effect, or may still. */
    public boolean mayHaveBeenApplied() {
        return false;
    }
}
