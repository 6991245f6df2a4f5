#!/usr/bin/env bash
# run_slurm.sh PREFIX COUNT SLOTS: prints the seconds that an array of so many jobs takes. It is for
# namespaces of its own, whose end takes the servers with it.

set -euo pipefail
export PATH=$1/bin:$1/sbin:$PATH SLURM_CONF=$PWD/slurm.conf
plugins=$(echo "$1"/lib/*/slurm-wlm)
export LD_LIBRARY_PATH=$plugins
mkdir state spool
ip address add 127.0.0.2/8 dev lo # With 127.0.0.1 alone, Slurm finds no IPv4 address for a name.
cat >"$SLURM_CONF" <<END
ClusterName=bench
SlurmctldHost=localhost
PluginDir=$plugins
AuthType=auth/none
CredType=cred/none
StateSaveLocation=$PWD/state
SlurmdSpoolDir=$PWD/spool
SlurmctldPidFile=$PWD/slurmctld.pid
SlurmdPidFile=$PWD/slurmd.pid
ProctrackType=proctrack/pgid
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
NodeName=localhost CPUs=$3
PartitionName=all Nodes=localhost Default=YES
END
slurmctld-wlm -D >&2 &
slurmd-wlm -D -d "$1/sbin/slurmstepd-wlm" >&2 &

timeout 20 bash -c 'until sinfo --noheader --format=%T | grep -qx idle; do sleep 0.1; done'
began=$EPOCHREALTIME
sbatch --quiet --array "1-$2" --wrap /bin/true
timeout 3600 bash -c 'while squeue --noheader | grep -q .; do sleep 0.1; done'
ended=$EPOCHREALTIME
[[ $(scontrol show jobs | grep -c JobState=COMPLETED) == "$2" ]]
awk "BEGIN { print $ended - $began }"
