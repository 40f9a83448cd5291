#!/usr/bin/env bash
# Runs a command beside a single-node Slurm of its own: with_slurm.sh COMMAND...
# The daemons have no authentication, so they get a network namespace with only loopback in it.
# They also get a PID namespace, whose end takes every job step with it.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

skip() {
  printf 'SKIPPED: %s\n' "$1"
  exit 77
}

has_programs() { type -P slurmctld slurmd sbatch ip unshare >/dev/null; }

install_programs() {
  type -P apt-get >/dev/null || skip "Slurm or ip is missing, and there is no apt-get to install it"
  export DEBIAN_FRONTEND=noninteractive
  apt-get update -qq || true
  apt-get install -qq --no-install-recommends slurm-wlm iproute2 util-linux ||
    skip "apt-get could not install slurm-wlm"
}

write_configuration() {
  cat >"$SLURM_CONF" <<TEXT
ClusterName=opgate
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/pgid
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
StateSaveLocation=$home/state
SlurmdSpoolDir=$home/spool
SlurmctldPidFile=$home/slurmctld.pid
SlurmdPidFile=$home/slurmd.pid
NodeName=localhost NodeAddr=127.0.0.1 CPUs=4
PartitionName=test Nodes=localhost Default=YES State=UP
TEXT
}

stop_slurm() {
  local status=$?
  kill "${daemons[@]}" 2>/dev/null || true
  wait
  if [[ $status -ne 0 ]]; then tail -n 20 "$home"/*.log; fi
  rm -rf "$home"
}

start_slurm() {
  home=$(mktemp -d)
  daemons=()
  trap stop_slurm EXIT
  # Inside a job of another cluster, these would steer our clients.
  unset "${!SLURM_@}" "${!SBATCH_@}"
  export SLURM_CONF=$home/slurm.conf
  export OPGATE_TEST_SLURM=$SLURM_CONF
  mkdir "$home/state" "$home/spool"
  write_configuration
  ip link set lo up
  # Slurm resolves with AI_ADDRCONFIG, for which 127.0.0.1 does not count as an address.
  ip address add 127.0.0.2/8 dev lo
  slurmctld -D >"$home/slurmctld.log" 2>&1 &
  daemons+=($!)
  slurmd -D -N localhost >"$home/slurmd.log" 2>&1 &
  daemons+=($!)
  while [[ $(sinfo --noheader --format=%T 2>/dev/null) != idle ]]; do
    if ((SECONDS > 60)); then
      echo "the Slurm node did not come up within a minute"
      exit 1
    fi
    sleep 0.2
  done
}

if [[ $$ -eq 1 && $1 == --inside ]]; then
  shift
  start_slurm
  "$@"
  exit
fi

[[ $EUID -eq 0 ]] || skip "slurmd and its namespaces need root"
isolate=(unshare --net --pid --mount-proc --fork --kill-child)
reason=$("${isolate[@]}" true 2>&1) || skip "no namespaces can be made here: $reason"
has_programs || install_programs
exec "${isolate[@]}" "${BASH_SOURCE[0]}" --inside "$@"
