#!/bin/bash
# Runs as root on each TPU host: installs the package, trains, reports to the bucket and gives back
# a rented machine. tpu_job.py puts the settings, and the training flags as "$@", above this text.
: "${RECORD:?}" "${HOSTS:?}" "${LIMIT_SECONDS:?}" "${NEEDED_GB:?}" "${COPIES[@]}" "${DELETE[@]}"

# The timers come first, so that they hold whatever goes wrong below. Compute Engine does not bill
# a machine that is off. The Cloud TPU API bills one until it is deleted.
power_off() { [[ -z ${POWER_OFF_MINUTES:-} ]] || shutdown -h "$1"; }
power_off "+${POWER_OFF_MINUTES:-}"
export HOME=${HOME:-/root} PATH=$PATH:/snap/bin PYTHONUNBUFFERED=1 RECORD
command -v gcloud >/dev/null || snap install google-cloud-cli --classic
[[ -z ${DELETE_MINUTES:-} ]] || systemd-run --on-active="${DELETE_MINUTES}m" "${DELETE[@]}"

export WORK=$HOME/coatt-launch
mkdir -p "$WORK/cache"
cd "$WORK" || { power_off now; exit 1; }
if [[ -e attempt && $(<attempt) == "$RECORD" ]]; then
  restarted=yes # After maintenance, say. The other hosts have given up by now.
else
  rm -rf bin source log ./exit log.* exit.*
  echo "$RECORD" >attempt
fi
rm -f reported
exec >>log 2>&1
host=$(hostname -s)
ulimit -n "$(ulimit -Hn)"

# The Cloud TPU API's disk is small, and its hosts' memory is large.
if [[ -n ${MEMORY_PERCENT:-} ]]; then
  { read -r _ && read -r free; } < <(df -BGB --output=avail cache)
  read -r held _ < <(du -sBGB cache)
  read -r _ memory_kb _ </proc/meminfo
  disk=$((${free%GB} + ${held%GB} - 10)) memory=$((memory_kb * MEMORY_PERCENT / 100000000))
  if ((NEEDED_GB > disk && memory > disk)); then
    echo "The disk has room for $disk GB, so photos and features are kept in $memory GB of memory."
    mount -t tmpfs -o "size=$MEMORY_PERCENT%" coatt cache && mounted=yes
  fi
fi

install_and_train() {
  set -euo pipefail
  gcloud storage cp "$RECORD.tar.gz" source.tar.gz
  mkdir source
  tar -xzf source.tar.gz -C source
  curl -fsSL --retry 5 https://astral.sh/uv/install.sh | UV_UNMANAGED_INSTALL=$PWD/bin sh
  cd source
  ../bin/uv venv --python 3.13 .venv
  ../bin/uv pip install --python .venv -c constraints.txt '.[tpu]'
  while [[ $1 != -- ]]; do # A folder, and its source in a bucket.
    echo "Copying $2"
    mkdir -p "$WORK/cache/$1"
    ln -s "$WORK/cache/$1" "$1"
    gcloud storage rsync "$2" "$WORK/cache/$1" --recursive --delete-unmatched-destination-objects \
      --no-user-output-enabled
    shift 2
  done
  # Root's logs in /tmp/tpu_logs would keep the TPU's owner from writing there.
  XDG_CACHE_HOME=$WORK/cache TPU_LOG_DIR=$WORK/tpu_logs exec .venv/bin/coatt train "${@:2}"
}
export -f install_and_train

upload() { # A copy is sent, because the file may grow meanwhile.
  cp "$1" "$1.$BASHPID" && timeout 120 gcloud storage cp "$1.$BASHPID" "$RECORD.$host.$1" >/dev/null 2>&1
}

train() {
  trap 'shutting_down=yes; kill -TERM "$job"' TERM
  timeout --foreground --kill-after=300 "$LIMIT_SECONDS" \
    bash -c 'install_and_train "$@"' coatt "${COPIES[@]}" -- "$@" &
  job=$!
  echo $$ >pid
  (
    trap exit TERM # Waits for an upload under way, which could otherwise overwrite the last one.
    while :; do
      upload log
      sleep 30 &
      wait $!
    done
  ) &
  uploader=$!
  wait "$job"
  code=$?
  while kill -0 "$job" 2>/dev/null; do wait "$job"; code=$?; done # A signal ends a wait early.
  trap '' TERM
  kill "$uploader"
  wait "$uploader"
  # Only Google knows why a machine shuts down, so the launcher asks it.
  if [[ $code != 0 && -n ${shutting_down:-} ]]; then code=shutdown; fi
}

if [[ -z ${restarted:-} ]]; then
  train "$@"
elif [[ -e ./exit && $(<./exit) != shutdown ]]; then
  code=$(<./exit)
else
  code=restarted
fi
[[ -z ${mounted:-} ]] || umount --lazy cache
echo "$code" >./exit
echo "Exit status: $code"
for _ in 1 2 3; do upload log && upload exit && break; sleep 5; done
touch reported

# The hosts of a slice end together: give the others ten minutes to finish.
if [[ $HOSTS -gt 1 && $code != shutdown ]]; then
  for _ in {1..60}; do
    [[ $(timeout 60 gcloud storage ls "$RECORD.*.exit" | wc -l) -ge $HOSTS ]] && break
    sleep 10
  done
fi

# A queued resource that is going down holds the only record of why.
[[ ${#DELETE[@]} == 0 || ($code == shutdown && -n ${DELETE_MINUTES:-}) ]] && exit
if ! timeout 600 "${DELETE[@]}"; then
  billed=${POWER_OFF_MINUTES:+It powers off, and its disk}
  echo "The machine could not delete itself. ${billed:-It} IS BILLED until it is deleted."
  upload log
fi
power_off now
