package snowflaked.spring;

import com.fasterxml.jackson.annotation.JsonFormat;
import java.util.stream.Stream;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.boot.autoconfigure.condition.ConditionalOnProperty;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import snowflaked.hibernate.SnowflakeId;

/** With {@code snowflaked.json-strings=false}, Spring Boot's mappers write a {@link SnowflakeId} as a number. */
final class JsonNumbers {
    private static final String STRINGS = "snowflaked.json-strings";

    private JsonNumbers() {
    }

    /** Replaces only the very format that comes with the annotation, so one that the application has given stays. */
    private static JsonFormat.Value replace(JsonFormat format) {
        boolean ours = format != null && Stream.of(SnowflakeId.class.getAnnotations())
            .anyMatch(part -> part.annotationType().getAnnotation(JsonFormat.class) == format);
        return ours ? JsonFormat.Value.forShape(JsonFormat.Shape.NUMBER) : null;
    }

    @Configuration(proxyBeanMethods = false)
    @ConditionalOnClass(com.fasterxml.jackson.databind.Module.class)
    @ConditionalOnProperty(name = STRINGS, havingValue = "false")
    static class Jackson2 {
        @Bean
        com.fasterxml.jackson.databind.Module snowflakedJackson2Numbers() {
            var numbers = new com.fasterxml.jackson.databind.introspect.NopAnnotationIntrospector() {
                private static final long serialVersionUID = 1L;

                @Override
                public JsonFormat.Value findFormat(com.fasterxml.jackson.databind.introspect.Annotated member) {
                    return replace(member.getAnnotation(JsonFormat.class));
                }
            };
            return new com.fasterxml.jackson.databind.module.SimpleModule(STRINGS) {
                private static final long serialVersionUID = 1L;

                @Override
                public void setupModule(SetupContext context) {
                    context.insertAnnotationIntrospector(numbers);
                }
            };
        }
    }

    @Configuration(proxyBeanMethods = false)
    @ConditionalOnClass(tools.jackson.databind.JacksonModule.class)
    @ConditionalOnProperty(name = STRINGS, havingValue = "false")
    static class Jackson3 {
        @Bean
        tools.jackson.databind.JacksonModule snowflakedJackson3Numbers() {
            var numbers = new tools.jackson.databind.introspect.NopAnnotationIntrospector() {
                private static final long serialVersionUID = 1L;

                @Override
                public JsonFormat.Value findFormat(
                        tools.jackson.databind.cfg.MapperConfig<?> config, tools.jackson.databind.introspect.Annotated member) {
                    return replace(member.getAnnotation(JsonFormat.class));
                }
            };
            return new tools.jackson.databind.module.SimpleModule(STRINGS) {
                private static final long serialVersionUID = 1L;

                @Override
                public void setupModule(SetupContext context) {
                    context.insertAnnotationIntrospector(numbers);
                }
            };
        }
    }
}
