#!/usr/bin/env bash
# One member of a Spark cluster: a worker, or the master with the worker that holds the driver.
# It passes on what the driver or the executors write. It never succeeds, since the result of the
# application decides how its job ends.
#
# Arguments: master|worker MASTER_HOST CORES MEMORY [INDEX_URL REQUIREMENT]...

set -eu
shopt -s nullglob
role=$1 master=$2 cores=$3 memory=$4
shift 4
trap 'exit 143' TERM INT

fail() {
  echo "$*" >&2
  exit 1
}

python=${PYSPARK_PYTHON:-python3}
if [[ -z ${SPARK_HOME:-} ]]; then
  SPARK_HOME=$("$python" -c 'import pyspark; print(pyspark.__path__[0])' 2>/dev/null) ||
    SPARK_HOME=/opt/spark
fi
[[ -e $SPARK_HOME/bin/spark-class ]] ||
  fail "there is no Spark in $SPARK_HOME; install pyspark, or set spark.home"
command -v "${JAVA_HOME:+$JAVA_HOME/bin/}java" >/dev/null ||
  fail "there is no java; install Java 17, or set JAVA_HOME in spark.template"

# Java 17 reads requests and arguments in the locale's encoding.
[[ ${LC_ALL:-${LC_CTYPE:-${LANG:-}}} =~ \.(UTF|utf)-?8 ]] || export LC_ALL=C.UTF-8

scratch=$(mktemp -d)
mkdir "$scratch"/{conf,local,python,tmp,work}
ln -s "$PWD" "$scratch/work/source"

# The installation's own settings stay, under those of the run.
for file in "${SPARK_CONF_DIR:-$SPARK_HOME/conf}"/*; do cp -RL "$file" "$scratch/conf"; done
chmod -R u+w "$scratch/conf"
printf '\n%s\n' "spark.jars.ivy=$scratch/ivy" "${ARMADA_SPARK_CONF:-}" \
  >>"$scratch/conf/spark-defaults.conf"
printf '\n"%s" %s\n' "-Djava.io.tmpdir=$scratch/tmp" -XX:+PerfDisableSharedMem \
  >>"$scratch/conf/java-opts"
unset ARMADA_SPARK_CONF

cat >"$scratch/daemon.conf" <<EOF
spark.master.rest.enabled=true
spark.master.rest.host=$SPARK_LOCAL_IP
spark.master.rest.port=16066
spark.port.maxRetries=0
spark.ui.killEnabled=false
EOF
cat >"$scratch/log4j2.properties" <<EOF
rootLogger.level=error
rootLogger.appenderRef.console.ref=console
appender.console.type=Console
appender.console.name=console
appender.console.target=SYSTEM_ERR
appender.console.filter.quiet.type=RegexFilter
appender.console.filter.quiet.regex=RECEIVED SIGNAL.*
appender.console.filter.quiet.onMatch=DENY
appender.console.filter.quiet.onMismatch=NEUTRAL
appender.console.layout.type=PatternLayout
appender.console.layout.pattern=%d{yy/MM/dd HH:mm:ss} %p %c{1}: %m%n%ex
EOF

export SPARK_HOME SPARK_CONF_DIR=$scratch/conf SPARK_LOCAL_DIRS=$scratch/local
export SPARK_LOCAL_HOSTNAME=$SPARK_LOCAL_IP PYSPARK_PYTHON=$python PYTHONUNBUFFERED=1
export PYTHONPATH=$scratch/python${ARMADA_SPARK_SOURCE:+:$PWD}${PYTHONPATH:+:$PYTHONPATH}
[[ -z ${ARMADA_SPARK_SOURCE:-} ]] || ARMADA_SPARK_SOURCE=$PWD
export SPARK_DAEMON_MEMORY=256m
export SPARK_DAEMON_JAVA_OPTS="-XX:TieredStopAtLevel=1 -XX:+UseSerialGC \
  \"-Dlog4j2.configurationFile=$scratch/log4j2.properties\" ${SPARK_DAEMON_JAVA_OPTS:-}"

daemons=()
start_daemon() {
  bash "$SPARK_HOME/bin/spark-class" "org.apache.spark.deploy.$1" --host "$SPARK_LOCAL_IP" \
    --properties-file "$scratch/daemon.conf" "${@:2}" >&2 &
  daemons+=($!)
}

daemons_live() {
  for pid in "${daemons[@]}"; do kill -0 "$pid" 2>/dev/null || return 1; done
}

# Each copy outlasts the worker, so that no last line is lost.
declare -A followed
follow_output() {
  for file in "$scratch"/work/{driver-*,app-*/*}/std{out,err}; do
    [[ -z ${followed[$file]:-} ]] || continue
    followed[$file]=1
    (
      trap '' TERM INT
      [[ $file == *out ]] || exec >&2
      exec tail -c +1 -f -s 0.2 --pid "${daemons[-1]}" "$file"
    ) &
  done
}

# shellcheck disable=SC2317  # The trap calls it.
finish() {
  trap '' TERM INT
  if ((${#daemons[@]} > 0)); then
    kill "${daemons[@]}" 2>/dev/null || true
    follow_output
    wait
  fi
  rm -rf "$scratch"
}
trap finish EXIT

# In the background, so that a signal is handled at once.
await() {
  "$@" &
  wait $!
}

[[ $role != master ]] || start_daemon master.Master --port 17077 --webui-port 18088

while (($# > 0)); do
  await "$python" -m pip install --quiet --disable-pip-version-check --no-cache-dir --upgrade \
    --no-input --target "$scratch/python" ${1:+"--index-url=$1"} "$2" >&2 ||
    fail "pip could not install ${2/:\/\/*@/://}"
  shift 2
done

# A worker that finds no master rests for many seconds.
until (: <>"/dev/tcp/$master/17077") 2>/dev/null; do
  daemons_live || fail "the Spark master did not start"
  await sleep 0.2
done
start_daemon worker.Worker --port 0 --webui-port 0 --cores "$cores" --memory "$memory" \
  --work-dir "$scratch/work" "spark://$master:17077"

while daemons_live; do
  follow_output
  await sleep 0.5
done
fail "a Spark daemon has ended"
