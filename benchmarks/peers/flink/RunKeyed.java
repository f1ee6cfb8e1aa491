import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.serialization.AbstractDeserializationSchema;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.configuration.GlobalConfiguration;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.streaming.api.datastream.DataStreamUtils;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.util.Collector;
import org.apache.kafka.clients.producer.ProducerRecord;

/** A row for each event, from a keyed function. Arguments: config.yaml's folder, the job's file. */
public final class RunKeyed {
  public static void main(String[] args) throws Exception {
    Job job = Job.read(args[1]);
    var settings = GlobalConfiguration.loadConfiguration(args[0]);
    var flink = StreamExecutionEnvironment.getExecutionEnvironment(settings);
    var events = flink.fromSource(source(job), WatermarkStrategy.noWatermarks(), "events");
    // The topic is partitioned by key, so the job is one chain that serializes no event.
    DataStreamUtils.reinterpretAsKeyedStream(events, event -> event.key, Types.STRING)
        .process(new Slide(job, settings.getString("state.backend.type", "").equals("rocksdb")))
        .sinkTo(sink(job));
    flink.execute(job.name());
  }

  static KafkaSource<Event> source(Job job) {
    return KafkaSource.<Event>builder()
        .setTopics(job.source())
        .setProperties(job.consumer())
        .setValueOnlyDeserializer(new Parser(job))
        .build();
  }

  static KafkaSink<Tuple2<byte[], byte[]>> sink(Job job) {
    return KafkaSink.<Tuple2<byte[], byte[]>>builder()
        .setKafkaProducerConfig(job.producer())
        .setDeliveryGuarantee(DeliveryGuarantee.EXACTLY_ONCE)
        .setTransactionalIdPrefix(job.name())
        .setRecordSerializer(
            (row, context, time) -> new ProducerRecord<>(job.sink(), row.f0, row.f1))
        .build();
  }

  static final class Parser extends AbstractDeserializationSchema<Event> {
    private final Job job;

    Parser(Job job) {
      this.job = job;
    }

    @Override
    public Event deserialize(byte[] value) {
      return Event.parse(value, job.fields());
    }
  }

  static class Slide extends KeyedProcessFunction<String, Event, Tuple2<byte[], byte[]>> {
    private final Job job;
    private final Job.Window window;
    private final boolean isOnDisk;
    private transient ValueState<Trail> trails;
    private transient Rows rows;

    Slide(Job job, boolean isOnDisk) {
      this.job = job;
      this.isOnDisk = isOnDisk;
      this.window = job.windows().get(0);
    }

    @Override
    public void open(OpenContext context) throws IOException {
      var serializer =
          Trail.of(job) instanceof Payments
              ? new StateSerializer.OfPayments()
              : new StateSerializer.OfHighest();
      trails = getRuntimeContext().getState(new ValueStateDescriptor<>("trail", serializer));
      rows = new Rows(job, window);
    }

    @Override
    public void processElement(Event event, Context context, Collector<Tuple2<byte[], byte[]>> out)
        throws IOException {
      // Heap state hands out the object itself, or its copy during a checkpoint, so one look-up does.
      Trail trail = trails.value();
      boolean isNew = trail == null;
      trail = isNew ? Trail.of(job) : trail;
      trail.add(event, window.size());
      if (isNew || isOnDisk) {
        trails.update(trail);
      }
      byte[] row = rows.encode(event.key, event.ts, columns(event, trail));
      out.collect(Tuple2.of(event.key.getBytes(UTF_8), row));
    }

    Rows.Columns columns(Event event, Trail trail) {
      return trail;
    }
  }
}
