package snowflaked;

/** Draws the keys of rows, for the adapters to Hibernate, MyBatis-Plus and the like. */
public final class Keys {
    private Keys() {
    }

    /**
     * Returns a new ID, drawn up to 10 ms ahead unless the client has a {@link SnowflakedBuilder#maxAge maximum age}.
     * This is no method of the client, so that a mock of the client needs only {@link Snowflaked#nextId}.
     */
    public static long next(Snowflaked client) {
        return client.keyStock == null ? client.nextId() : client.takeId(client.keyStock);
    }

    /** Returns a column's value if it is set, and otherwise a new ID of the column's type. Zero and "" count as unset. */
    public static Object fill(Snowflaked client, Class<?> type, Object current) {
        if (current != null && !current.equals(0L) && !current.equals("")) {
            return current;
        }
        long id = next(client);
        return type == String.class ? Long.toString(id) : (Object) id;
    }

    /** Throws {@link IllegalArgumentException} unless a column of this type can hold an ID. */
    public static void checkType(Class<?> type, String column) {
        if (type != long.class && type != Long.class && type != String.class) {
            throw new IllegalArgumentException(
                "@SnowflakeId needs a long, Long or String, but " + column + " is " + type.getName());
        }
    }
}
