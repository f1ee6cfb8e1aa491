import com.datadoghq.sketch.ddsketch.DDSketch;
import com.datadoghq.sketch.ddsketch.encoding.ByteArrayInput;
import com.datadoghq.sketch.ddsketch.encoding.GrowingByteArrayOutput;
import com.datadoghq.sketch.ddsketch.mapping.LogarithmicMapping;
import com.datadoghq.sketch.ddsketch.store.UnboundedSizeDenseStore;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import org.apache.datasketches.hll.HllSketch;
import org.apache.datasketches.hll.TgtHllType;

/** One window's aggregates, with a binary encoding. A sketch exists only if its field is read. */
final class Summary {
  private static final byte[] NONE = {};
  private static final LogarithmicMapping ONE_PERCENT = new LogarithmicMapping(0.01);

  long requests, errors, total, newest;
  long low = Long.MAX_VALUE, high = Long.MIN_VALUE;
  HllSketch users;
  DDSketch latencies;

  Summary add(Windows.Event event, boolean distinct, boolean quantiles) {
    requests++;
    errors += event.status() >= 500 ? 1 : 0;
    total += event.ms();
    newest = Math.max(newest, event.ts());
    low = Math.min(low, event.ms());
    high = Math.max(high, event.ms());
    if (distinct) {
      users = users != null ? users : new HllSketch(12, TgtHllType.HLL_8);
      users.update(event.user());
    }
    if (quantiles) {
      latencies = latencies != null ? latencies : newLatencies();
      latencies.accept(event.ms());
    }
    return this;
  }

  Object column(String name) {
    return switch (name) {
      case "requests" -> requests;
      case "total" -> total;
      case "low" -> low;
      case "high" -> high;
      case "users" -> Math.round(users.getEstimate());
      case "p50_ms" -> latencies.getValueAtQuantile(0.5);
      case "p99_ms" -> latencies.getValueAtQuantile(0.99);
      case "error_rate" -> (double) errors / requests;
      default -> throw new IllegalArgumentException(name);
    };
  }

  byte[] encode() {
    byte[] hll = users == null ? NONE : users.toCompactByteArray();
    byte[] buckets = NONE;
    if (latencies != null) {
      var output = GrowingByteArrayOutput.withInitialCapacity(512);
      try {
        latencies.encode(output, true);
      } catch (IOException error) {
        throw new UncheckedIOException(error);
      }
      buckets = output.trimmedCopy();
    }
    return ByteBuffer.allocate(6 * Long.BYTES + Integer.BYTES + hll.length + buckets.length)
        .putLong(requests).putLong(errors).putLong(total).putLong(newest).putLong(low).putLong(high)
        .putInt(hll.length).put(hll).put(buckets)
        .array();
  }

  static Summary decode(byte[] bytes) {
    var buffer = ByteBuffer.wrap(bytes);
    var summary = new Summary();
    summary.requests = buffer.getLong();
    summary.errors = buffer.getLong();
    summary.total = buffer.getLong();
    summary.newest = buffer.getLong();
    summary.low = buffer.getLong();
    summary.high = buffer.getLong();
    int hllLength = buffer.getInt();
    if (hllLength > 0) {
      byte[] hll = new byte[hllLength];
      buffer.get(hll);
      summary.users = HllSketch.heapify(hll);
    }
    if (buffer.hasRemaining()) {
      summary.latencies = newLatencies();
      try {
        summary.latencies.decodeAndMergeWith(
            ByteArrayInput.wrap(bytes, buffer.position(), buffer.remaining()));
      } catch (IOException error) {
        throw new UncheckedIOException(error);
      }
    }
    return summary;
  }

  private static DDSketch newLatencies() {
    return new DDSketch(ONE_PERCENT, UnboundedSizeDenseStore::new);
  }
}
