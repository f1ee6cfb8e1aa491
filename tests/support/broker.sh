# Becomes the test broker, with the properties files that lie beside this script.
#   broker.sh CLASSPATH DATA_FOLDER JIT_TIER FORMAT_OPTION...
set -eu
here=$(dirname "$0") classpath=$1 data=$2 tier=$3
shift 3

# Replaces the shell or subshell that calls it.
become() {
    jit=$1 level=$2
    shift 2
    exec java -XX:+UseSerialGC -XX:-UsePerfData -Xms256m -Xmx1g -XX:TieredStopAtLevel="$jit" \
        -Dlog4j2.level="$level" -cp "$classpath" "$@"
}

# A lone Kafka 4.3.1 node that was stopped comes back still registered, and acts as transaction
# coordinator before its port is open. Its own controller then fences it, and it drops the markers
# that it was trying to send, which leaves transactions half done. So the controller first runs
# alone to fence it, as a separate controller would have done while it was down.
fence() {
    log=$data.fencing.log
    : >"$log"
    become 1 INFO kafka.Kafka "$here/fencing.properties" >"$log" 2>&1 &
    controller=$!
    trap 'kill -9 $controller; exit 1' TERM INT
    tenths=0 # a broker that died fenced is not fenced again
    until grep -q "Fencing broker" "$log" || [ $((tenths += 1)) -gt 600 ]; do
        kill -0 $controller || { cat "$log"; exit 1; }
        sleep 0.1
    done
    sleep 0.3 # for the record to be written
    kill $controller
    wait $controller || true
}

if [ ! -d "$data" ]; then
    (become 1 WARN kafka.tools.StorageTool format -c "$here/server.properties" "$@")
else
    fence
fi
become "$tier" WARN kafka.Kafka "$here/server.properties"
