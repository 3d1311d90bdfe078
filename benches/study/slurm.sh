#!/bin/bash
# Runs `regcert compare` as a Slurm job array, waits for it, and merges the records.
# Usage: slurm.sh SHARDS FOLDER ARGUMENTS_OF_COMPARE...
# The nodes must share the working folder, the inputs, FOLDER, and $REGCERT (default: regcert).
set -euo pipefail

if [ $# -lt 3 ]; then
    echo "usage: $0 SHARDS FOLDER ARGUMENTS_OF_COMPARE..." >&2
    exit 2
fi
shards=$1 folder=$2 regcert=${REGCERT:-regcert}
shift 2
mkdir -p "$folder"

# A shard that fails must not keep the report from naming it.
status=0
sbatch --wait --job-name regcert --array "1-$shards" --output "$folder/%a.log" \
    /dev/stdin "$regcert" "$shards" "$folder" "$@" <<'JOB' || status=$?
#!/bin/bash
regcert=$1 shards=$2 folder=$3
shift 3
exec "$regcert" compare --shard "$SLURM_ARRAY_TASK_ID/$shards" --jobs "${SLURM_CPUS_PER_TASK:-1}" \
    --json "$folder/$SLURM_ARRAY_TASK_ID-of-$shards.jsonl" "$@"
JOB
"$regcert" report "$folder"/*"-of-$shards.jsonl"
exit "$status"
