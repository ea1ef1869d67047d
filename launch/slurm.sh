#!/bin/bash
# Submits `coatt train` to Slurm, one task per GPU, as a job that requeues itself.
set -euo pipefail

usage="Usage: $0 [--dry-run] [--retries=10] [--gpus-per-node=[TYPE:]1] [SBATCH OPTIONS] -- TRAINING FLAGS"
refuse() { printf '%s\n' "$1" "$usage" >&2; exit 2; }

dry_run='' retries=10 gpus=1 memory=--mem-per-cpu=4G
options=(--job-name=coatt --nodes=1 --cpus-per-task=8 --time=12:00:00) # Later ones override these.
while [[ $# -gt 0 && $1 != -- ]]; do
  case $1 in
    -h | --help) echo "$usage"; exit ;;
    --dry-run) dry_run=yes ;;
    --retries=*) retries=${1#*=} ;;
    --gpus-per-node=*) gpus=${1#*=} ;;
    --retries) refuse "Write --retries=N." ;;
    -G* | -n* | --gpus* | --gres=*gpu* | --ntasks*)
      refuse "$1: JAX needs one task per GPU. Size the job with --nodes=N and --gpus-per-node=N." ;;
    # sbatch refuses two ways of asking for memory, so this one replaces the default.
    --mem | --mem=* | --mem-per-*) memory=''; options+=("$1") ;;
    *) options+=("$1") ;;
  esac
  shift
done
[[ $# -gt 1 ]] || refuse "The training flags are missing."
shift
[[ $retries =~ ^(0|[1-9][0-9]*)$ ]] || refuse "--retries=$retries is not a whole number."
[[ $gpus =~ ^([^:,]+:)?[1-9][0-9]*$ ]] || refuse "--gpus-per-node=$gpus is not N or TYPE:N."
workdir=''
for flag in "$@"; do
  case $flag in --workdir | --workdir=?*) workdir=given ;; esac
done
[[ -n $workdir ]] || refuse "Add --workdir=FOLDER after --, on storage that all nodes share."
[[ -z ${SBATCH_MEM_PER_NODE:-}${SBATCH_MEM_PER_CPU:-}${SBATCH_MEM_PER_GPU:-} ]] || memory=''

here=$(cd "$(dirname "$0")" && pwd)
coatt=$(PATH=$PATH:$here/../.venv/bin command -v coatt) ||
  refuse "coatt was not found. Activate the environment that holds coatt_jax[cuda]."

submit=(
  sbatch --requeue --open-mode=append --signal=TERM@300
  "--gpus-per-node=$gpus" "--ntasks-per-node=${gpus##*:}" ${memory:+"$memory"} "${options[@]}"
  "$here/slurm_job.sh" "$retries" "$coatt" train "$@"
)
[[ -n $dry_run ]] || exec "${submit[@]}"
printf '%q ' "${submit[@]}"
printf '\n\n# The job:\n'
sed 's/^/# /' "$here/slurm_job.sh"
