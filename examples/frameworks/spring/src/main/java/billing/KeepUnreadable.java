package billing;

import org.springframework.amqp.rabbit.config.ContainerCustomizer;
import org.springframework.amqp.rabbit.listener.ConditionalRejectingErrorHandler;
import org.springframework.amqp.rabbit.listener.SimpleMessageListenerContainer;
import org.springframework.stereotype.Component;

/** Spring would acknowledge, and so drop, a message that it cannot convert once that has been retried. */
@Component // needed for retry
class KeepUnreadable implements ContainerCustomizer<SimpleMessageListenerContainer> {
  @Override
  public void configure(SimpleMessageListenerContainer container) {
    var errors = new ConditionalRejectingErrorHandler();
    errors.setDiscardFatalsWithXDeath(false);
    container.setErrorHandler(errors);
  }
}
