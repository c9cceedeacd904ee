package application;

import com.baomidou.mybatisplus.core.toolkit.IdWorker;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.actuate.health.HealthIndicator;
import org.springframework.boot.actuate.health.Status;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.data.annotation.Id;
import org.springframework.data.jdbc.core.JdbcAggregateTemplate;
import org.springframework.jdbc.core.JdbcTemplate;
import snowflaked.Snowflaked;
import snowflaked.hibernate.SnowflakeId;

/** Starts on a Spring Boot from before 3.1, and draws numbers in each way that it has. */
@EnableAutoConfiguration
class OldBoot {
    record Parcel(@Id @SnowflakeId Long id) { }

    public static void main(String[] arguments) {
        try (var context = SpringApplication.run(OldBoot.class, "--spring.datasource.url=" + System.getenv("TEST_POSTGRES"),
                "--snowflaked.patience=1m", "--spring.main.banner-mode=off", "--logging.level.root=error")) {
            Plain.requireFromDaemon("the bean", context.getBean(Snowflaked.class).nextId());
            Plain.requireFromDaemon("IdWorker", IdWorker.getId());
            context.getBean(JdbcTemplate.class).execute("CREATE TABLE IF NOT EXISTS parcel (id bigint PRIMARY KEY)");
            Plain.requireFromDaemon("Spring Data JDBC", context.getBean(JdbcAggregateTemplate.class).save(new Parcel(null)).id());
            Status status = context.getBean("snowflakedHealthIndicator", HealthIndicator.class).health().getStatus();
            if (!status.equals(Status.UP)) {
                throw new AssertionError("the health is " + status);
            }
        }
    }
}
