import com.fasterxml.jackson.core.JsonGenerator;
import java.io.DataInput;
import java.io.DataOutput;
import java.io.IOException;
import java.util.Arrays;
import java.util.HashMap;

/** A card's payments, with running totals for the whole window and for its last ten minutes. */
public final class Payments implements Trail {
  private static final long TEN_MINUTES = 600_000;
  // Up to so many, looking through the merchants is faster than a map, and much smaller.
  private static final int FEW = 16;

  // The window is from `first` to `end`, and its last ten minutes are from `recent`.
  private long[] times = new long[8];
  private double[] amounts = new double[8];
  private String[] merchants = new String[8];
  private int first, recent, end, distinct;
  private double total, recentTotal;
  private HashMap<String, Integer> visits;
  private String id; // of the payment just added; only its own row needs it

  @Override
  public void add(Event event, long size) {
    add(event.ts, event.amount, event.merchant, size);
    id = event.id;
  }

  /** For any key's payments. It counts the distinct values of `other`. */
  void add(long time, double amount, String other, long size) {
    while (recent < end && times[recent] <= time - TEN_MINUTES) {
      recentTotal -= amounts[recent++];
    }
    while (first < end && times[first] <= time - size) {
      total -= amounts[first];
      distinct -= visit(merchants[first++], -1) ? 0 : 1;
    }
    append(time, amount, other);
  }

  int count() {
    return end - first;
  }

  double total() {
    return total;
  }

  int distinct() {
    return distinct;
  }

  private void append(long time, double amount, String merchant) {
    if (end == times.length) {
      moveTo(this, Math.max(8, 2 * (end - first)));
    }
    if (visits == null && end - first > FEW) {
      visits = new HashMap<>();
      for (int at = first; at < end; at++) {
        visits.merge(merchants[at], 1, Integer::sum);
      }
    }
    distinct += visit(merchant, 1) ? 0 : 1;
    total = first == end ? amount : total + amount;
    recentTotal = recent == end ? amount : recentTotal + amount;
    times[end] = time;
    amounts[end] = amount;
    merchants[end++] = merchant;
  }

  /** Counts a payment that comes or goes. Returns whether the window has others to its merchant. */
  private boolean visit(String merchant, int change) {
    if (visits != null) {
      Integer now = visits.merge(merchant, change, (a, b) -> a + b == 0 ? null : a + b);
      return now != null && now > Math.max(change, 0);
    }
    for (int at = first; at < end; at++) {
      if (merchants[at].equals(merchant)) {
        return true;
      }
    }
    return false;
  }

  private void moveTo(Payments target, int room) {
    int from = first;
    target.times = Arrays.copyOfRange(times, from, from + room);
    target.amounts = Arrays.copyOfRange(amounts, from, from + room);
    target.merchants = Arrays.copyOfRange(merchants, from, from + room);
    target.first = 0;
    target.recent = recent - from;
    target.end = end - from;
  }

  @Override
  public void writeColumn(String name, JsonGenerator row) throws IOException {
    switch (name) {
      case "id" -> {
        row.writeString(id);
        id = null;
      }
      case "count_10m" -> row.writeNumber(end - recent);
      case "amount_10m" -> row.writeNumber(recentTotal);
      case "count_24h" -> row.writeNumber(end - first);
      case "amount_24h" -> row.writeNumber(total);
      case "merchants_24h" -> row.writeNumber(distinct);
      default -> throw new IllegalArgumentException(name);
    }
  }

  @Override
  public void write(DataOutput out) throws IOException {
    out.writeInt(end - first);
    for (int at = first; at < end; at++) {
      out.writeLong(times[at]);
      out.writeDouble(amounts[at]);
      out.writeUTF(merchants[at]);
    }
  }

  /** All count as recent, until the next payment drops those that are not. */
  @Override
  public void read(DataInput in) throws IOException {
    for (int left = in.readInt(); left > 0; left--) {
      append(in.readLong(), in.readDouble(), in.readUTF());
    }
  }

  @Override
  public Payments copy() {
    var copy = new Payments();
    moveTo(copy, Math.max(8, end - first + 1));
    copy.distinct = distinct;
    copy.total = total;
    copy.recentTotal = recentTotal;
    copy.visits = visits == null ? null : new HashMap<>(visits);
    return copy;
  }
}
