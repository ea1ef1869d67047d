#!/bin/bash
# systemd-run and systemctl. A service is a process group, and a file in $HOME/units while it runs.
shopt -s nullglob
case "$1" in
  --on-active=*) echo "$*" >>"$WORLD/timers" ;;
  --unit=*)
    mkdir -p "$HOME/units"
    unit=$HOME/units/${1#--unit=}
    echo "$1" >>"$HOME/started"
    set -m
    (
      set +m
      ATTEMPT=$(($(wc -l <"$HOME/started") - 1)) "${@: -2}" &
      echo $! >"$unit"
      wait
      rm "$unit"
    ) </dev/null &>/dev/null &
    echo $! >"$HOME/group"
    until [[ -s $unit ]]; do sleep 1; done ;;
  is-active) [[ -e $HOME/units/$3 ]] ;;
  list-units) for unit in "$HOME"/units/*; do echo "${unit##*/}.service loaded active running"; done ;;
  stop)
    kill -TERM "$(<"$HOME/units/$2")"
    while [[ -e $HOME/units/$2 ]]; do sleep 1; done ;;
esac
