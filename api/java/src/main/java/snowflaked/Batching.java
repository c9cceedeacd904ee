package snowflaked;

import java.io.IOException;
import java.util.List;

/** How calls of one kind share a round trip. */
interface Batching<Q, A> {
    /** Returns the part of one round trip that the request takes up, where 1 is all of it. */
    double share(Q request);

    byte[] encode(List<Call<Q, A>> calls);

    /** Reads the replies and completes every call, unless it throws. */
    void answer(List<Call<Q, A>> calls, Connection connection, Deadline until) throws IOException;
}
