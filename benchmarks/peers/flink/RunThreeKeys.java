import java.util.ArrayList;
import java.util.Comparator;
import java.util.PriorityQueue;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.ListState;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.configuration.GlobalConfiguration;
import org.apache.flink.runtime.state.StateInitializationContext;
import org.apache.flink.runtime.state.StateSnapshotContext;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.api.watermark.Watermark;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;
import org.apache.flink.util.Collector;

/**
 * A payment passes its merchant, its device and its card, and picks up each one's values.
 *
 * <p>It sorts just once, which is enough only because each step has a single task.
 */
public final class RunThreeKeys {
  public static void main(String[] args) throws Exception {
    Job job = Job.read(args[1]);
    var settings = GlobalConfiguration.loadConfiguration(args[0]);
    var flink = StreamExecutionEnvironment.getExecutionEnvironment(settings);
    var times =
        WatermarkStrategy.<Event>forMonotonousTimestamps()
            .withTimestampAssigner((event, stamp) -> event.ts);
    flink
        .fromSource(RunKeyed.source(job), times, "events")
        .transform("sort", Types.POJO(Event.class), new Sort())
        .keyBy(event -> event.merchant, Types.STRING)
        .process(new Visit(true, 3_600_000))
        .keyBy(event -> event.device, Types.STRING)
        .process(new Visit(false, job.windows().get(0).size()))
        .keyBy(event -> event.key, Types.STRING)
        .process(new ByCard(job))
        .sinkTo(RunKeyed.sink(job));
    flink.execute(job.name());
  }

  static final class Sort extends AbstractStreamOperator<Event>
      implements OneInputStreamOperator<Event, Event> {
    private transient PriorityQueue<Event> waiting;
    private transient ListState<Event> stored;

    @Override
    public void initializeState(StateInitializationContext context) throws Exception {
      var descriptor = new ListStateDescriptor<>("waiting", Types.POJO(Event.class));
      stored = context.getOperatorStateStore().getListState(descriptor);
      waiting = new PriorityQueue<>(Comparator.comparingLong(event -> event.ts));
      stored.get().forEach(waiting::add);
    }

    @Override
    public void snapshotState(StateSnapshotContext context) throws Exception {
      stored.update(new ArrayList<>(waiting));
    }

    @Override
    public void processElement(StreamRecord<Event> record) {
      waiting.add(record.getValue());
    }

    @Override
    public void processWatermark(Watermark mark) {
      var record = new StreamRecord<Event>(null);
      while (!waiting.isEmpty() && waiting.peek().ts <= mark.getTimestamp()) {
        output.collect(record.replace(waiting.poll()));
      }
    }
  }

  static final class Visit extends KeyedProcessFunction<String, Event, Event> {
    private final boolean isMerchant;
    private final long size;
    private transient ValueState<Trail> trails;

    Visit(boolean isMerchant, long size) {
      this.isMerchant = isMerchant;
      this.size = size;
    }

    @Override
    public void open(OpenContext context) {
      var descriptor = new ValueStateDescriptor<>("trail", new StateSerializer.OfPayments());
      trails = getRuntimeContext().getState(descriptor);
    }

    @Override
    public void processElement(Event event, Context context, Collector<Event> out)
        throws Exception {
      var payments = (Payments) trails.value();
      if (payments == null) {
        trails.update(payments = new Payments());
      }
      payments.add(event.ts, event.amount, isMerchant ? "" : event.key, size);
      if (isMerchant) {
        event.merchantCount = payments.count();
        event.merchantAmount = payments.total();
      } else {
        event.deviceCards = payments.distinct();
      }
      out.collect(event);
    }
  }

  static final class ByCard extends RunKeyed.Slide {
    ByCard(Job job) {
      super(job, false);
    }

    @Override
    Rows.Columns columns(Event event, Trail trail) {
      return (name, row) -> {
        switch (name) {
          case "merchant_1h" -> row.writeNumber(event.merchantCount);
          case "merchant_amount_1h" -> row.writeNumber(event.merchantAmount);
          case "device_cards" -> row.writeNumber(event.deviceCards);
          default -> trail.writeColumn(name, row);
        }
      };
    }
  }
}
