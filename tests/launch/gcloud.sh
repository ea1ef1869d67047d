#!/bin/bash
# gcloud's frequent calls, here because a shell starts sooner. stand_ins.py creates and deletes.
# The user's own TPU is named mine, and has a host for each word in $WORLD/mine.
shopt -s nullglob
echo "$*" >>"$WORLD/calls"
[[ $* =~ --filter=[a-zA-Z]+~\^?([^ ]+) ]] && wanted=${BASH_REMATCH[1]}
set -- "${@/#gs:\/\//$WORLD/}"
[[ $1 == storage && -n $HOST && -e $WORLD/faults/bucket ]] && exit 1
taken() { compgen -G "$WORLD/preempted/$1*" >/dev/null; }
named() { printf '{"name": "projects/p/locations/z/x/%s", %s}' "$1" "$2"; }

case "$1 $2 $3 $4" in
  "storage cp "*) mkdir -p "$WORLD/bucket/launch/"{job,other} && cp "$3" "$WORLD/$$" && mv "$WORLD/$$" "$4" ;;
  "storage rsync "*)
    if [[ $5 == --recursive ]]; then
      [[ -n $HOST || $* == *--no-ignore-symlinks* ]] && mkdir -p "$4" && cp -RL "$3/." "$4"
    else
      cp "$3"/*.* "$4"
    fi ;;
  "storage ls "*) compgen -G "$3" ;;
  "storage cat "*)
    mapfile -t found < <(compgen -G "$3")
    [[ -e ${found[0]} ]] || { echo "The following URLs matched no objects or files" >&2; exit 1; }
    cat "${found[@]}" ;;
  "compute project-info describe "*) echo '{"defaultServiceAccount": "1-compute@p.example"}' ;;
  "policy-intelligence troubleshoot-policy iam //cloudresourcemanager.googleapis.com/projects/p")
    [[ -e $WORLD/faults/troubleshooter ]] && { echo SERVICE_DISABLED >&2; exit 1; }
    state=CAN_ACCESS allow=GRANTED
    [[ -e $WORLD/access ]] && read -r state allow <"$WORLD/access"
    echo "{\"overallAccessState\": \"$state\", \"allowPolicyExplanation\": {\"allowAccessState\": \"ALLOW_ACCESS_STATE_$allow\"}}" ;;
  "compute operations list "*)
    for host in "$WORLD/preempted/$wanted"*; do echo compute.instances.preempted; done ;;
  "compute instances list "*)
    for host in "$WORLD/cloud/instances/$wanted"*; do
      [[ -e $WORLD/hosts/${host##*/}/off ]] && state=TERMINATED || state=RUNNING
      printf '%s\t%s\n' "${host##*/}" "$state"
    done ;;
  "compute instance-groups managed describe")
    error='"code": "ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS"'
    [[ -e $WORLD/faults/late-quota ]] && error="\"code\": \"QUOTA_EXCEEDED\", \"message\": \"Quota 'TPUS' exceeded.\""
    echo "{\"status\": {\"bulkInstanceOperation\": {\"lastProgressCheck\": {\"error\": {\"errors\": [{$error}]}}}}}" ;;
  "compute tpus queued-resources list")
    for path in "$WORLD/cloud/queued-resources/"*; do
      name=${path##*/} state='"ACTIVE"'
      [[ -e $WORLD/faults/pending ]] && state='"WAITING_FOR_RESOURCES"'
      [[ -e $WORLD/faults/late-quota ]] && state='"FAILED", "failedData": {"error": {"message": "Quota exhausted"}}'
      taken "$name" && state='"SUSPENDING", "stateInitiator": "SERVICE"'
      [[ -e $WORLD/deleting/$name ]] && state='"SUSPENDING", "stateInitiator": "USER"'
      items+=("$(named "$name" "\"state\": {\"state\": $state}")")
    done
    IFS=, && echo "[${items[*]}]" ;;
  "compute tpus tpu-vm list")
    for path in "$WORLD/cloud/queued-resources/"*; do items+=("$(named "${path##*/}" '"state": "READY"')"); done
    if [[ -e $WORLD/mine ]]; then
      read -ra ranks <"$WORLD/mine"
      taken mine && state=PREEMPTED || state=READY
      items+=("$(named mine "\"state\": \"$state\", \"acceleratorType\": \"v4-$((8 * ${#ranks[@]}))\"")")
    fi
    IFS=, && echo "[${items[*]}]" ;;
  "compute tpus tpu-vm ssh")
    [[ $5 == mine && $7 == --worker=all ]] && ! taken mine || exit 255
    for rank in $(<"$WORLD/mine"); do
      mkdir -p "$WORLD/hosts/mine-$rank"
      HOME=$WORLD/hosts/mine-$rank HOST=mine-$rank RANK=$rank bash -c "${8#--command=}" &
      workers+=($!)
    done
    for worker in "${workers[@]}"; do wait "$worker" || exit; done ;;
  *" list"*) for path in "$WORLD/cloud/$2/$wanted"*; do echo "${path##*/}"; done ;;
  *) exec compute "${@:2}" ;;
esac
