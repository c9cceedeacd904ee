package snowflaked.spring;

import static org.springframework.util.StringUtils.hasLength;
import static org.springframework.util.StringUtils.hasText;

import java.nio.file.Path;
import java.security.NoSuchAlgorithmException;
import java.util.Objects;
import java.util.Optional;
import javax.net.ssl.SSLContext;
import org.apache.commons.logging.LogFactory;
import org.springframework.beans.factory.BeanFactory;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.boot.context.properties.EnableConfigurationProperties;
import org.springframework.boot.ssl.SslBundles;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Import;
import snowflaked.Snowflaked;
import snowflaked.SnowflakedBuilder;

/** Makes a {@link Snowflaked} bean, and connects it to the libraries that the application has. */
@AutoConfiguration(beforeName = "com.baomidou.mybatisplus.autoconfigure.IdentifierGeneratorAutoConfiguration")
@EnableConfigurationProperties(SnowflakedProperties.class)
@Import({
    HibernateConfiguration.class, MybatisPlusConfiguration.class, DataJdbcConfiguration.class,
    JsonNumbers.Jackson2.class, JsonNumbers.Jackson3.class, Health.Boot3.class, Health.Boot4.class})
public class SnowflakedAutoConfiguration {
    @Bean
    @ConditionalOnMissingBean
    Snowflaked snowflaked(SnowflakedProperties properties, BeanFactory beans) throws NoSuchAlgorithmException {
        if (properties.fake()) {
            LogFactory.getLog(getClass()).warn("snowflaked.fake is on, so numbers can repeat; use it only in tests");
            return Snowflaked.fake();
        }
        SnowflakedBuilder builder = Snowflaked.builder();
        // Spring reads $SNOWFLAKED_SOCKET as the socket property, so both may be set.
        if (hasText(properties.address())) {
            builder.address(properties.address());
        } else if (hasText(properties.socket())) {
            builder.socket(Path.of(properties.socket().strip()));
        }
        if (hasText(properties.sslBundle())) {
            // Not a parameter, because Spring Boot before 3.1 lacks the class and could not read this method.
            builder.tls(beans.getBean(SslBundles.class).getBundle(properties.sslBundle().strip()).createSslContext());
        } else if (properties.tls()) {
            builder.tls(SSLContext.getDefault());
        }
        logIn(builder, properties);
        Optional.ofNullable(properties.fallbackAddresses())
            .ifPresent(addresses -> builder.fallbackAddresses(addresses.toArray(String[]::new)));
        Optional.ofNullable(properties.patience()).ifPresent(builder::patience);
        Optional.ofNullable(properties.maxAge()).ifPresent(builder::maxAge);
        Optional.ofNullable(properties.sequenceMaxAge()).ifPresent(builder::sequenceMaxAge);
        return builder.build();
    }

    private static void logIn(SnowflakedBuilder builder, SnowflakedProperties properties) {
        if (hasText(properties.user()) || hasLength(properties.password())) {
            String user = hasText(properties.user()) ? properties.user().strip() : "default";
            builder.login(user, Objects.requireNonNullElse(properties.password(), ""));
        }
    }
}
