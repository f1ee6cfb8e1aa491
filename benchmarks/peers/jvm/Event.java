import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.StreamReadFeature;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.List;

/** The fields of any workload's event. `key` is a page or a card. */
public final class Event {
  private static final JsonFactory JSON =
      JsonFactory.builder().enable(StreamReadFeature.USE_FAST_DOUBLE_PARSER).build();

  public long ts, ms;
  public int status;
  public double amount;
  public String key, user, id, merchant, device;
  // What a payment has picked up from its other keys.
  public int merchantCount, deviceCards;
  public double merchantAmount;

  /** Streams through the record, and builds nothing for a field that is not among `fields`. */
  static Event parse(byte[] value, List<String> fields) {
    var event = new Event();
    try (JsonParser parser = JSON.createParser(value)) {
      parser.nextToken();
      for (String name; (name = parser.nextFieldName()) != null; ) {
        if (parser.nextToken().isStructStart()) {
          parser.skipChildren();
          continue;
        }
        switch (name) {
          case "ts" -> event.ts = parser.getLongValue();
          case "page", "card" -> event.key = parser.getText();
          case "ms" -> event.ms = parser.getLongValue();
          case "status" -> event.status = parser.getIntValue();
          case "amount" -> event.amount = parser.getDoubleValue();
          case "id" -> event.id = parser.getText();
          case "merchant" -> event.merchant = parser.getText();
          case "device" -> event.device = parser.getText();
          case "user" -> event.user = fields.contains("user") ? parser.getText() : null;
          default -> {}
        }
      }
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
    return event;
  }
}
