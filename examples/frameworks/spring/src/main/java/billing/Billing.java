package billing;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.springframework.amqp.rabbit.annotation.Exchange;
import org.springframework.amqp.rabbit.annotation.Queue;
import org.springframework.amqp.rabbit.annotation.QueueBinding;
import org.springframework.amqp.rabbit.annotation.RabbitListener;
import org.springframework.amqp.support.converter.JacksonJsonMessageConverter;
import org.springframework.amqp.support.converter.MessageConverter;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.context.annotation.Bean;

/** A service that declares its own exchange and queue. Run it with: mvn spring-boot:run */
@SpringBootApplication
public class Billing {
  public record Order(String id, String product) {}

  public static void main(String[] args) {
    SpringApplication.run(Billing.class, args);
  }

  @Bean
  MessageConverter json() {
    return new JacksonJsonMessageConverter();
  }

  @RabbitListener(
      bindings = @QueueBinding(
          value = @Queue("billing"),
          exchange = @Exchange(name = "orders", type = "topic"),
          key = "order.paid"))
  void charge(Order order) throws IOException {
    System.out.println("attempt " + order.id());
    if (!Files.readAllLines(Path.of("catalog.txt")).contains(order.product())) {
      throw new IllegalStateException("No price for " + order.product());
    }
    System.out.println("charged " + order.id());
  }
}
