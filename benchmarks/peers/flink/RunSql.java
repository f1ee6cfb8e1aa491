import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Properties;
import org.apache.flink.configuration.ConfigurationUtils;
import org.apache.flink.table.api.TableEnvironment;

/** Runs a SQL script on a mini cluster in this JVM. Arguments: a properties file, the script. */
public final class RunSql {
  public static void main(String[] args) throws Exception {
    var settings = new Properties();
    try (var reader = Files.newBufferedReader(Path.of(args[0]))) {
      settings.load(reader);
    }
    var tables = TableEnvironment.create(ConfigurationUtils.createConfiguration(settings));
    for (String statement : Files.readString(Path.of(args[1])).split(";")) {
      tables.executeSql(statement).await();
    }
  }
}
