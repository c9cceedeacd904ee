package snowflaked.spring;

import static org.springframework.util.StringUtils.hasLength;
import static org.springframework.util.StringUtils.hasText;

import java.nio.file.Path;
import java.security.NoSuchAlgorithmException;
import java.util.Objects;
import java.util.Optional;
import javax.net.ssl.SSLContext;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.beans.factory.config.BeanPostProcessor;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.boot.context.properties.EnableConfigurationProperties;
import org.springframework.boot.ssl.SslBundles;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.context.annotation.Import;
import org.springframework.orm.jpa.AbstractEntityManagerFactoryBean;
import snowflaked.Snowflaked;
import snowflaked.SnowflakedBuilder;
import snowflaked.hibernate.SnowflakeIdGenerator;

/** Makes a {@link Snowflaked} bean, and hands it to Hibernate and MyBatis-Plus if the application has them. */
@AutoConfiguration(beforeName = "com.baomidou.mybatisplus.autoconfigure.IdentifierGeneratorAutoConfiguration")
@EnableConfigurationProperties(SnowflakedProperties.class)
@Import(MybatisPlusConfiguration.class)
public class SnowflakedAutoConfiguration {
    @Bean
    @ConditionalOnMissingBean
    Snowflaked snowflaked(SnowflakedProperties properties, ObjectProvider<SslBundles> bundles) throws NoSuchAlgorithmException {
        SnowflakedBuilder builder = Snowflaked.builder();
        if (hasText(properties.socket())) {
            builder.socket(Path.of(properties.socket().strip()));
        }
        if (hasText(properties.address())) {
            builder.address(properties.address());
        }
        if (hasText(properties.user()) || hasLength(properties.password())) {
            String user = hasText(properties.user()) ? properties.user().strip() : "default";
            builder.login(user, Objects.requireNonNullElse(properties.password(), ""));
        }
        if (hasText(properties.sslBundle())) {
            builder.tls(bundles.getObject().getBundle(properties.sslBundle().strip()).createSslContext());
        } else if (properties.tls()) {
            builder.tls(SSLContext.getDefault());
        }
        Optional.ofNullable(properties.patience()).ifPresent(builder::patience);
        Optional.ofNullable(properties.maxAge()).ifPresent(builder::maxAge);
        return builder.build();
    }

    @Configuration(proxyBeanMethods = false)
    @ConditionalOnClass(AbstractEntityManagerFactoryBean.class)
    static class ForHibernate {
        /** Unlike Spring Boot's customizer of Hibernate's settings, this also reaches factories that the application declares. */
        @Bean
        static BeanPostProcessor snowflakedHibernateSetting(ObjectProvider<Snowflaked> client) {
            return new BeanPostProcessor() {
                @Override
                public Object postProcessBeforeInitialization(Object bean, String name) {
                    if (bean instanceof AbstractEntityManagerFactoryBean factory) {
                        factory.getJpaPropertyMap()
                            .computeIfAbsent(SnowflakeIdGenerator.CLIENT_SETTING, key -> client.getObject());
                    }
                    return bean;
                }
            };
        }
    }
}
