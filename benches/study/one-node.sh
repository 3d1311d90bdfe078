#!/bin/bash
# Tries slurm.sh on a private one-node Slurm, and checks its records against a run with no shards.
# Usage: one-node.sh REGCERT. It needs root, as slurmd does.
set -euo pipefail
cd "$(dirname "$0")/../.."

export REGCERT=$1
state=$(mktemp -d)
daemons=()
trap 'kill "${daemons[@]}" 2>/dev/null; wait; rm -rf "$state"' EXIT
chmod 755 "$state"
node=$(hostname -s)

export SLURM_CONF=$state/slurm.conf
cat >"$SLURM_CONF" <<CONF
ClusterName=regcert
SlurmctldHost=$node(127.0.0.1)
SlurmctldPort=16817
SlurmdPort=16818
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthType=auth/munge
AuthInfo=socket=$state/munge.socket
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/node
SlurmctldPidFile=$state/controller.pid
SlurmdPidFile=$state/node.pid
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
NodeName=$node NodeAddr=127.0.0.1 CPUs=2
PartitionName=all Nodes=$node Default=YES State=UP
CONF
mkdir "$state/controller" "$state/node"
mungekey --create --keyfile "$state/munge.key"
munged --foreground --force --key-file "$state/munge.key" --socket "$state/munge.socket" \
    --pid-file "$state/munge.pid" --seed-file "$state/munge.seed" 2>/dev/null &
daemons+=($!)
timeout 60 sh -c "until [ -S '$state/munge.socket' ]; do sleep 0.2; done"
slurmctld -D >"$state/controller.log" 2>&1 &
daemons+=($!)
slurmd -D -N "$node" >"$state/node.log" 2>&1 &
daemons+=($!)
if ! timeout 120 sh -c 'until sinfo -h -o %t 2>/dev/null | grep -qx idle; do sleep 1; done'; then
    cat "$state/controller.log" "$state/node.log" >&2
    exit 1
fi

study=(examples/sum.ra examples/swap.ra examples/pairs.ra --allocator "flow,optimal")
benches/study/slurm.sh 3 "$state/results" "${study[@]}"
"$REGCERT" compare --quiet --json "$state/whole.jsonl" "${study[@]}"
costs() { "$REGCERT" report --csv - "$@" | cut -d, -f1-10 | sort; }
diff <(costs "$state/whole.jsonl") <(costs "$state"/results/*.jsonl)
{ "$REGCERT" report "$state"/results/[13]-of-3.jsonl 2>&1 || true; } | grep '2/3'
echo "the shards add up to the whole study, and a missing one is named"
