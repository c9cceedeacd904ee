package snowflaked;

import java.io.IOException;

/** Something that answers requests. Its {@code toString} names it in messages. */
interface Endpoint {
    /** Returns a connection that is logged in. */
    Connection connect(Deadline until) throws IOException;
}
