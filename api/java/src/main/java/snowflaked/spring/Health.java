package snowflaked.spring;

import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.boot.autoconfigure.condition.ConditionalOnExpression;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import snowflaked.RefusalException;
import snowflaked.Snowflaked;

/** Actuator's health is DOWN while the client gets no ID. Spring Boot 4 has moved the classes, so there are two forms. */
final class Health {
    private static final String ENABLED = "${management.health.snowflaked.enabled:${management.health.defaults.enabled:true}}";
    private static final String BEAN = "snowflakedHealthIndicator";

    private Health() {
    }

    private static void check(Snowflaked client) {
        try {
            client.nextId();
        } catch (RefusalException e) {
            // A user who only counts may not draw IDs, and the daemon has answered.
            if (!e.code().equals("NOPERM")) {
                throw e;
            }
        }
    }

    @Configuration(proxyBeanMethods = false)
    @ConditionalOnClass(org.springframework.boot.actuate.health.HealthIndicator.class)
    @ConditionalOnExpression(ENABLED)
    static class Boot3 {
        @Bean(BEAN)
        @ConditionalOnMissingBean(name = BEAN)
        org.springframework.boot.actuate.health.HealthIndicator indicator(Snowflaked client) {
            return new org.springframework.boot.actuate.health.AbstractHealthIndicator() {
                @Override
                protected void doHealthCheck(org.springframework.boot.actuate.health.Health.Builder health) {
                    check(client);
                    health.up();
                }
            };
        }
    }

    @Configuration(proxyBeanMethods = false)
    @ConditionalOnClass(org.springframework.boot.health.contributor.HealthIndicator.class)
    @ConditionalOnExpression(ENABLED)
    static class Boot4 {
        @Bean(BEAN)
        @ConditionalOnMissingBean(name = BEAN)
        org.springframework.boot.health.contributor.HealthIndicator indicator(Snowflaked client) {
            return new org.springframework.boot.health.contributor.AbstractHealthIndicator() {
                @Override
                protected void doHealthCheck(org.springframework.boot.health.contributor.Health.Builder health) {
                    check(client);
                    health.up();
                }
            };
        }
    }
}
