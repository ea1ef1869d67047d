"""Google Cloud, Slurm and coatt, acting on the folder $WORLD. A VM is a local process group."""

import json
import os
import signal
import sys
import time
from pathlib import Path

WORLD = Path(os.environ.get("WORLD", ""))


def lines(path):
    return path.read_text().splitlines() if path.exists() else []


def record(name, value):
    with (WORLD / name).open("a") as file:
        file.write(json.dumps(value) + "\n")


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = WORLD / f"draft{os.getpid()}"
    draft.write_bytes(content)
    draft.replace(path)


def fault(name):
    return (WORLD / "faults" / name).exists()


def spawn(command, **variables):
    quiet = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_RDWR, 0) for stream in range(3)]
    environment = os.environ | variables
    return os.posix_spawnp(command[0], command, environment, file_actions=quiet, setpgroup=0)


def wait(pid):
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    return code if code >= 0 else 128 - code


def split(arguments):
    flags = dict(word[2:].partition("=")[::2] for word in arguments if word.startswith("--"))
    return [word for word in arguments if not word.startswith("--")], flags


def coatt(arguments):
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(record("saves", 1) or 75))
    attempt, rank = int(os.environ["ATTEMPT"]), int(os.environ["RANK"])
    action = json.loads((WORLD / "plan").read_text())[attempt][rank]
    print(f"attempt {attempt} rank {rank}", flush=True)
    record("trainings", arguments)
    if action in ("preempt", "vanish", "reboot"):
        if action != "reboot":
            write(WORLD / "preempted" / os.environ["HOST"], b"")
        spawn(["compute", "take", os.environ["HOST"], action])
    elif action == "abort":  # As JAX does when it has lost a peer.
        while not (WORLD / "preempted").exists():
            time.sleep(0.02)
        return 134
    elif isinstance(action, int):
        return action
    elif action != "wait":
        write(WORLD / "job", action.encode())
        os.kill(os.getpid(), signal.SIGTERM if "CANCELLED" in action else signal.SIGKILL)
    while not (WORLD / "finish").exists():
        time.sleep(0.02)
    return 0


def compute(arguments):
    words, flags = split(arguments)
    if words[0] == "take":
        stop(words[1], notice=words[2] == "preempt")
        return boot(words[1]) if words[2] == "reboot" else 0
    kind, verb, name = (w for w in words if w not in ("tpus", "managed", "workload-policy"))
    if verb == "create":
        return create(kind, name, flags)
    if fault("delete") or (fault("self-delete") and "HOST" in os.environ):
        return "PERMISSION_DENIED"
    os.setpgid(0, 0)  # The request outlives a machine that made it.
    if kind == "queued-resources":
        assert "force" in flags
        write(WORLD / "deleting" / name, b"")
    for host in (WORLD / "cloud/instances").glob(f"{name}*"):
        stop(host.name, notice=True)
        host.unlink(missing_ok=True)
    (WORLD / "cloud" / kind / name).unlink(missing_ok=True)
    return 0


def create(kind, name, flags):
    if fault("quota") and kind in ("instances", "instance-groups", "queued-resources"):
        return "QUOTA_EXCEEDED"
    if fault("stockout"):
        (WORLD / "faults/stockout").unlink()
        return "ZONE_RESOURCE_POOL_EXHAUSTED"
    if "metadata-from-file" in flags:
        for item in flags["metadata-from-file"].split(","):
            key, path = item.split("=")
            write(WORLD / key, Path(path).read_bytes())
    write(WORLD / "cloud" / kind / name, b"")
    hosts = [name] if kind == "instances" else []
    if kind in ("instance-groups", "queued-resources") and not fault("pending"):
        size = flags.get("size") or {"v4-8": 1, "v4-16": 2}[flags["accelerator-type"]]
        hosts = [f"{name}-abc{rank}" for rank in range(int(size))]
    attempt = str(len(lines(WORLD / "attempts")))
    for rank, host in enumerate(hosts):
        home = WORLD / "hosts" / host
        write(home / "startup", (WORLD / "startup-script").read_bytes())
        write(WORLD / "cloud/instances" / host, b"")
        boot(host, ATTEMPT=attempt, RANK=str(rank))
    if hosts:
        record("attempts", name)
    return 0


def boot(host, **variables):
    home = WORLD / "hosts" / host
    (home / "off").unlink(missing_ok=True)
    script = spawn(["bash", str(home / "startup")], HOME=str(home), HOST=host, **variables)
    write(home / "group", b"%d" % script)


def stop(host, notice):
    home = WORLD / "hosts" / host
    if notice and not (home / "off").exists():
        wait(spawn(["bash", str(WORLD / "shutdown-script")], HOME=str(home)))
    try:
        os.killpg(int((home / "group").read_text()), signal.SIGKILL)
        (home / "group").unlink()
    except (ProcessLookupError, FileNotFoundError):
        pass  # Another caller has stopped it.
    write(home / "off", b"")


def sbatch(arguments):
    record("calls", arguments)
    script = next(index for index, word in enumerate(arguments) if word.endswith(".sh"))
    _, flags = split(arguments[:script])
    tasks = str(int(flags["nodes"]) * int(flags["ntasks-per-node"]))
    for restarts in range(20):
        write(WORLD / "job", b"JobState=RUNNING PreemptTime=None")
        job = {"SLURM_JOB_ID": "7", "SLURM_NTASKS": tasks, "SLURM_RESTART_COUNT": str(restarts)}
        record("exits", wait(spawn(arguments[script:], **job)))
        if "PENDING" not in (WORLD / "job").read_text():
            return


def srun(arguments):
    command = arguments[next(i for i, word in enumerate(arguments) if word[0] != "-") :]
    attempt, ranks = os.environ["SLURM_RESTART_COUNT"], range(int(os.environ["SLURM_NTASKS"]))
    return max(map(wait, [spawn(command, ATTEMPT=attempt, RANK=str(rank)) for rank in ranks]))


def scontrol(arguments):
    if arguments == ["requeue", "7"]:
        write(WORLD / "job", b"JobState=PENDING")
    else:
        assert arguments == ["show", "job", "7"]
        print((WORLD / "job").read_text())
