#!/bin/bash
# Runs when a TPU host is preempted or deleted: lets the training save, and the host report.
cd "${HOME:-/root}/coatt-launch" || exit
[[ -e reported ]] || kill -TERM "$(<pid)" || exit
for _ in {1..80}; do
  [[ -e reported ]] && break
  sleep 1
done
