package snowflaked.testing;

import com.zaxxer.hikari.HikariDataSource;
import java.util.List;
import java.util.Objects;
import org.springframework.jdbc.core.JdbcTemplate;

/** The PostgreSQL that .ci/java starts. */
public final class Postgres {
    public static final String URL =
        Objects.requireNonNull(System.getenv("TEST_POSTGRES"), "TEST_POSTGRES must be a JDBC URL; .ci/java sets it");
    public static final HikariDataSource POOL = new HikariDataSource();
    public static final JdbcTemplate SQL = new JdbcTemplate(POOL);

    static {
        POOL.setJdbcUrl(URL);
    }

    private Postgres() {
    }

    public static void recreate(String table, String columns) {
        SQL.execute("DROP TABLE IF EXISTS " + table + "; CREATE TABLE " + table + " (" + columns + ")");
    }

    public static List<Long> numbers(String query) {
        return SQL.queryForList(query, Long.class);
    }
}
