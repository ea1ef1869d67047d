#!/bin/bash
# The batch script that slurm.sh submits. Arguments: RETRIES COMMAND...
set -u
retries=$1 restarts=${SLURM_RESTART_COUNT:-0}
shift

give_up() {
  echo "Gave up after $retries retries. Submit the same command to resume." >&2
  exit 75
}
# Slurm itself requeues after a preemption or a node's failure, and counts that too.
[[ $restarts -le $retries ]] || give_up
[[ $SLURM_NTASKS -eq 1 ]] || set -- "$@" --distributed

trap : TERM # Outlive the signal, so that the tasks can save.
# The first task to exit with 75 must not get the others killed while they save.
srun --kill-on-bad-exit=0 --wait=300 --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" "$@"
code=$?
[[ $code -ne 0 ]] || exit 0

job=$(scontrol show job "$SLURM_JOB_ID") || exit "$code"
# A job that is no longer running was cancelled, or is already being requeued.
[[ $job == *JobState=RUNNING* ]] || exit "$code"
[[ $code -eq 75 || $job == *PreemptTime=[0-9]* ]] || exit "$code"
[[ $restarts -lt $retries ]] || give_up
echo "Requeuing: retry $((restarts + 1)) of $retries." >&2
scontrol requeue "$SLURM_JOB_ID"
exit 75
